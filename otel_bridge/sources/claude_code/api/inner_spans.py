"""The spans that a decorated hook makes inside itself are collected here, to be spooled with its run.

They are not exported from the hook, because only the worker knows for sure which trace they belong to.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from otel_bridge.model import ids, names

# All of them go into one spool file. At a few hundred bytes each, this many stay far below the limit for a record.
_MAX_INNER_SPANS = 10_000


class InnerSpanCollector(SpanProcessor):
    """This processor keeps the finished spans of one trace as plain records."""

    def __init__(self, trace_id: int) -> None:
        self._trace_id = trace_id
        self._is_collecting = True
        self._records: list[dict[str, Any]] = []

    def on_end(self, span: ReadableSpan) -> None:
        if not self._is_collecting or span.context.trace_id != self._trace_id:
            return

        if len(self._records) < _MAX_INNER_SPANS:
            self._records.append(_as_record(span))
        else:
            attributes = self._records[-1]["attributes"]
            attributes[names.SPANS_LEFT_OUT] = attributes.get(names.SPANS_LEFT_OUT, 0) + 1

    def stop(self) -> None:
        """Ignore all later spans. The SDK has no way to remove a processor."""
        self._is_collecting = False

    def as_json(self) -> bytes:
        return json.dumps(self._records, default=str).encode()


@contextmanager
def collect_inner_spans(span_id: str, traceparent: str) -> Iterator[InnerSpanCollector]:
    """Make the hook's span the current one, and collect the spans that end below it.

    Without a `traceparent`, they get a provisional trace id, which the worker replaces. A process that has no
    TracerProvider is given one that exports nothing.
    """
    known_ids = ids.parse_traceparent(traceparent)
    trace_id = int.from_bytes(known_ids[0] if known_ids else ids.trace_id(span_id))
    collector = InnerSpanCollector(trace_id)

    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider):
        provider = TracerProvider(resource=Resource({}), shutdown_on_exit=False)
        trace.set_tracer_provider(provider)
    if isinstance(provider, TracerProvider):
        provider.add_span_processor(collector)

    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    hook_context = trace.SpanContext(trace_id, int(span_id, 16), is_remote=True, trace_flags=sampled)
    try:
        with trace.use_span(trace.NonRecordingSpan(hook_context)):
            yield collector
    finally:
        collector.stop()


def _as_record(span: ReadableSpan) -> dict[str, Any]:
    attributes = dict(span.attributes or {})
    if not span.status.is_ok:
        attributes.setdefault(names.ERROR_TYPE, "error")

    return {
        "span_id": trace.format_span_id(span.context.span_id),
        "parent_id": trace.format_span_id(span.parent.span_id) if span.parent else "",
        "name": span.name,
        "start_ns": span.start_time or 0,
        "end_ns": span.end_time or 0,
        "attributes": attributes,
        "events": [(event.name, event.timestamp, dict(event.attributes or {})) for event in span.events],
        "error": span.status.description or "",
    }
