"""Checks a run's figures on streams for which they can be worked out by hand."""

import pytest

from tests.sources.ag_ui.making import (
    assemble,
    call,
    event,
    finished,
    request,
    result,
    run_of,
    runs,
    started,
    text,
    under,
    user,
)
from tests.support.spans import named, one

ANSWER = text((100, "aaaa"), (110, "bbbb"), (130, "cccc"), (900, "dddd"))


def test_a_stream_has_its_size_gaps_stalls_and_rates():
    run = run_of(started(), ANSWER, finished(1000))
    assert under(run, "otel_bridge.stream.", "otel_bridge.estimate.", "gen_ai.usage.") == {
        "characters": 16,
        "chunks": 4,
        "gaps": 3,
        "duration_ms": 800,
        "gap_mean_ms": 266.667,
        "gap_p50_ms": 20,
        "gap_p95_ms": 770,
        "gap_p99_ms": 770,
        "stalls": 1,
        "stall_total_ms": 770,
        "characters_per_second": 15,
        "tokens_per_second": 3.75,
        "tokens_are_estimated": True,
        "output_tokens": 4,
    }
    assert "gen_ai.usage.output_tokens" not in run.attributes


@pytest.mark.parametrize(
    "ending",
    [
        [event("USAGE_METADATA", 950, input_tokens=30, output_tokens=8, model="m"), finished(1000)],
        [event("USAGE_METADATA", ms, input_tokens=15, output_tokens=4, model="m") for ms in (940, 950)]
        + [finished(1000)],
        [finished(1000, usage=[{"model": "m", "inputTokens": 30, "outputTokens": 8}])],
        [event("RUN_ERROR", 1000, usage=[{"model": "m", "inputTokens": 30, "outputTokens": 8}])],
        [
            event("USAGE_METADATA", 950, input_tokens=30, output_tokens=8),
            finished(1000, usage=[{"model": "m", "inputTokens": 30, "outputTokens": 8}]),
        ],
    ],
)
def test_stated_tokens_count_once_and_replace_the_estimate(ending):
    spans = assemble(started(), ANSWER, ending)
    run = one(spans, "invoke_agent ag-ui")
    total = one(spans, "chat m")
    assert under(total, "gen_ai.usage.") == {"input_tokens": 30, "output_tokens": 8}
    assert (total.parent, total["otel_bridge.purpose"], total["otel_bridge.timing"]) == (run.id, "run_total", "unknown")
    assert under(run, "gen_ai.usage.", "otel_bridge.estimate.") == {}
    assert under(run, "otel_bridge.usage.") == {"input_tokens": 30, "output_tokens": 8}
    assert under(run, "otel_bridge.stream.tokens_") == {"per_second": 7.5}
    assert run["gen_ai.response.model"] == "m"


def test_tokens_that_are_absent_are_not_zero():
    spans = assemble(started(), finished(9, usage=[{"outputTokens": 8}]))
    assert under(one(spans, "chat"), "gen_ai.usage.") == {"output_tokens": 8}
    assert under(one(spans, "invoke_agent ag-ui"), "otel_bridge.usage.") == {"output_tokens": 8}


def test_each_model_of_a_run_gets_its_own_tokens_and_cost():
    usage = [
        {"model": "gpt-4o", "inputTokens": 1000, "outputTokens": 100, "cachedInputTokens": 0},
        {"model": "homemade", "inputTokens": 7, "outputTokens": 1},
    ]
    spans = assemble(started(), finished(9, usage=usage), prices=True)
    assert one(spans, "chat gpt-4o")["otel_bridge.cost_usd"] == 0.0035
    assert one(spans, "chat homemade").get("otel_bridge.cost_usd") is None
    totals = under(one(spans, "invoke_agent ag-ui"), "otel_bridge.usage.")
    assert totals == {"input_tokens": 1007, "output_tokens": 101, "cost_usd": 0.0035, "unpriced_calls": 1}


def test_a_run_that_the_first_release_sent_does_not_send_its_tokens_again():
    events = [started(), finished(9, usage=[{"model": "m", "inputTokens": 30, "outputTokens": 8}])]
    ids = {span.name: bytes.fromhex(span.id) for span in assemble(events)}

    (run,) = assemble(events, was_sent={ids["invoke_agent ag-ui"]}.__contains__)
    assert run["gen_ai.usage.input_tokens"] == 30
    assert len(assemble(events, was_sent=set(ids.values()).__contains__)) == 2


