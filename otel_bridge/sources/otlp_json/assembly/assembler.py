"""Takes each of our spans once, and stands in for the parents that the input lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.model import names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS, MAX_SPANS_PER_TRACE
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import (
    GUESS,
    Kind,
    Outcome,
    Span,
    Timing,
    base_attributes,
    span_name,
)
from otel_bridge.privacy.level import Level
from otel_bridge.sources.otlp_json.assembly.decoding import Unreadable, objects, read_attributes, read_span, request_in

_SCOPE = "otel_bridge"


@dataclass(slots=True)
class _Gap:
    """A parent that has not been read, and the extent of its children."""

    service: str
    location: Location
    start_ns: int
    end_ns: int


class OtlpAssembler:
    def __init__(self, out: Output, options: Options) -> None:
        self._out = out
        self._keeps_content = options.level is Level.FULL
        self._seen: Recent[bytes, bool] = Recent(MAX_SPANS_PER_TRACE)
        self._roots: Recent[bytes, bytes] = Recent(MAX_OPEN_CALLS)
        self._gaps: dict[bytes, dict[bytes, _Gap]] = {}  # by trace, then by the id of the parent

    def begin(self, file: FileInfo) -> None:
        pass

    def feed(self, record: Record, location: Location) -> None:
        request = request_in(record)
        if request is None:
            signal = next((key for key in ("resourceLogs", "resourceMetrics") if key in record), None)
            if signal:
                self._out.skipped[signal] += 1
            elif record:
                self._out.report(Rule.DAMAGED, location, "the record has no list of resourceSpans and was left out")
            return
        for by_resource in self._parts(request, "resourceSpans", location):
            service = read_attributes(by_resource.get("resource")).get(names.SERVICE_NAME)
            for by_scope in self._parts(by_resource, "scopeSpans", location):
                scope = by_scope.get("scope")
                is_ours = isinstance(scope, dict) and scope.get("name") == _SCOPE
                for fields in self._parts(by_scope, "spans", location):
                    self._take(fields, str(service or "unknown_service"), is_ours, location)

    def advance(self, now_ns: int) -> Sequence[str]:
        # However old the file is, the parent may be in another one, and a stand-in would take its id for good.
        return [
            f"trace {trace_id.hex()} at {next(iter(gaps.values())).location}, which lacks a parent span"
            for trace_id, gaps in self._gaps.items()
        ]

    def close(self) -> None:
        for trace_id in list(self._gaps):
            self._stand_in(trace_id)

    def _parts(self, holder: Record, key: str, location: Location) -> list[Record]:
        parts = list(objects(holder, key))
        if holder.get(key) and parts != holder[key]:
            self._out.report(Rule.DAMAGED, location, f"{key} holds something other than objects, which was left out")
        return parts

    def _take(self, fields: Record, service: str, is_ours: bool, location: Location) -> None:
        try:
            span = read_span(fields, service, self._keeps_content)
        except Unreadable as error:
            self._out.report(Rule.DAMAGED, location, f"a span was left out: {error}")
            return
        if span.span_id in self._seen:
            self._out.report(Rule.DUPLICATE, location, f"span {span.span_id.hex()} was recorded before")
            return
        self._seen[span.span_id] = True
        if (gaps := self._gaps.get(span.trace_id)) and gaps.pop(span.span_id, None) and not gaps:
            del self._gaps[span.trace_id]
        if not (is_ours or span.kind):
            self._out.skipped["span of another tracer"] += 1
            return
        if span.end_ns < span.start_ns:
            self._out.report(Rule.OUT_OF_ORDER, location, f"span {span.span_id.hex()} ends before it starts")
            span.end_ns = span.start_ns
            span.attributes[names.TIMING] = Timing.UNKNOWN
        elif not span.start_ns:
            span.start_ns = span.end_ns
            span.attributes[names.TIMING] = Timing.UNKNOWN
        self._out.spans.append(span)
        if span.is_root:
            self._roots[span.trace_id] = span.span_id
        elif span.parent_id not in self._seen:
            self._note_gap(span, location)

    def _note_gap(self, child: Span, location: Location) -> None:
        gaps = self._gaps.setdefault(child.trace_id, {})
        gap = gaps.setdefault(child.parent_id, _Gap(child.service, location, child.start_ns, child.end_ns))
        gap.start_ns = min(gap.start_ns, child.start_ns)
        gap.end_ns = max(gap.end_ns, child.end_ns)
        if len(self._gaps) > MAX_OPEN_CALLS:
            self._stand_in(next(iter(self._gaps)))

    def _stand_in(self, trace_id: bytes) -> None:
        """Children are written before their parents, so a file that was cut short has lost the parents."""
        root_id = self._roots.get(trace_id)
        for span_id, gap in sorted(self._gaps.pop(trace_id).items(), key=lambda item: item[1].start_ns):
            message = f"span {span_id.hex()}, the parent of a span here, is not in the input"
            self._out.report(Rule.START_WITHOUT_END, gap.location, message)
            kind, subject = (Kind.STEP, "unknown") if root_id else (Kind.ROUND, gap.service)
            attributes = base_attributes(kind, Outcome.UNFINISHED, Timing.UNKNOWN) | {names.MATCH: GUESS}
            name = span_name(kind, subject)
            self._out.spans.append(
                Span(trace_id, span_id, root_id or b"", name, gap.start_ns, gap.end_ns, attributes, gap.service)
            )
            self._seen[span_id] = True
            root_id = self._roots[trace_id] = root_id or span_id
