"""This module converts the JSON that Jaeger's page downloads to an OTLP/JSON request."""

import json
from contextlib import suppress
from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import int64, mapping, objects, text
from otel_bridge.model import names
from otel_bridge.privacy.content_names import content_among

_NANOSECONDS_PER_MICROSECOND = 1000
_SCOPE_TAGS = ("otel.scope.name", "otel.library.name")
# Jaeger's own format has no fields for these, so it writes them as tags.
_FIELD_TAGS = frozenset(
    {
        *_SCOPE_TAGS,
        "otel.scope.version",
        "otel.library.version",
        "otel.status_code",
        "otel.status_description",
        "error",
        "span.kind",
        "internal.span.format",
        "w3c.tracestate",
    }
)


def jaeger_traces(record: Record) -> list[Record]:
    """Return the traces in a download, which has them under `data`. One that was cut out of it stands by itself."""
    candidates = objects(record, "data") or [record]
    return [trace for trace in candidates if "traceID" in trace and isinstance(trace.get("spans"), list)]


def as_request(traces: list[Record]) -> Record:
    """Return an export request with the spans of these traces."""
    by_resource = []
    for trace in traces:
        processes = mapping(trace, "processes")
        for span in objects(trace, "spans"):
            process = mapping(span, "process") or mapping(processes, text(span, "processID"))
            resource = _tags(process, "tags") | {names.SERVICE_NAME: text(process, "serviceName")}
            tags = _tags(span, "tags")
            by_scope = {"scope": {"name": text(tags, *_SCOPE_TAGS)}, "spans": [_span(span, tags)]}
            by_resource.append({"resource": {"attributes": _attributes(resource)}, "scopeSpans": [by_scope]})
    return {"resourceSpans": by_resource}


def _span(span: Record, tags: Record) -> Record:
    trace_id = _trace_id(span)
    start_ns = _nanoseconds(span, "startTime")
    parent_id = ""
    links = []
    for reference in objects(span, "references"):
        if not parent_id and reference.get("refType") == "CHILD_OF" and _trace_id(reference) == trace_id:
            parent_id = _span_id(reference)
        else:
            links.append({"traceId": _trace_id(reference), "spanId": _span_id(reference)})

    has_failed = tags.get("otel.status_code") == "ERROR" or tags.get("error") in (True, "true")
    return {
        "traceId": trace_id,
        "spanId": _span_id(span),
        "parentSpanId": parent_id,
        "name": text(span, "operationName"),
        "kind": f"SPAN_KIND_{text(tags, 'span.kind').upper()}",
        "startTimeUnixNano": start_ns,
        "endTimeUnixNano": start_ns + _nanoseconds(span, "duration"),
        "attributes": _attributes({name: value for name, value in tags.items() if name not in _FIELD_TAGS}),
        "events": [_event(log) for log in objects(span, "logs")],
        "links": links,
        "status": {"code": 2, "message": text(tags, "otel.status_description")} if has_failed else {},
    }


def _event(log: Record) -> Record:
    fields = _tags(log, "fields")
    name = fields.pop("event", None)
    return {"name": name, "timeUnixNano": _nanoseconds(log, "timestamp"), "attributes": _attributes(fields)}


def _trace_id(holder: Record) -> str:
    """Return a trace's id at its full length, since Jaeger leaves out leading zeros."""
    return text(holder, "traceID").zfill(32)


def _span_id(holder: Record) -> str:
    return text(holder, "spanID").zfill(16)


def _nanoseconds(holder: Record, key: str) -> int:
    return (int64(holder, key) or 0) * _NANOSECONDS_PER_MICROSECOND


def _tags(holder: Record, key: str) -> Record:
    tags = {}
    for tag in objects(holder, key):
        value = tag.get("value")
        if tag.get("type") == "int64":
            value = int64(tag, "value")  # One that JavaScript cannot hold is written as text.
        elif tag.get("type") == "float64" and type(value) is int and int64(tag, "value") is not None:
            value = float(value)
        tags[text(tag, "key")] = value
    return tags


def _attributes(tags: Record) -> list[Record]:
    content = content_among(tags)
    attributes = []
    for name, value in tags.items():
        # Jaeger writes a list as its JSON. Content and summaries were text to begin with.
        if isinstance(value, str) and value.startswith("[") and name not in content and name != names.SUMMARY:
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        attributes.append({"key": name, "value": _any_value(value)})
    return attributes


def _any_value(value: Any) -> Record:
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return {"arrayValue": {"values": [_any_value(item) for item in value]}}
    if isinstance(value, list | dict):
        return {"stringValue": json.dumps(value, ensure_ascii=False)}
    key = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}.get(type(value))
    return {key: value} if key else {}
