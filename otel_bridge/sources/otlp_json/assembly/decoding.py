"""One span of OTLP/JSON as a span record."""

import json
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.model import names
from otel_bridge.model.limits import MAX_SUMMARY_CHARS
from otel_bridge.model.span import (
    Attributes,
    Link,
    Outcome,
    Span,
    SpanEvent,
    Value,
)
from otel_bridge.privacy.content_names import CONTENT, TEXT
from otel_bridge.privacy.secrets import Masker

_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")
_MASKER = Masker()


class Unreadable(ValueError):
    pass


def request_in(record: Record) -> Record | None:
    """Jaeger's API puts the request under `result`."""
    for holder in (record, record.get("result")):
        if isinstance(holder, dict) and isinstance(holder.get("resourceSpans"), list):
            return holder
    return None


def objects(holder: object, key: str) -> Iterator[Record]:
    items = holder.get(key) if isinstance(holder, dict) else None
    return (item for item in items if isinstance(item, dict)) if isinstance(items, list) else iter(())


def read_span(fields: Record, service: str, keeps_content: bool) -> Span:
    trace_id = _id(fields.get("traceId"), 16)
    span_id = _id(fields.get("spanId"), 8)
    if not (trace_id and span_id):
        raise Unreadable(f"it has no valid {'spanId' if trace_id else 'traceId'}")
    parent = fields.get("parentSpanId")
    parent_id = _id(parent, 8)
    if parent_id == span_id or (parent and not parent_id and parent != "0" * 16):
        raise Unreadable(f"{span_id.hex()} has an invalid parentSpanId")
    name = fields.get("name")
    attributes = read_attributes(fields)
    start_ns = _time(fields.get("startTimeUnixNano"))
    end_ns = _time(fields.get("endTimeUnixNano"))
    span = Span(
        trace_id, span_id, parent_id, name if isinstance(name, str) else "", start_ns, end_ns, attributes, service
    )
    span.summary = str(attributes.pop(names.SUMMARY, ""))
    content = {key: attributes.pop(key) for key in attributes.keys() & CONTENT}
    if keeps_content:
        span.content = {key: _as_written(content[key]) for key in sorted(content)}
    else:
        attributes.pop(names.TRUNCATED, None)
    status = fields.get("status")
    if isinstance(status, dict) and status.get("code") in _ERROR_CODES:
        attributes.setdefault(names.ERROR_TYPE, Outcome.ERROR.value)
        span.error = str(status.get("message") or "")
    if "events" in fields:
        span.events = [_event(event, start_ns, keeps_content) for event in objects(fields, "events")]
    if "links" in fields:
        span.links = [link for link in map(_link, objects(fields, "links")) if link.trace_id and link.span_id]
    return span


def _event(fields: Record, start_ns: int, keeps_content: bool) -> SpanEvent:
    attributes = {key: value for key, value in read_attributes(fields).items() if keeps_content or key not in TEXT}
    return SpanEvent(_constant(fields.get("name"), "event"), _time(fields.get("timeUnixNano")) or start_ns, attributes)


def _link(fields: Record) -> Link:
    reason = _constant(read_attributes(fields).get(names.LINK_REASON), "unknown")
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


def read_attributes(holder: object) -> Attributes:
    attributes: Attributes = {}
    for pair in objects(holder, "attributes"):
        key = pair.get("key")
        value = _value(pair.get("value"))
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
        items = (_value(item, nested=True) for item in objects(holder["arrayValue"], "values"))
        return [item for item in items if item is not None]
    return None
