"""Exported spans as plain objects, and as a tree of text."""

from base64 import b64decode
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Exported:
    trace: str
    id: str
    parent: str
    name: str
    start: int
    end: int
    failed: bool
    message: str
    attributes: dict
    events: list  # (name, time, attributes)
    links: list  # (trace, span, attributes)
    resource: dict = field(default_factory=dict)

    def __getitem__(self, name):
        return self.attributes[name]

    def get(self, name, default=None):
        return self.attributes.get(name, default)

    @property
    def ms(self):
        return (self.end - self.start) / 1e6

    @property
    def kind(self):
        return self.get("otel_bridge.kind")

    @property
    def outcome(self):
        return self.get("otel_bridge.outcome")


def spans_of(requests, decode_id=str):
    """From OTLP/JSON export requests."""
    return [
        Exported(
            decode_id(span["traceId"]),
            decode_id(span["spanId"]),
            decode_id(span.get("parentSpanId", "")),
            span.get("name", ""),
            int(span.get("startTimeUnixNano", 0)),
            int(span.get("endTimeUnixNano", 0)),
            span.get("status", {}).get("code") in (2, "STATUS_CODE_ERROR"),
            span.get("status", {}).get("message", ""),
            _attributes(span),
            [(event["name"], int(event["timeUnixNano"]), _attributes(event)) for event in span.get("events", [])],
            [(decode_id(to["traceId"]), decode_id(to["spanId"]), _attributes(to)) for to in span.get("links", [])],
            _attributes(by_resource.get("resource", {})),
        )
        for request in requests
        for by_resource in request.get("resourceSpans", [])
        for by_scope in by_resource["scopeSpans"]
        for span in by_scope.get("spans", [])
    ]


def spans_of_protobuf(body):
    return spans_of([MessageToDict(ExportTraceServiceRequest.FromString(body))], lambda text: b64decode(text).hex())


def named(spans, name):
    return sorted((span for span in spans if span.name == name), key=lambda span: span.start)


def one(spans, name):
    (span,) = named(spans, name)
    return span


def by_id(spans):
    return {span.id: span for span in spans}


def assert_sound(spans):
    """Unique ids, one root in each trace, no missing parent, no negative duration."""
    assert [span_id for span_id, count in Counter(span.id for span in spans).items() if count > 1] == []
    known = {(span.trace, span.id) for span in spans}
    assert [span.name for span in spans if span.parent and (span.trace, span.parent) not in known] == []
    assert Counter(span.trace for span in spans if not span.parent) == Counter({span.trace for span in spans})
    assert [span.name for span in spans if span.end < span.start] == []


def tree(spans, label=None):
    """One line for each span, indented under its parent, siblings in the order of their starts."""
    children = defaultdict(list)
    known = by_id(spans)
    for span in sorted(spans, key=lambda span: span.start):
        children[span.parent if span.parent in known else ""].append(span)

    def lines(parent, depth):
        for span in children[parent]:
            yield "  " * depth + (label or _label)(span)
            yield from lines(span.id, depth + 1)

    return "".join(f"{line}\n" for line in lines("", 0))


def _label(span):
    notes = dict.fromkeys(note for note in (span.outcome, span.get("error.type")) if note not in (None, "ok"))
    return f"{span.name} [{': '.join(notes)}]" if notes else span.name


def _attributes(holder):
    return {attribute["key"]: _value(attribute["value"]) for attribute in holder.get("attributes", [])}


def _value(value):
    kind, item = next(iter(value.items()), (None, None))
    if kind == "arrayValue":
        return [_value(each) for each in item.get("values", [])]
    return int(item) if kind == "intValue" else float(item) if kind == "doubleValue" else item
