"""This compares our two encoders with protobuf's generated classes, on the spans of a Claude Code history."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from statistics import median
from typing import Any

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from benchmarks.figure import Figure
from benchmarks.history import make_history
from otel_bridge import __version__
from otel_bridge.assembly.assembler import Options
from otel_bridge.delivery.json_lines import json_lines
from otel_bridge.delivery.otlp import SCOPE_NAME, STATUS_CODE_ERROR, Resources, otlp_kind
from otel_bridge.delivery.protobuf import Encoder, request_body
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Span
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.reading.batches import Reading
from otel_bridge.reading.inputs import open_inputs
from otel_bridge.reading.planning import plan

_RUNS = 5
_MEGABYTES = 100
# This is about one batch of the outbox.
_SPANS_PER_REQUEST = 500
_RESOURCES = Resources("", {})

_Requests = list[list[Span]]


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        make_history(Path(scratch), _MEGABYTES)
        started = time.process_time()
        spans = _read_spans(scratch)
        reading = time.process_time() - started

    requests = [spans[start : start + _SPANS_PER_REQUEST] for start in range(0, len(spans), _SPANS_PER_REQUEST)]
    ours = ExportTraceServiceRequest.FromString(_our_protobuf(requests[:1])[0])
    if ours != _generated_request(requests[0], _add_attributes):
        raise RuntimeError("the two encoders disagree, so their times cannot be compared")

    plain = partial(_generated_protobuf, add_attributes=_add_attributes)
    cached = partial(_generated_protobuf, add_attributes=_add_cached_attributes)
    our_time, *generated_times = _median_times([_our_protobuf, plain, cached], requests)
    generated_time = min(generated_times)
    note = f"{our_time:.2f} s against {generated_time:.2f} s for {len(spans):,} spans"
    yield Figure("our protobuf encoder, against the generated classes", our_time / generated_time, "x", 0.8, note)
    added = (generated_time - our_time) / (reading + our_time)
    note = f"reading takes {reading:.2f} s"
    yield Figure("  what those would add to reading and encoding", added * 100, "%", note=note)

    our_time, generated_time = _median_times([_our_json, _generated_json], requests)
    note = f"{our_time:.2f} s against {generated_time:.2f} s"
    yield Figure("our OTLP/JSON encoder, against MessageToDict", our_time / generated_time, "x", 0.5, note)


def _read_spans(folder: str) -> list[Span]:
    reading = Reading(Options(), ContentPolicy(Level.NONE))
    spans = []
    with open_inputs([folder]) as inputs:
        for job in plan(inputs.files).jobs:
            for batch in reading.batches(job):
                spans += batch.spans
    return spans


def _median_times(encoders: Sequence[Callable[[_Requests], object]], requests: _Requests) -> list[float]:
    """Return each encoder's CPU seconds. They take turns, so that a change in the machine's load hits all alike."""
    times: list[list[float]] = [[] for _ in encoders]
    for _ in range(_RUNS):
        for encoder, own_times in zip(encoders, times, strict=True):
            started = time.process_time()
            encoder(requests)
            own_times.append(time.process_time() - started)
    return list(map(median, times))


def _our_protobuf(requests: _Requests) -> list[bytes]:
    encoder = Encoder(_RESOURCES)
    return [request_body(map(encoder.encode, spans)) for spans in requests]


def _our_json(requests: _Requests) -> list[bytes]:
    return [b"".join(json_lines(spans, _RESOURCES)) for spans in requests]


def _generated_protobuf(requests: _Requests, add_attributes: Callable[[Any, Attributes], None]) -> list[bytes]:
    _cached_attribute.cache_clear()
    return [_generated_request(spans, add_attributes).SerializeToString() for spans in requests]


def _generated_json(requests: _Requests) -> list[bytes]:
    """Encode with protobuf's own JSON. Its ids stay in base64, which spares it the work of turning them into hex."""
    lines = []
    for spans in requests:
        fields = MessageToDict(_generated_request(spans, _add_attributes), use_integers_for_enums=True)
        lines.append(json.dumps(fields).encode())
    return lines


def _generated_request(
    spans: list[Span], add_attributes: Callable[[Any, Attributes], None]
) -> ExportTraceServiceRequest:
    """Build one request in place, which copies no message. All spans of the history have the same service."""
    request = ExportTraceServiceRequest()
    resource_spans = request.resource_spans.add()
    add_attributes(resource_spans.resource.attributes, _RESOURCES.of(spans[0].service))
    scope_spans = resource_spans.scope_spans.add(scope={"name": SCOPE_NAME, "version": __version__})
    for span in spans:
        message = scope_spans.spans.add(
            trace_id=span.trace_id,
            span_id=span.span_id,
            parent_span_id=span.parent_id,
            name=span.name,
            kind=trace_pb2.Span.SpanKind.ValueType(otlp_kind(span)),
            start_time_unix_nano=span.start_ns,
            end_time_unix_nano=span.end_ns,
        )
        add_attributes(message.attributes, span.attributes)
        for event in span.events:
            event_message = message.events.add(time_unix_nano=event.time_ns, name=event.name)
            add_attributes(event_message.attributes, event.attributes)
        for link in span.links:
            link_message = message.links.add(trace_id=link.trace_id, span_id=link.span_id)
            add_attributes(link_message.attributes, {names.LINK_REASON: link.reason})
        if span.failed:
            message.status.code = trace_pb2.Status.StatusCode.ValueType(STATUS_CODE_ERROR)
            message.status.message = span.error
    return request


def _add_attributes(container: Any, attributes: Attributes) -> None:
    for name, value in attributes.items():
        attribute = container.add()
        attribute.key = name
        _set_value(attribute.value, value)


def _add_cached_attributes(container: Any, attributes: Attributes) -> None:
    """Reuse the messages of attributes that repeat, as our encoder reuses their bytes."""
    for name, value in attributes.items():
        hashable = tuple(value) if isinstance(value, list) else value
        container.append(_cached_attribute(name, hashable))


@lru_cache(maxsize=8192, typed=True)
def _cached_attribute(name: str, value: object) -> KeyValue:
    attribute = KeyValue(key=name)
    _set_value(attribute.value, value)
    return attribute


def _set_value(target: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        target.string_value = value
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    else:
        for item in value:
            _set_value(target.array_value.values.add(), item)
