"""Spans are encoded as OTLP/JSON here, with one export request on each line.

benchmarks/encoding.py measures this against protobuf's own `MessageToDict`, and a test holds the two equal.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from otel_bridge import __version__
from otel_bridge.delivery.otlp import SCOPE_NAME, STATUS_CODE_ERROR, Resources, clamp_time, fits_int64, otlp_kind
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Link, ResourceAttributes, Span, SpanEvent

# A line of this size can be posted to a Collector as it is.
_MAX_LINE_BYTES = 3 * 1024 * 1024


def json_lines(spans: Sequence[Span], resources: Resources) -> Iterator[bytes]:
    """Encode spans that have passed the content policy, on as many lines as their size needs."""
    line = _request(spans, resources)
    if len(line) <= _MAX_LINE_BYTES or len(spans) == 1:
        yield line
        return

    # Spans differ in size, so parts aim at half a line, and few have to be cut again.
    spans_per_part = max(len(spans) * _MAX_LINE_BYTES // len(line) // 2, 1)
    for start in range(0, len(spans), spans_per_part):
        yield from json_lines(spans[start : start + spans_per_part], resources)


def _request(spans: Sequence[Span], resources: Resources) -> bytes:
    by_resource: dict[tuple[str, ResourceAttributes], list[dict[str, Any]]] = {}
    for span in spans:
        by_resource.setdefault((span.service, span.resource), []).append(_span(span))

    scope = {"name": SCOPE_NAME, "version": __version__}
    resource_spans = []
    for (service, own), members in by_resource.items():
        resource = {"attributes": _attributes(resources.of(service, own))}
        resource_spans.append({"resource": resource, "scopeSpans": [{"scope": scope, "spans": members}]})
    return msgspec.json.encode({"resourceSpans": resource_spans}) + b"\n"


def _span(span: Span) -> dict[str, Any]:
    fields: dict[str, Any] = {"traceId": span.trace_id.hex(), "spanId": span.span_id.hex()}
    if span.parent_id:
        fields["parentSpanId"] = span.parent_id.hex()
    fields["name"] = span.name
    fields["kind"] = otlp_kind(span)
    fields["startTimeUnixNano"] = str(clamp_time(span.start_ns))
    fields["endTimeUnixNano"] = str(clamp_time(span.end_ns))
    fields["attributes"] = _attributes(span.attributes)
    if span.events:
        fields["events"] = list(map(_event, span.events))
    if span.links:
        fields["links"] = list(map(_link, span.links))
    if span.failed:
        fields["status"] = _error_status(span.error)
    return fields


def _event(event: SpanEvent) -> dict[str, Any]:
    return {
        "timeUnixNano": str(clamp_time(event.time_ns)),
        "name": _valid_text(event.name),
        "attributes": _attributes(event.attributes),
    }


def _link(link: Link) -> dict[str, Any]:
    return {
        "traceId": link.trace_id.hex(),
        "spanId": link.span_id.hex(),
        "attributes": _attributes({names.LINK_REASON: link.reason}),
    }


def _error_status(message: str) -> dict[str, Any]:
    if message:
        return {"message": message, "code": STATUS_CODE_ERROR}
    return {"code": STATUS_CODE_ERROR}


def _attributes(attributes: Attributes) -> list[dict[str, Any]]:
    return [{"key": _valid_text(name), "value": _any_value(value)} for name, value in attributes.items()]


def _any_value(value: object) -> dict[str, Any]:
    if isinstance(value, str):
        return {"stringValue": _valid_text(value)}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int) and fits_int64(value):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": _double(value)}
    if isinstance(value, list | tuple):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    return _any_value(str(value))


def _double(value: float) -> float | str:
    """Return the number, or the word that protobuf's JSON has for one that JSON cannot hold."""
    if math.isfinite(value):
        return value
    if math.isnan(value):
        return "NaN"
    return "Infinity" if value > 0 else "-Infinity"


def _valid_text(text: str) -> str:
    """Replace each half of a surrogate pair, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()
