"""Spans as OTLP/JSON, one export request on a line."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from otel_bridge import __version__
from otel_bridge.delivery.otlp import SCOPE_NAME, Resources, clamp_time, fits_int64, otlp_kind
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Span

_LINE_BYTES = 3 * 1024 * 1024  # so that a line can be posted to a Collector as it is


def json_lines(spans: Sequence[Span], resources: Resources) -> Iterator[bytes]:
    """The spans must have passed the content policy."""
    line = _request(spans, resources)
    if len(line) <= _LINE_BYTES or len(spans) == 1:
        yield line
        return
    size = max(len(spans) * _LINE_BYTES // len(line) // 2, 1)
    for start in range(0, len(spans), size):
        yield from json_lines(spans[start : start + size], resources)


def _request(spans: Sequence[Span], resources: Resources) -> bytes:
    by_service: dict[str, list[dict[str, Any]]] = {}
    for span in spans:
        by_service.setdefault(span.service, []).append(_span(span))
    groups = [
        {
            "resource": {"attributes": _attributes(resources.of(service))},
            "scopeSpans": [{"scope": {"name": SCOPE_NAME, "version": __version__}, "spans": members}],
        }
        for service, members in by_service.items()
    ]
    return msgspec.json.encode({"resourceSpans": groups}) + b"\n"


def _span(span: Span) -> dict[str, Any]:
    fields: dict[str, Any] = {"traceId": span.trace_id.hex(), "spanId": span.span_id.hex()}
    if span.parent_id:
        fields["parentSpanId"] = span.parent_id.hex()
    fields |= {
        "name": span.name,
        "kind": otlp_kind(span),
        "startTimeUnixNano": str(clamp_time(span.start_ns)),
        "endTimeUnixNano": str(clamp_time(span.end_ns)),
        "attributes": _attributes(span.attributes),
    }
    if span.events:
        fields["events"] = [
            {"timeUnixNano": str(clamp_time(time_ns)), "name": _text(name), "attributes": _attributes(attributes)}
            for name, time_ns, attributes in span.events
        ]
    if span.links:
        fields["links"] = [
            {"traceId": trace.hex(), "spanId": target.hex(), "attributes": _attributes({names.LINK_REASON: reason})}
            for trace, target, reason in span.links
        ]
    if span.failed:
        fields["status"] = {"message": span.error, "code": 2} if span.error else {"code": 2}
    return fields


def _attributes(attributes: Attributes) -> list[dict[str, Any]]:
    return [{"key": _text(key), "value": _any_value(value)} for key, value in attributes.items()]


def _any_value(value: object) -> dict[str, Any]:
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int) and fits_int64(value):
        return {"intValue": str(value)}
    if isinstance(value, float):
        special = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        return {"doubleValue": value if math.isfinite(value) else special}
    if isinstance(value, list | tuple):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    return {"stringValue": _text(str(value))}


def _text(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()
