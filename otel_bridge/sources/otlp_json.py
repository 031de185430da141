"""Our own OTLP/JSON files, read back into the spans that they were written from.

Users' text goes back into `summary`, `error` and `content`, so that the content level applies to it again. The spans
of other tracers are counted and left out: nothing says which of their attributes are such text.
"""

import json
from base64 import b64decode
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from otel_bridge.model import function_names, names
from otel_bridge.model.findings import Place, Rule
from otel_bridge.model.level import Level
from otel_bridge.model.limits import MAX_OPEN_CALLS, MAX_SPANS_PER_TRACE, MAX_SUMMARY_CHARS
from otel_bridge.model.recent import Recent
from otel_bridge.model.secrets import Masker
from otel_bridge.model.span import (
    GUESS,
    Attributes,
    Event,
    Kind,
    Link,
    Outcome,
    Span,
    Timing,
    Value,
    base_attributes,
    span_name,
)
from otel_bridge.sources.assembler import FileInfo, Format, Options, Output, Record

_SCOPE = "otel_bridge"
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")
# Every name that a source may put into `Span.content`, and the text that the conventions and the SDK add.
_CONTENT = frozenset(
    {
        names.INPUT_MESSAGES,
        names.OUTPUT_MESSAGES,
        names.TOOL_ARGUMENTS,
        names.TOOL_RESULT,
        function_names.ARGUMENTS,
        function_names.RESULT,
        function_names.INPUTS,
        function_names.EXCEPTION_MESSAGE,
        function_names.EXCEPTION_STACKTRACE,
        "gen_ai.system_instructions",
        "gen_ai.tool.definitions",
    }
)
_TEXT = _CONTENT | {names.SUMMARY}
_MASKER = Masker()


class _Unreadable(ValueError):
    pass


@dataclass(slots=True)
class _Gap:
    """A parent that has not been read, and the extent of its children."""

    service: str
    place: Place
    start_ns: int
    end_ns: int


