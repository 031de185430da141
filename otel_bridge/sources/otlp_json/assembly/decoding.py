"""This module converts one span of OTLP/JSON to a span record."""

import json
from base64 import b64decode
from typing import Any

from otel_bridge.assembly.assembler import Options, Record
from otel_bridge.assembly.fields import int64, mapping, objects, text
from otel_bridge.assembly.other_tracers.adoption import adopt
from otel_bridge.model import names
from otel_bridge.model.limits import MAX_NESTING, MAX_SUMMARY_CHARS
from otel_bridge.model.span import SPAN_KINDS, Attributes, Link, Outcome, Span, SpanEvent, Value
from otel_bridge.privacy.content_names import content_among
from otel_bridge.privacy.level import Level
from otel_bridge.privacy.secrets import Masker
from otel_bridge.sources.otlp_json.assembly.jaeger import as_request, jaeger_traces

# The Collector's file exporter writes these into the same file as spans.
OTHER_SIGNALS = ("resourceLogs", "resourceMetrics")
_OUR_SCOPE = "otel_bridge"
_TRACE_ID_BYTES = 16
_SPAN_ID_BYTES = 8
_NO_PARENT = "00" * _SPAN_ID_BYTES  # as some tracers write it, instead of leaving the field empty
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")  # OTLP asks for the number, and protobuf's own JSON has the name
_MASKER = Masker()


class InvalidSpanError(ValueError):
    """A span lacks the ids that would give it a place in a trace."""


def request_in(record: Record) -> Record | None:
    """Return the export request in a record, if there is one. Jaeger's API puts it under `result`.

    What Jaeger's page downloads is converted to one.
    """
    for holder in (record, mapping(record, "result")):
        if isinstance(holder.get("resourceSpans"), list):
            return holder
    traces = jaeger_traces(record)
    return as_request(traces) if traces else None


def read_span(fields: Record, service: str, scope: str, options: Options) -> Span:
    """Convert a span, and move users' text out of its attributes. This raises `InvalidSpanError`."""
    trace_id = _id(fields, "traceId", _TRACE_ID_BYTES)
    if not trace_id:
        raise InvalidSpanError("it has no valid traceId")
    span_id = _id(fields, "spanId", _SPAN_ID_BYTES)
    if not span_id:
        raise InvalidSpanError("it has no valid spanId")
    span = Span(
        trace_id=trace_id,
        span_id=span_id,
        parent_id=_parent_id(fields, span_id),
        name=text(fields, "name"),
        start_ns=_time(fields, "startTimeUnixNano"),
        end_ns=_time(fields, "endTimeUnixNano"),
        attributes=read_attributes(fields),
        service=service,
    )
    status = mapping(fields, "status")
    if status.get("code") in _ERROR_CODES:
        span.attributes.setdefault(names.ERROR_TYPE, Outcome.ERROR.value)
        span.error = str(status.get("message") or "")
    if "events" in fields:
        span.events = [_event(event, span.start_ns) for event in objects(fields, "events")]
    if "links" in fields:
        links = [_link(link) for link in objects(fields, "links")]
        span.links = [link for link in links if link.trace_id and link.span_id]

    # A span of another tracer that we have written out has our scope, and names its tracer.
    if names.TRACER in span.attributes or not (scope == _OUR_SCOPE or span.kind):
        _read_span_kind(span, fields.get("kind"))
        adopt(span, text(span.attributes, names.TRACER) or scope, options)
    else:
        _separate_text(span, keeps_content=options.level is Level.FULL)
    if span.content:
        span.content = {key: _as_written(value) for key, value in span.content.items()}
    return span


def read_attributes(holder: Record) -> Attributes:
    """Return the attributes of a resource, span, event or link, without those that our spans cannot hold."""
    attributes: Attributes = {}
    for pair in objects(holder, "attributes"):
        key = pair.get("key")
        value = _value(mapping(pair, "value"))
        if isinstance(key, str) and value is not None:
            attributes[key] = value
    return attributes


def _parent_id(fields: Record, span_id: bytes) -> bytes:
    written = fields.get("parentSpanId")
    if not written or written == _NO_PARENT:
        return b""
    parent_id = _id(fields, "parentSpanId", _SPAN_ID_BYTES)
    if not parent_id or parent_id == span_id:
        raise InvalidSpanError(f"{span_id.hex()} has an invalid parentSpanId")
    return parent_id


