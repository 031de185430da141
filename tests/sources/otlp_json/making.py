"""These functions write the spans of any tracer as an OTLP/JSON file, with times in milliseconds."""

import json

START_NS = 1_800_000_000 * 10**9
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": attribute_list(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    return {{str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]: value}


def attribute_list(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def span(number, parent, scope, name, attributes=None, *, ms=(0, 1000), error=None, **fields):
    """Return a request with one span. `number` is its id, and a `parent` of 0 is none."""
    written = {
        "traceId": "ab" * 16,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(START_NS + ms[0] * 10**6),
        "endTimeUnixNano": str(START_NS + ms[1] * 10**6),
        "attributes": attribute_list(attributes or {}),
        "status": {} if error is None else {"code": 2, "message": error},
    }
    by_scope = {"scope": {"name": scope}, "spans": [written | fields]}
    resource = {"attributes": attribute_list({"service.name": "shop"})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [by_scope]}]}


def ours(number, parent, kind, name, attributes=None, **options):
    outcome = "ok" if options.get("error") is None else "error"
    own = {"otel_bridge.kind": kind, "otel_bridge.outcome": outcome, "otel_bridge.timing": "measured"}
    return span(number, parent, "otel_bridge", name, own | (attributes or {}), **options)


def tokens(input_tokens, output_tokens):
    return {"gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": output_tokens}


def tool(name, call_id=None):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return attributes | ({"gen_ai.tool.call.id": call_id} if call_id else {})


def write(folder, *requests):
    path = folder / "spans.jsonl"
    path.write_text("".join(json.dumps(request) + "\n" for request in requests))
    return path
