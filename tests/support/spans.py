"""This module reads exported spans into plain objects, and draws them as a tree of text."""

from base64 import b64decode
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

# Every span has these, so `Exported.resource` leaves them out.
CONSTANT_RESOURCE = {"telemetry.sdk.name": "otel_bridge", "telemetry.sdk.language": "python"}


@dataclass
class Exported:
    """This is a span as a backend sees it. Indexing it gives an attribute."""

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
    """Return the spans in OTLP/JSON export requests."""
    spans = []
    for request in requests:
        for by_resource in request.get("resourceSpans", []):
            resource = by_resource.get("resource", {})
            for by_scope in by_resource["scopeSpans"]:
                spans += [_exported(span, resource, decode_id) for span in by_scope.get("spans", [])]
    return spans


def _exported(span, resource, decode_id):
    status = span.get("status", {})
    return Exported(
        trace=decode_id(span["traceId"]),
        id=decode_id(span["spanId"]),
        parent=decode_id(span.get("parentSpanId", "")),
        name=span.get("name", ""),
        start=int(span.get("startTimeUnixNano", 0)),
        end=int(span.get("endTimeUnixNano", 0)),
        failed=status.get("code") in (2, "STATUS_CODE_ERROR"),
        message=status.get("message", ""),
        attributes=_attributes(span),
        events=[(event["name"], int(event["timeUnixNano"]), _attributes(event)) for event in span.get("events", [])],
        links=[(decode_id(to["traceId"]), decode_id(to["spanId"]), _attributes(to)) for to in span.get("links", [])],
        resource={name: value for name, value in _attributes(resource).items() if name not in CONSTANT_RESOURCE},
    )


def spans_of_protobuf(body):
    """Return the spans in the protobuf body of an export request."""
    request = MessageToDict(ExportTraceServiceRequest.FromString(body))
    # Protobuf's own JSON has ids in base64.
    return spans_of([request], lambda text: b64decode(text).hex())


def named(spans, name):
    """Return the spans of this name, in the order of their starts."""
    return sorted((span for span in spans if span.name == name), key=lambda span: span.start)


def one(spans, name):
    """Return the only span of this name."""
    (span,) = named(spans, name)
    return span


def by_id(spans):
    return {span.id: span for span in spans}


def assert_sound(spans):
    """Assert that ids are unique, each trace has one root, no parent is missing and no duration is negative."""
    assert [span_id for span_id, count in Counter(span.id for span in spans).items() if count > 1] == []
    known = {(span.trace, span.id) for span in spans}
    assert [span.name for span in spans if span.parent and (span.trace, span.parent) not in known] == []
    assert Counter(span.trace for span in spans if not span.parent) == Counter({span.trace for span in spans})
    assert [span.name for span in spans if span.end < span.start] == []


def tree(spans, label=None):
    """Draw one line for each span, indented under its parent, with siblings in the order of their starts."""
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
    if span.get("otel_bridge.purpose") == "remainder":
        return f"{span.name} [remainder]"
    notes = dict.fromkeys(note for note in (span.outcome, span.get("error.type")) if note not in (None, "ok"))
    return f"{span.name} [{': '.join(notes)}]" if notes else span.name


def _attributes(holder):
    return {attribute["key"]: _value(attribute["value"]) for attribute in holder.get("attributes", [])}


def _value(value):
    kind, item = next(iter(value.items()), (None, None))
    if kind == "arrayValue":
        return [_value(each) for each in item.get("values", [])]
    if kind == "intValue":
        return int(item)
    if kind == "doubleValue":
        return float(item)
    return item