def _read_span_kind(span: Span, written: object) -> None:
    for number, name in SPAN_KINDS.items():
        if written in (number, f"SPAN_KIND_{name.upper()}"):
            span.attributes[names.SPAN_KIND] = name


def _separate_text(span: Span, keeps_content: bool) -> None:
    """Put the summary and the content back where the content policy applies to them."""
    attributes = span.attributes
    span.summary = str(attributes.pop(names.SUMMARY, ""))
    content = {key: attributes.pop(key) for key in sorted(content_among(attributes))}
    if keeps_content:
        span.content = content
        return

    attributes.pop(names.TRUNCATED, None)  # It names the content that was cut, which is now gone.
    for event in span.events:
        for key in content_among(event.attributes, event.name) | {names.SUMMARY}:
            event.attributes.pop(key, None)


def _as_written(value: Value) -> Any:
    """Turn JSON that we wrote into a tree again. Masked as one long text, it could come out changed or broken."""
    if not (isinstance(value, str) and value.startswith(("{", "["))):
        return value
    try:
        tree = json.loads(value)
        is_ours = json.dumps(tree, ensure_ascii=False, separators=(",", ":")) == value
    except (ValueError, RecursionError):
        return value
    return tree if is_ours else value


def _event(fields: Record, span_start_ns: int) -> SpanEvent:
    time_ns = _time(fields, "timeUnixNano") or span_start_ns
    return SpanEvent(_masked_label(fields.get("name"), "event"), time_ns, read_attributes(fields))


def _link(fields: Record) -> Link:
    reason = _masked_label(read_attributes(fields).get(names.LINK_REASON), "unknown")
    return Link(_id(fields, "traceId", _TRACE_ID_BYTES), _id(fields, "spanId", _SPAN_ID_BYTES), reason)


def _masked_label(label: object, default: str) -> str:
    """Mask an event's name or a link's reason. The content policy does not, since other sources use constants."""
    if not isinstance(label, str):
        return default
    return _MASKER.mask(label)[:MAX_SUMMARY_CHARS]


def _id(fields: Record, key: str, size: int) -> bytes:
    """Return an id of `size` bytes, or no bytes. OTLP asks for hex, and protobuf's own JSON has base64."""
    written = text(fields, key)
    try:
        found = bytes.fromhex(written) if len(written) == 2 * size else b64decode(written, validate=True)
    except ValueError:
        return b""
    return found if len(found) == size and any(found) else b""


def _time(fields: Record, key: str) -> int:
    """Return a time in nanoseconds, or 0 if it is missing or impossible."""
    return max(int64(fields, key) or 0, 0)


def _value(any_value: Record) -> Any:
    """Convert OTLP's `AnyValue`. A nested one becomes JSON, and one that our spans cannot hold becomes None."""
    tree = _tree(any_value, MAX_NESTING)
    if isinstance(tree, list) and not any(isinstance(item, list | dict) for item in tree):
        return [item for item in tree if item is not None]
    if isinstance(tree, list | dict):
        return json.dumps(tree, ensure_ascii=False, separators=(",", ":"))
    return tree


def _tree(any_value: Record, levels_left: int) -> Any:
    if "arrayValue" in any_value and levels_left:
        return [_tree(item, levels_left - 1) for item in objects(mapping(any_value, "arrayValue"), "values")]
    if "kvlistValue" in any_value and levels_left:
        pairs = objects(mapping(any_value, "kvlistValue"), "values")
        return {text(pair, "key"): _tree(mapping(pair, "value"), levels_left - 1) for pair in pairs}
    return _scalar(any_value)


def _scalar(any_value: Record) -> str | int | float | bool | None:
    string = any_value.get("stringValue")
    if isinstance(string, str):
        return string
    if "intValue" in any_value:
        return int64(any_value, "intValue")
    if "doubleValue" in any_value:
        try:
            return float(any_value["doubleValue"])
        except (ValueError, TypeError, OverflowError):
            return None
    flag = any_value.get("boolValue")
    return flag if isinstance(flag, bool) else None
