"""A content level that the user has chosen applies to other libraries' spans. Without one, they pass."""

import pytest
from opentelemetry import trace

from otel_bridge import DurableSpanExporter, configure, tool
from tests.support.spans import one

LABELS = {"gen_ai.request.model": "m", "gen_ai.prompt.name": "greeting", "llm.token_count.total": 3, "shop.items": 2}
CONTENT = {
    "gen_ai.input.messages": "PRIVATE",
    "gen_ai.system_instructions": "PRIVATE",
    "gen_ai.prompt.0.content": "PRIVATE",
    "input.value": "PRIVATE",
    "llm.output_messages.0.message.content": "PRIVATE",
    "retrieval.documents.1.document.content": "PRIVATE",
    "metadata": "PRIVATE",
    "some_framework.task": "PRIVATE",
}


@pytest.fixture
def export(app, sink):
    """Return a function that attaches the exporter, runs some work, and returns the spans that arrive."""

    def run(work):
        app.provider.add_span_processor(DurableSpanExporter(sink.url).processor())
        work()
        app.provider.shutdown()
        return sink.spans

    return run


def call_model(tracer):
    with tracer.start_as_current_span("chat", attributes=LABELS | CONTENT) as span:
        span.add_event("gen_ai.user.message", {"gen_ai.system": "openai", "content": "PRIVATE"})
        span.record_exception(ValueError("bad\nERROR"))
        span.set_status(trace.StatusCode.ERROR, "bad\nERROR")


@pytest.mark.parametrize("level", ["", "full"])
def test_without_a_level_or_at_full_the_content_passes(level, app, export, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_CONTENT", level)
    (span,) = export(lambda: call_model(app.tracer))
    assert span.attributes == LABELS | CONTENT
    assert span.events[0][2]["content"] == "PRIVATE"
    assert span.message == "bad\nERROR"


@pytest.mark.parametrize(("level", "message"), [("none", ""), ("summary", "bad ERROR")])
def test_a_lower_level_removes_the_content_and_keeps_the_labels(level, message, app, export, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_CONTENT", level)
    (span,) = export(lambda: call_model(app.tracer))
    assert span.attributes == LABELS
    assert span.events[0][2] == {"gen_ai.system": "openai"}
    exception = span.events[1][2]
    assert exception["exception.type"] == "ValueError"
    assert exception.get("exception.message", "") == message
    assert "exception.stacktrace" not in exception
    assert span.message == message


def test_a_span_of_other_work_keeps_its_text(app, export):
    def work():
        configure(content="none")
        with app.tracer.start_as_current_span("query", attributes={"metadata": "kept"}) as span:
            span.record_exception(ValueError("kept"))
            span.set_status(trace.StatusCode.ERROR, "kept")

    (span,) = export(work)
    assert span["metadata"] == span.message == span.events[0][2]["exception.message"] == "kept"


def test_the_level_of_configure_goes_before_that_of_the_environment(app, export, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_CONTENT", "none")

    def work():
        configure(content="full")
        tool(lambda city: None)("Porto")
        call_model(app.tracer)

    spans = export(work)
    assert "Porto" in repr(spans)
    assert one(spans, "chat")["input.value"] == "PRIVATE"


@pytest.mark.real
@pytest.mark.parametrize("level", [None, "none"])
def test_with_pydantic_ai(level, app, export):
    # Only `make test-real` installs the framework.
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.test import TestModel as ScriptedModel

    agent = Agent(ScriptedModel(custom_output_text="PRIVATE reply"), instructions="PRIVATE instructions")
    agent.instrument = InstrumentationSettings(tracer_provider=app.provider)

    @agent.tool_plain
    def forecast(city: str) -> str:
        """PRIVATE description"""
        return "PRIVATE result"

    def work():
        configure(content=level)
        agent.run_sync("PRIVATE prompt")

    spans = export(work)
    assert any(span.attributes.get("gen_ai.tool.name") == "forecast" for span in spans)
    assert ("PRIVATE" in repr(spans)) == (level is None)
