from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otel_bridge.instrument import replay
from otel_bridge.model.span import Span
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level


def test_a_long_run_never_forgets_its_live_root(monkeypatch):
    monkeypatch.setattr(replay, "_REMEMBERED_SPANS", 2)
    exporter = InMemorySpanExporter()
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    root = provider.get_tracer("test").start_span("run")
    run = replay.Replayer(ContentPolicy(Level.NONE), provider).begin(root=root, root_id=b"root")
    run.write(Span(b"trace", bytes([n]), b"root", "step", 1, 2, {}, "test") for n in range(10))
    assert [span.parent for span in exporter.get_finished_spans()] == [root.get_span_context()] * 10
