"""Checks recordings of the real Agno against what its scripted model and its tools did."""

import pytest

from tests.sources.ag_ui.making import assemble, event, finished, started, timed, under
from tests.support.places import RECORDINGS
from tests.support.running import convert
from tests.support.spans import assert_sound, one, tree

FOLDER = RECORDINGS / "agno"


def agno(name, ms, **fields):
    return event("RAW", ms, source="agno", event={"event": name, "run_id": "r1", "model": "m", **fields})


def test_a_run_has_its_model_calls_its_failure_and_its_cost():
    spans = convert(FOLDER / "proxied")
    assert_sound(spans)
    assert tree(spans, timed).splitlines() == [
        "invoke_agent agno-proxy 3382",
        "  chat gpt-4o 1212",
        "  execute_tool forecast ~324",
        "  execute_tool forecast 109 [error, tool_error]",
        "  chat gpt-4o 979",
        "    message 818",
    ]
    assert under(one(spans, "invoke_agent agno-proxy"), "otel_bridge.usage.") == {
        "input_tokens": 2200,
        "output_tokens": 80,
        "cache_read_tokens": 1200,
        "cost_usd": pytest.approx((1000 * 2.5 + 1200 * 1.25 + 80 * 10) / 1e6),
    }


def test_anthropics_input_includes_its_cache():
    call = next(span for span in convert(FOLDER / "anthropic") if span.kind == "model")
    assert under(call, "gen_ai.usage.") == {
        "input_tokens": 5500,
        "output_tokens": 50,
        "cache_read.input_tokens": 5000,
        "cache_creation.input_tokens": 400,
    }
    assert call["gen_ai.response.time_to_first_chunk"] >= 0.2


def test_googles_output_includes_its_reasoning():
    completed = agno("ModelRequestCompleted", 9, model_provider="Google", output_tokens=10, reasoning_tokens=90)
    call = one(assemble(started(), completed, finished(10)), "chat m")
    assert (call["gen_ai.usage.output_tokens"], call["otel_bridge.timing"]) == (100, "unknown")


def test_a_team_has_the_calls_of_its_leader_and_of_its_member():
    spans = convert(FOLDER / "team")
    run = one(spans, "invoke_agent ag-ui")
    assert [span["gen_ai.usage.input_tokens"] for span in spans if span.kind == "model"] == [1000] * 4
    assert one(spans, "message").parent == run.id


def test_a_refused_request_fails_its_model_call():
    assert tree(convert(FOLDER / "model-fails")).splitlines() == [
        "invoke_agent ag-ui [error: model_provider_error]",
        "  chat gpt-4o [error: model_provider_error]",
    ]


def test_a_tool_that_waits_for_confirmation_has_not_failed():
    spans = convert(FOLDER / "confirm")
    assert one(spans, "execute_tool wipe").outcome == one(spans, "invoke_agent ag-ui").outcome == "suspended"
