import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_bridge.instrument import configuration
from tests.support.spans import spans_of_protobuf


@pytest.fixture
def traced(monkeypatch):
    """The application's TracerProvider. Call the fixture for the spans so far."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.setattr(configuration, "_policy", None)
    return lambda: spans_of_protobuf(encode_spans(exporter.get_finished_spans()).SerializeToString())
