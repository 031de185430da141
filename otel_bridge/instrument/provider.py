"""This module makes the TracerProvider that `configure` sets up."""

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, SynchronousMultiSpanProcessor, TracerProvider

from otel_bridge.instrument.exporter import OutboxExporter
from otel_bridge.model import names
from otel_bridge.settings.load import Settings


def make_provider(settings: Settings) -> TracerProvider:
    """Return a provider that has the durable exporter."""
    resource_attributes = dict(settings.resource_attributes)
    if settings.service_name:
        resource_attributes[names.SERVICE_NAME] = settings.service_name

    processors = _ProcessorChain(OutboxExporter(settings).processor())
    return TracerProvider(resource=Resource.create(resource_attributes), active_span_processor=processors)


class _ProcessorChain(SynchronousMultiSpanProcessor):
    """This calls our processor, and then those that the program adds.

    The SDK's own chain catches what a signal handler raises while we write, and `faults.signals` can undo that only
    as long as the program has not disabled the SDK's logger.
    """

    def __init__(self, first: SpanProcessor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._first = first

    def on_end(self, span: ReadableSpan) -> None:
        try:
            self._first.on_end(span)
        finally:
            super().on_end(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        is_flushed = self._first.force_flush(timeout_millis)
        return super().force_flush(timeout_millis) and is_flushed

    def shutdown(self) -> None:
        try:
            self._first.shutdown()
        finally:
            super().shutdown()