def test_a_wait_for_a_person_is_neither_deciding_nor_executing():
    spans = assemble(
        started(),
        call("a", "delete", 90, 100),
        event("HITL_PROMPT", 100, promptId="p", toolCallId="a"),
        event("HITL_RESPONSE", 5100, promptId="p", approved=True),
        result("a", 5400),
        finished(5500),
    )
    phases = under(one(spans, "invoke_agent ag-ui"), "otel_bridge.pipeline.")
    assert phases == {"waiting_ms": 5000, "executing_ms": 300, "streaming_ms": 0, "deciding_ms": 200}
    assert one(spans, "execute_tool delete").ms == 300


def test_the_time_is_split_into_executing_streaming_and_deciding():
    start, first_piece, second_piece, end = text((350, "a"), (450, "b"))
    run = run_of(
        started(),
        call("a", "x", 50, 80),
        call("b", "y", 90, 100),
        result("a", 300),
        start,
        first_piece,
        result("b", 400),
        second_piece,
        end,
        finished(1000),
    )
    assert under(run, "otel_bridge.pipeline.", "otel_bridge.tool.", "otel_bridge.time_to_") == {
        "executing_ms": 300,
        "streaming_ms": 50,
        "deciding_ms": 650,
        "calls": 2,
        "total_ms": 500,
        "first_tool_call_ms": 50,
        "first_content_ms": 350,
        "completion_ms": 1000,
    }


def test_retries_and_recovery_leave_out_calls_that_ran_side_by_side():
    spans = assemble(
        started(),
        call("a", "t", 10, 20),
        call("b", "t", 20, 30),
        result("a", 100, error="x"),
        result("b", 120),
        call("c", "t", 200, 210),
        result("c", 300, error="x"),
        call("d", "t", 400, 410),
        result("d", 600),
        finished(700),
    )
    keys = ("otel_bridge.tool.attempt", "otel_bridge.recovery_ms")
    assert [tuple(map(span.get, keys)) for span in named(spans, "execute_tool t")] == [
        (None, None),
        (None, None),
        (2, None),
        (3, 500),
    ]
    assert [runs(spans)[0][f"otel_bridge.{name}"] for name in ("errors", "retries", "recovery_ms")] == [2, 2, 500]


def test_state_changes_count_for_the_run_and_for_their_step():
    patch = [{"op": "add", "path": "/b", "value": 1}, {"op": "remove", "path": "/a"}]
    spans = assemble(
        request(user(), state={"a": 1}),
        started(),
        event("STATE_SNAPSHOT", 5, snapshot={"a": 1}),
        event("STEP_STARTED", 10, stepName="plan"),
        event("STATE_DELTA", 20, delta=patch),
        event("STATE_SNAPSHOT", 30, snapshot={"b": 1}),
        event("STEP_FINISHED", 40, stepName="plan"),
        event("STATE_SNAPSHOT", 50, snapshot={"b": "é"}),
        finished(60),
    )
    assert under(runs(spans)[0], "agui.state.") == {"bytes": 10, "changes": 3}
    assert one(spans, "step plan")["agui.state.changes"] == 2


def test_media_activities_and_artifact_events_all_count_as_artifacts():
    parts = [
        {"type": "text", "text": "see"},
        {"type": "image", "source": {"type": "data", "value": "AAAAAA==", "mimeType": "image/png"}},
        {"type": "document", "source": {"type": "url", "value": "https://example.com/a.pdf"}},
    ]
    spans = assemble(
        started(),
        call("c", "t", 10, 20),
        result("c", 30, parts),
        event("ACTIVITY_SNAPSHOT", 40, messageId="a", activityType="plan", content={"steps": [1, 2, 3]}),
        event("ACTIVITY_SNAPSHOT", 50, messageId="a", activityType="plan", content={"n": 1}),
        event("ACTIVITY_DELTA", 55, messageId="a", activityType="plan", patch=[]),
        event("ARTIFACT_START", 60, artifactId="x", artifactType="code"),
        event("ARTIFACT_CONTENT", 70, artifactId="x", delta="é = "),
        event("ARTIFACT_CONTENT", 80, artifactId="x", delta="1"),
        event("ARTIFACT_END", 90, artifactId="x"),
        event("ARTIFACT_CREATED", 95, artifact={"id": "y", "type": "chart", "size": 100}),
        finished(100),
        level="full",
    )
    (run,) = runs(spans)
    types = ["image/png", "document", "plan", "code", "chart"]
    assert under(run, "otel_bridge.artifact.") == {"count": 5, "types": types, "bytes": 117}
    assert [about.get("otel_bridge.artifact.bytes") for _, _, about in run.events] == [4, None, 7, 6, 100]
    assert "AAAAAA" not in one(spans, "execute_tool t")["gen_ai.tool.call.result"]
