"""Collects the spans made inside a decorated hook. The worker gives them their trace, which the hook cannot know."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from otel_bridge.model import ids, names
from otel_bridge.model.limits import MAX_OPEN_CALLS


class InnerSpans(SpanProcessor):
    def __init__(self, trace_id: int) -> None:
        self.is_listening = True
        self._trace_id = trace_id
        self._spans: list[dict[str, Any]] = []

    def on_end(self, span: ReadableSpan) -> None:
        if not self.is_listening or span.context.trace_id != self._trace_id:
            return
        if len(self._spans) >= MAX_OPEN_CALLS:
            last = self._spans[-1]["attributes"]
            last[names.SPANS_LEFT_OUT] = last.get(names.SPANS_LEFT_OUT, 0) + 1
            return
        attributes = _plain(span.attributes)
        if not span.status.is_ok:
            attributes.setdefault(names.ERROR_TYPE, "error")
        self._spans.append(
            {
                "span_id": trace.format_span_id(span.context.span_id),
                "parent_id": trace.format_span_id(span.parent.span_id) if span.parent else "",
                "name": span.name,
                "start_ns": span.start_time or 0,
                "end_ns": span.end_time or 0,
                "attributes": attributes,
                "events": [(event.name, event.timestamp, _plain(event.attributes)) for event in span.events],
                "error": span.status.description or "",
            }
        )

    def as_json(self) -> bytes:
        return json.dumps(self._spans, default=str).encode()


@contextmanager
def collecting(span_id: str, traceparent: str) -> Iterator[InnerSpans]:
    known = ids.parse_traceparent(traceparent)
    trace_id = int.from_bytes(known[0] if known else ids.trace_id(span_id))
    inner = InnerSpans(trace_id)
    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider):
        provider = TracerProvider(resource=Resource({}), shutdown_on_exit=False)
        trace.set_tracer_provider(provider)
    if isinstance(provider, TracerProvider):
        provider.add_span_processor(inner)
    context = trace.SpanContext(trace_id, int(span_id, 16), True, trace.TraceFlags(trace.TraceFlags.SAMPLED))
    try:
        with trace.use_span(trace.NonRecordingSpan(context)):
            yield inner
    finally:
        inner.is_listening = False


def _plain(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in (attributes or {}).items()}