class _Assembler:
    def __init__(self, out: Output, options: Options) -> None:
        self._out = out
        self._keeps_content = options.level is Level.FULL
        self._seen: Recent[bytes, bool] = Recent(MAX_SPANS_PER_TRACE)
        self._roots: Recent[bytes, bytes] = Recent(MAX_OPEN_CALLS)
        self._gaps: dict[bytes, dict[bytes, _Gap]] = {}  # by trace, then by the id of the parent

    def begin(self, file: FileInfo) -> None:
        pass

    def feed(self, record: Record, place: Place) -> None:
        request = _request_in(record)
        if request is None:
            signal = next((key for key in ("resourceLogs", "resourceMetrics") if key in record), None)
            if signal:
                self._out.skipped[signal] += 1
            elif record:
                self._out.report(Rule.DAMAGED, place, "the record has no list of resourceSpans and was left out")
            return
        for by_resource in self._parts(request, "resourceSpans", place):
            service = _attributes(by_resource.get("resource")).get(names.SERVICE_NAME)
            for by_scope in self._parts(by_resource, "scopeSpans", place):
                scope = by_scope.get("scope")
                is_ours = isinstance(scope, dict) and scope.get("name") == _SCOPE
                for fields in self._parts(by_scope, "spans", place):
                    self._take(fields, str(service or "unknown_service"), is_ours, place)

    def advance(self, now_ns: int) -> Sequence[str]:
        # However old the file is, the parent may be in another one, and a stand-in would take its id for good.
        return [
            f"trace {trace_id.hex()} at {next(iter(gaps.values())).place}, which lacks a parent span"
            for trace_id, gaps in self._gaps.items()
        ]

    def close(self) -> None:
        for trace_id in list(self._gaps):
            self._stand_in(trace_id)

    def _parts(self, holder: Record, key: str, place: Place) -> list[Record]:
        parts = list(_objects(holder, key))
        if holder.get(key) and parts != holder[key]:
            self._out.report(Rule.DAMAGED, place, f"{key} holds something other than objects, which was left out")
        return parts

    def _take(self, fields: Record, service: str, is_ours: bool, place: Place) -> None:
        try:
            span = _span(fields, service, self._keeps_content)
        except _Unreadable as error:
            self._out.report(Rule.DAMAGED, place, f"a span was left out: {error}")
            return
        if span.span_id in self._seen:
            self._out.report(Rule.DUPLICATE, place, f"span {span.span_id.hex()} was recorded before")
            return
        self._seen[span.span_id] = True
        if (gaps := self._gaps.get(span.trace_id)) and gaps.pop(span.span_id, None) and not gaps:
            del self._gaps[span.trace_id]
        if not (is_ours or span.kind):
            self._out.skipped["span of another tracer"] += 1
            return
        if span.end_ns < span.start_ns:
            self._out.report(Rule.OUT_OF_ORDER, place, f"span {span.span_id.hex()} ends before it starts")
            span.end_ns, span.attributes[names.TIMING] = span.start_ns, Timing.UNKNOWN
        elif not span.start_ns:
            span.start_ns, span.attributes[names.TIMING] = span.end_ns, Timing.UNKNOWN
        self._out.spans.append(span)
        if not span.parent_id or span.kind == Kind.ROUND:  # the parent of a round is its caller's span
            self._roots[span.trace_id] = span.span_id
        elif span.parent_id not in self._seen:
            self._note_gap(span, place)

    def _note_gap(self, child: Span, place: Place) -> None:
        gaps = self._gaps.setdefault(child.trace_id, {})
        gap = gaps.setdefault(child.parent_id, _Gap(child.service, place, child.start_ns, child.end_ns))
        gap.start_ns, gap.end_ns = min(gap.start_ns, child.start_ns), max(gap.end_ns, child.end_ns)
        if len(self._gaps) > MAX_OPEN_CALLS:
            self._stand_in(next(iter(self._gaps)))

    def _stand_in(self, trace_id: bytes) -> None:
        """Children are written before their parents, so a file that was cut short has lost the parents."""
        root_id = self._roots.get(trace_id)
        for span_id, gap in sorted(self._gaps.pop(trace_id).items(), key=lambda item: item[1].start_ns):
            message = f"span {span_id.hex()}, the parent of a span here, is not in the input"
            self._out.report(Rule.START_WITHOUT_END, gap.place, message)
            kind, subject = (Kind.STEP, "unknown") if root_id else (Kind.ROUND, gap.service)
            attributes = base_attributes(kind, Outcome.UNFINISHED, Timing.UNKNOWN) | {names.MATCH: GUESS}
            name = span_name(kind, subject)
            self._out.spans.append(
                Span(trace_id, span_id, root_id or b"", name, gap.start_ns, gap.end_ns, attributes, gap.service)
            )
            self._seen[span_id] = True
            root_id = self._roots[trace_id] = root_id or span_id


def _request_in(record: Record) -> Record | None:
    """Jaeger's API puts the request under `result`."""
    for holder in (record, record.get("result")):
        if isinstance(holder, dict) and isinstance(holder.get("resourceSpans"), list):
            return holder
    return None


def _objects(holder: object, key: str) -> Iterator[Record]:
    items = holder.get(key) if isinstance(holder, dict) else None
    return (item for item in items if isinstance(item, dict)) if isinstance(items, list) else iter(())


