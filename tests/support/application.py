"""This module stands in for a traced application, with the real OpenTelemetry SDK."""

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_bridge.instrument import configuration, level_choice, runs
from otel_bridge.model.recent import Recent
from tests.support.spans import spans_of_protobuf


class Application:
    """The application's tracer provider is the global one for the length of a test, and keeps its spans in memory."""

    def __init__(self, monkeypatch):
        self._exporter = InMemorySpanExporter()
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = self.provider.get_tracer("application")
        # A process can set its provider only once.
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: self.provider)
        monkeypatch.setattr(configuration, "_policy", None)
        monkeypatch.setattr(level_choice, "_level", None)
        monkeypatch.setattr(runs, "_latest_rounds", Recent(100))
        configuration._configured_options.cache_clear()

    @property
    def request(self):
        """Return the finished spans as an OTLP export request."""
        return encode_spans(self._exporter.get_finished_spans())

    @property
    def spans(self):
        """Return the finished spans as a backend would get them."""
        return spans_of_protobuf(self.request.SerializeToString())
