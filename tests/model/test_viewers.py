"""The setting `viewer` adds a few attributes under the content level, and says what the viewer needs."""

import json
from datetime import datetime

import pytest
from opentelemetry.sdk.trace import TracerProvider

import otel_bridge
from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.transcripts import Writer

VIEWERS = ("phoenix", "mlflow", "langfuse")


@pytest.fixture
def session(tmp_path):
    session = Writer(tmp_path)
    session.prompt("Count the quinces. password=hunter2hunter2")
    session.call("AskUserQuestion", result="Ripe ones.", question="Which quinces?")
    session.stop("Two quinces.")
    return session


def by_kind(session, *flags):
    return {span.kind: span for span in convert(session.path, *flags)}


def test_rounds_and_tools_get_plain_text_and_model_calls_keep_their_messages(session):
    spans = by_kind(session, "--viewer", "phoenix", "--content", "full")
    assert spans["round"]["input.value"] == "Count the quinces. password=[masked]"
    assert spans["round"]["output.value"] == "Two quinces."
    assert json.loads(spans["tool"]["input.value"]) == {"question": "Which quinces?"}
    assert spans["tool"]["output.value"] == "Ripe ones."
    assert "input.value" not in spans["model"].attributes
    assert [kind for kind, span in spans.items() if span.get("openinference.span.kind") == "CHAIN"] == ["wait"]


@pytest.mark.parametrize("viewer", VIEWERS)
def test_the_added_attributes_obey_the_content_level(session, tmp_path, viewer):
    assert "quince" not in cli("import", session.path, "--viewer", viewer, "--output", "-").out

    summarised = by_kind(session, "--viewer", viewer, "--content", "summary")["round"]
    assert summarised["input.value"] == summarised["otel_bridge.summary"]
    assert "output.value" not in summarised.attributes

    written = tmp_path / "spans.jsonl"
    cli("import", session.path, "--viewer", viewer, "--content", "full", "--output", written)
    assert "quince" in written.read_text()
    assert "quince" not in cli("import", written, "--output", "-").out


def test_by_default_nothing_is_added(session):
    names = {name for span in convert(session.path, "--content", "full") for name in span.attributes}
    assert {name.partition(".")[0] for name in names} == {"gen_ai", "otel_bridge", "session"}


def test_each_viewer_gets_the_cost_once_under_its_own_name(session):
    cost = by_kind(session)["round"]["otel_bridge.usage.cost_usd"]
    for_mlflow = [span.get("mlflow.llm.cost", "{}") for span in convert(session.path, "--viewer", "mlflow")]
    for_langfuse = [span.get("gen_ai.usage.cost", 0) for span in convert(session.path, "--viewer", "langfuse")]
    assert sum(json.loads(each).get("total_cost", 0) for each in for_mlflow) == pytest.approx(cost)
    assert sum(for_langfuse) == pytest.approx(cost)


def test_langfuse_gets_the_user_and_the_time_of_the_first_chunk():
    spans = convert(RECORDINGS / "ag-ui", "--viewer", "langfuse", "--attribute", "user.name=ada")
    assert {span["user.id"] for span in spans} == {"ada"}
    call = next(span for span in spans if span.get("gen_ai.response.time_to_first_chunk"))
    first_chunk = datetime.fromisoformat(call["langfuse.observation.completion_start_time"]).timestamp()
    assert first_chunk == pytest.approx(call.start / 1e9 + call["gen_ai.response.time_to_first_chunk"], abs=0.002)


def test_a_programs_spans_get_them_from_our_exporter(sink, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_VIEWER", "mlflow")
    provider = TracerProvider()
    provider.add_span_processor(otel_bridge.DurableSpanExporter(sink.url).processor())
    provider.get_tracer("otel_bridge").start_span("step plan", attributes={"otel_bridge.kind": "step"}).end()
    provider.get_tracer("other").start_span("GET").end()
    provider.shutdown()
    kinds = {span.name: span.get("openinference.span.kind") for span in sink.spans}
    assert kinds == {"step plan": "CHAIN", "GET": None}


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--viewer", "phoenix"], "--endpoint http://localhost:6006"),
        (["--viewer", "phoenix", "--endpoint", "localhost:6006", "--protocol", "http/json"], "Phoenix refuses JSON"),
        (["--viewer", "mlflow", "--endpoint", "localhost:5000"], "--header x-mlflow-experiment-id=0"),
        (["--viewer", "langfuse", "--endpoint", "localhost:3000"], "/api/public/otel"),
        (["--viewer", "langfuse", "--endpoint", "localhost:3000/api/public/otel"], "Authorization=Basic"),
    ],
)
def test_install_says_what_the_viewer_would_miss(flags, advice):
    assert advice in cli("install", "--dry-run", *flags).err


def test_the_right_endpoint_and_header_get_no_advice():
    flags = ["--viewer", "mlflow", "--endpoint", "localhost:5000", "--header", "X-MLflow-Experiment-Id=1"]
    result = cli("install", "--dry-run", *flags)
    assert result.status == 0
    assert "MLflow" not in result.err
