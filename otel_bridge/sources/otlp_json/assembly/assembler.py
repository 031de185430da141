"""This module gives out each span once, and makes placeholders for the parents that the input lacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.assembly.fields import mapping, objects, text
from otel_bridge.model import names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_SPANS_PER_TRACE
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import (
    GUESS,
    Kind,
    Outcome,
    ResourceAttributes,
    Span,
    Timing,
    as_resource,
    base_attributes,
    span_name,
)
from otel_bridge.sources.otlp_json.assembly.decoding import (
    OTHER_SIGNALS,
    InvalidSpanError,
    read_attributes,
    read_span,
    request_in,
)
from otel_bridge.sources.otlp_json.assembly.held_traces import HeldTraces

# One file may hold a whole history, so what is remembered is bounded. Real files interleave a few traces at most.
_MAX_OPEN_TRACES = 10_000


class _SpanOrigin(NamedTuple):
    """This is the name of a resource's service, and the rest of its attributes."""

    service: str
    resource: ResourceAttributes


@dataclass(slots=True)
class _MissingParent:
    """This is what the children say about a parent that has not been read."""

    origin: _SpanOrigin
    location: Location  # of the first child
    start_ns: int
    end_ns: int


class OtlpAssembler:
    """The assembler reads export requests. The package's docstring explains how."""

    def __init__(self, out: Output, options: Options) -> None:
        self._out = out
        self._options = options
        self._held = HeldTraces(out.spans)
        self._seen: Recent[bytes, bool] = Recent(MAX_SPANS_PER_TRACE)
        self._root_of_trace: Recent[bytes, bytes] = Recent(_MAX_OPEN_TRACES)
        self._missing: dict[bytes, dict[bytes, _MissingParent]] = {}  # by the trace's id, then by the parent's

    def begin(self, file: FileInfo) -> None:
        """Do nothing, since a trace may be spread over several files."""

    def feed(self, record: Record, location: Location) -> None:
        request = request_in(record)
        if request is None:
            self._skip_record(record, location)
            return
        for by_resource in self._parts(request, "resourceSpans", location):
            resource = read_attributes(mapping(by_resource, "resource"))
            service = str(resource.pop(names.SERVICE_NAME, "") or "unknown_service")
            origin = _SpanOrigin(service, as_resource(resource))
            for by_scope in self._parts(by_resource, "scopeSpans", location):
                scope = text(mapping(by_scope, "scope"), "name")
                for fields in self._parts(by_scope, "spans", location):
                    self._take_span(fields, origin, scope, location)

    def advance(self, now_ns: int) -> Sequence[str]:
        self._held.release_all()
        # However old the file is, the parent may be in another one, and a placeholder would take its id for ever.
        waiting = []
        for trace_id, parents in self._missing.items():
            first = next(iter(parents.values()))
            waiting.append(f"trace {trace_id.hex()} at {first.location}, which lacks a parent span")
        return waiting

    def close(self) -> None:
        self._held.release_all()
        for trace_id in list(self._missing):
            self._make_placeholders(trace_id)

    def _skip_record(self, record: Record, location: Location) -> None:
        for signal in OTHER_SIGNALS:
            if signal in record:
                self._out.skipped[signal] += 1
                return
        # An empty object is a valid request without spans.
        if record:
            self._out.report(Rule.DAMAGED, location, "the record has no list of resourceSpans and was left out")

    def _parts(self, holder: Record, key: str, location: Location) -> list[Record]:
        """Return the objects in the list under `key`, and report anything else that is there."""
        parts = objects(holder, key)
        if holder.get(key) and parts != holder[key]:
            self._out.report(Rule.DAMAGED, location, f"{key} holds something other than objects, which was left out")
        return parts

    def _take_span(self, fields: Record, origin: _SpanOrigin, scope: str, location: Location) -> None:
        try:
            span = read_span(fields, origin.service, scope, self._options)
        except InvalidSpanError as error:
            self._out.report(Rule.DAMAGED, location, f"a span was left out: {error}")
            return
        if span.span_id in self._seen:
            self._out.report(Rule.DUPLICATE, location, f"span {span.span_id.hex()} was recorded before")
            return
        self._note_arrival(span)
        span.resource = origin.resource
        self._correct_times(span, location)
        # Another tracer's span often has its parent in another service, whose spans are in no file of ours.
        if span.is_root:
            self._root_of_trace[span.trace_id] = span.span_id
        elif span.parent_id not in self._seen and names.TRACER not in span.attributes:
            self._note_missing_parent(span, location)

        if self._options.for_views:
            self._held.add(span)
        else:
            self._out.spans.append(span)

    def _note_arrival(self, span: Span) -> None:
        self._seen[span.span_id] = True
        if parents := self._missing.get(span.trace_id):
            parents.pop(span.span_id, None)
            if not parents:
                del self._missing[span.trace_id]

    def _correct_times(self, span: Span, location: Location) -> None:
        """Give a span with impossible times no duration, and mark its timing as unknown."""
        if span.end_ns < span.start_ns:
            self._out.report(Rule.OUT_OF_ORDER, location, f"span {span.span_id.hex()} ends before it starts")
            span.end_ns = span.start_ns
            span.attributes[names.TIMING] = Timing.UNKNOWN
        elif not span.start_ns:
            span.start_ns = span.end_ns
            span.attributes[names.TIMING] = Timing.UNKNOWN

    def _note_missing_parent(self, child: Span, location: Location) -> None:
        parents = self._missing.setdefault(child.trace_id, {})
        if parent := parents.get(child.parent_id):
            parent.start_ns = min(parent.start_ns, child.start_ns)
            parent.end_ns = max(parent.end_ns, child.end_ns)
        else:
            origin = _SpanOrigin(child.service, child.resource)
            parents[child.parent_id] = _MissingParent(origin, location, child.start_ns, child.end_ns)
        if len(self._missing) > _MAX_OPEN_TRACES:
            oldest_trace_id = next(iter(self._missing))
            self._make_placeholders(oldest_trace_id)

    def _make_placeholders(self, trace_id: bytes) -> None:
        """Give out a span for each missing parent. In a trace without a root, the earliest becomes the root."""
        root_id = self._root_of_trace.get(trace_id) or b""
        parents = self._missing.pop(trace_id)
        for span_id, parent in sorted(parents.items(), key=lambda item: item[1].start_ns):
            message = f"span {span_id.hex()}, the parent of a span here, is not in the input"
            self._out.report(Rule.START_WITHOUT_END, parent.location, message)
            self._out.spans.append(_placeholder(trace_id, span_id, root_id, parent))
            self._seen[span_id] = True
            if not root_id:
                root_id = span_id
                self._root_of_trace[trace_id] = span_id


def _placeholder(trace_id: bytes, span_id: bytes, root_id: bytes, missing: _MissingParent) -> Span:
    """Make a step under the root, or the root itself if there is none."""
    service, resource = missing.origin
    if root_id:
        kind = Kind.STEP
        subject = "unknown"
    else:
        kind = Kind.ROUND
        subject = service
    attributes = base_attributes(kind, Outcome.UNFINISHED, Timing.UNKNOWN)
    attributes[names.MATCH] = GUESS
    name = span_name(kind, subject)
    return Span(
        trace_id, span_id, root_id, name, missing.start_ns, missing.end_ns, attributes, service, resource=resource
    )