def _span(fields: Record, service: str, keeps_content: bool) -> Span:
    trace_id, span_id = _id(fields.get("traceId"), 16), _id(fields.get("spanId"), 8)
    if not (trace_id and span_id):
        raise _Unreadable(f"it has no valid {'spanId' if trace_id else 'traceId'}")
    parent = fields.get("parentSpanId")
    parent_id = _id(parent, 8)
    if parent_id == span_id or (parent and not parent_id and parent != "0" * 16):
        raise _Unreadable(f"{span_id.hex()} has an invalid parentSpanId")
    name, attributes = fields.get("name"), _attributes(fields)
    start_ns, end_ns = _time(fields.get("startTimeUnixNano")), _time(fields.get("endTimeUnixNano"))
    span = Span(
        trace_id, span_id, parent_id, name if isinstance(name, str) else "", start_ns, end_ns, attributes, service
    )
    span.summary = str(attributes.pop(names.SUMMARY, ""))
    content = {key: attributes.pop(key) for key in attributes.keys() & _CONTENT}
    if keeps_content:
        span.content = {key: _as_written(content[key]) for key in sorted(content)}
    else:
        attributes.pop(names.TRUNCATED, None)
    status = fields.get("status")
    if isinstance(status, dict) and status.get("code") in _ERROR_CODES:
        attributes.setdefault(names.ERROR_TYPE, Outcome.ERROR.value)
        span.error = str(status.get("message") or "")
    if "events" in fields:
        span.events = [_event(event, start_ns, keeps_content) for event in _objects(fields, "events")]
    if "links" in fields:
        span.links = [link for link in map(_link, _objects(fields, "links")) if link.trace_id and link.span_id]
    return span


def _event(fields: Record, start_ns: int, keeps_content: bool) -> Event:
    attributes = {key: value for key, value in _attributes(fields).items() if keeps_content or key not in _TEXT}
    return Event(_constant(fields.get("name"), "event"), _time(fields.get("timeUnixNano")) or start_ns, attributes)


def _link(fields: Record) -> Link:
    reason = _constant(_attributes(fields).get(names.LINK_REASON), "unknown")
    return Link(_id(fields.get("traceId"), 16), _id(fields.get("spanId"), 8), reason)


def _constant(text: object, otherwise: str) -> str:
    """Event names and link reasons are constants in every other source, so the content policy does not mask them."""
    return _MASKER.mask(text)[:MAX_SUMMARY_CHARS] if isinstance(text, str) else otherwise


def _as_written(value: Value) -> Any:
    """JSON that we wrote becomes a tree again. Masked as one long text, it could come out changed or broken."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        try:
            tree = json.loads(value)
            if json.dumps(tree, ensure_ascii=False, separators=(",", ":")) == value:
                return tree
        except (ValueError, RecursionError):
            pass
    return value


def _id(text: Any, size: int) -> bytes:
    """OTLP asks for hex, and protobuf's own JSON has base64. Empty for what is neither."""
    try:
        found = bytes.fromhex(text) if len(text) == 2 * size else b64decode(text, validate=True)
    except (ValueError, TypeError):
        return b""
    return found if len(found) == size and any(found) else b""


def _time(value: Any) -> int:
    time_ns = _whole_number(value) or 0
    return time_ns if 0 < time_ns < 2**63 else 0


def _whole_number(value: Any) -> int | None:
    try:
        return int(value)
    except (ValueError, TypeError, OverflowError):
        return None


def _attributes(holder: object) -> Attributes:
    attributes: Attributes = {}
    for pair in _objects(holder, "attributes"):
        key, value = pair.get("key"), _value(pair.get("value"))
        if isinstance(key, str) and value is not None:
            attributes[key] = value
    return attributes


def _value(holder: Any, *, nested: bool = False) -> Any:
    """None for what a span of ours cannot hold."""
    if not isinstance(holder, dict):
        return None
    if isinstance(text := holder.get("stringValue"), str):
        return text
    if "intValue" in holder:
        number = _whole_number(holder["intValue"])
        return number if number is not None and -(2**63) <= number < 2**63 else None
    if "doubleValue" in holder:
        try:
            return float(holder["doubleValue"])
        except (ValueError, TypeError, OverflowError):
            return None
    if isinstance(flag := holder.get("boolValue"), bool):
        return flag
    if "arrayValue" in holder and not nested:
        items = (_value(item, nested=True) for item in _objects(holder["arrayValue"], "values"))
        return [item for item in items if item is not None]
    return None


FORMAT = Format(lambda record: _request_in(record) is not None, _Assembler)
