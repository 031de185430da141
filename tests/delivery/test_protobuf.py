"""Our own encoders give the same messages as the official classes."""

import json
import math
import tracemalloc
from base64 import b64encode

from google.protobuf.json_format import ParseDict
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event as SdkEvent
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from otel_bridge import __version__
from otel_bridge.delivery.json_lines import json_lines
from otel_bridge.delivery.otlp import Resources
from otel_bridge.delivery.protobuf import Encoder, request_body, spans_in
from otel_bridge.model.span import Link, Span, SpanEvent
from tests.support.spans import CONSTANT_RESOURCE, spans_of, spans_of_protobuf

RESOURCES = Resources("", {"team": "shöp"})
# A varint grows by a byte near these lengths.
TEXT = st.text(max_size=8) | st.sampled_from([120, 127, 128, 16_370, 16_383, 16_384, 59_999]).map(lambda n: "x" * n)
SCALARS = [TEXT, st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False)]
VALUES = st.one_of(*SCALARS, *(st.lists(each, max_size=3) for each in SCALARS))
ATTRIBUTES = st.dictionaries(st.sampled_from(["a", "b", "größe", "gen_ai.tool.call.id"]), VALUES)
MEANINGFUL = st.fixed_dictionaries(
    {}, optional={"error.type": st.just("error"), "otel_bridge.kind": st.sampled_from(["model", "tool"])}
)
TIMES = st.integers(1, 2**63 - 1)


def ids(size):
    return st.integers(1, 256**size - 1).map(lambda number: number.to_bytes(size))


SPANS = st.builds(
    Span,
    trace_id=ids(16),
    span_id=ids(8),
    parent_id=st.just(b"") | ids(8),
    name=TEXT,
    start_ns=TIMES,
    end_ns=TIMES,
    attributes=st.builds(dict.__or__, ATTRIBUTES, MEANINGFUL),
    service=st.sampled_from(["one", "två"]),
    events=st.lists(st.builds(SpanEvent, TEXT, TIMES, ATTRIBUTES), max_size=2),
    links=st.lists(st.builds(Link, ids(16), ids(8), st.just("previous")), max_size=2),
    error=TEXT,
)


def official(spans):
    def context(trace_id, span_id):
        return trace.SpanContext(int.from_bytes(trace_id), int.from_bytes(span_id), is_remote=False)

    request = encode_spans(
        [
            ReadableSpan(
                span.name,
                context(span.trace_id, span.span_id),
                context(span.trace_id, span.parent_id) if span.parent_id else None,
                Resource({"service.name": span.service, **CONSTANT_RESOURCE, "team": "shöp"}),
                span.attributes,
                [SdkEvent(name, attributes, time_ns) for name, time_ns, attributes in span.events],
                [trace.Link(context(*link[:2]), {"otel_bridge.link.reason": link.reason}) for link in span.links],
                trace.SpanKind.CLIENT if span.kind == "model" else trace.SpanKind.INTERNAL,
                status=trace.Status(trace.StatusCode.ERROR, span.error) if span.failed else trace.Status(),
                start_time=span.start_ns,
                end_time=span.end_ns,
                instrumentation_scope=InstrumentationScope("otel_bridge", __version__),
            )
            for span in spans
        ]
    )
    # The SDK also states whether a parent is remote, which recordings do not tell, and an empty status.
    for span in (s for by_resource in request.resource_spans for s in by_resource.scope_spans[0].spans):
        for holder in (span, *span.links):
            holder.ClearField("flags")
        if not span.status.code:
            span.ClearField("status")
    return request


def ours(spans):
    return request_body(map(Encoder(RESOURCES).encode, spans))


def with_values(*values):
    return [Span(b"t" * 16, b"s" * 8, b"", "span", 1, 2, {"a": value}, "one") for value in values]


@given(st.lists(SPANS, min_size=1, max_size=4))
def test_protobuf_parses_to_the_message_of_the_official_encoder(spans):
    assert ExportTraceServiceRequest.FromString(ours(spans)) == official(spans)


@given(st.lists(SPANS, min_size=1, max_size=4))
def test_so_does_json(spans):
    def in_base64(fields):
        return {k: b64encode(bytes.fromhex(v)).decode() if k.endswith("Id") else v for k, v in fields.items()}

    (line,) = json_lines(spans, RESOURCES)
    assert ParseDict(json.loads(line, object_hook=in_base64), ExportTraceServiceRequest()) == official(spans)


@given(st.lists(SPANS, min_size=1, max_size=4))
def test_a_request_can_be_taken_apart_and_requests_can_be_joined(spans):
    assert ExportTraceServiceRequest.FromString(request_body(spans_in(ours(spans)))) == official(spans)
    joined = b"".join(ours([span]) for span in spans)
    assert [span.span_id for span in spans_in(joined)] == [span.span_id for span in spans]


def test_values_that_python_calls_equal_keep_their_types():
    spans = with_values(1, True, 1.0, (1,), (True,), (1.0,), [1], [True])
    assert ExportTraceServiceRequest.FromString(ours(spans)) == official(spans)


def test_ever_new_names_and_values_are_encoded_in_bounded_memory():
    def spans(numbers):
        return (Span(b"t" * 16, b"s" * 8, b"", "span", 1, 2, {f"a{n // 3}": f"v{n}", "b": n}, "one") for n in numbers)

    encoder = Encoder(RESOURCES)
    tracemalloc.start()
    try:
        for span in spans(range(60_000)):
            encoder.encode(span)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 5e6
    body = request_body(map(encoder.encode, spans(range(9))))
    assert ExportTraceServiceRequest.FromString(body) == official(list(spans(range(9))))


def test_what_otlp_cannot_hold_costs_no_span():
    spans = with_values(2**63, "half \ud83d", math.nan)
    spans[0].start_ns = -5
    spans[0].end_ns = 2**70
    for read in (spans_of_protobuf(ours(spans)), spans_of(map(json.loads, json_lines(spans, RESOURCES)))):
        assert [str(span["a"]) for span in read] == [str(2**63), "half ?", "nan"]
        assert read[0].start == 0
        assert read[0].end == 2**63 - 1


def test_a_line_of_json_fits_one_request():
    lines = list(json_lines(with_values(*["x" * 50_000] * 200), RESOURCES))
    assert len(spans_of(map(json.loads, lines))) == 200
    assert max(map(len, lines)) < 4 * 2**20
