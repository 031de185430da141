"""Checks the nodes, model calls and tool runs that LangGraph's RAW events show."""

import json

from tests.sources.ag_ui.making import (
    CAPTURED,
    assemble,
    below,
    call,
    event,
    finished,
    node,
    raw,
    result,
    runs,
    started,
    timed,
)
from tests.support.event_logs import read_lines
from tests.support.spans import named, one


def test_a_step_that_holds_a_raw_tool_run_stays_when_the_graph_appears():
    assert below(
        call("c", "t", 10, 20),
        event("STEP_STARTED", 30, stepName="s"),
        raw("on_tool_start", 40, "x", label="t"),
        raw("on_tool_end", 50, "x", output={"tool_call_id": "c"}),
        node("start", 60, "n"),
        node("end", 70, "n"),
    ) == ["step s 30", "  execute_tool t 10", "step n 10"]


def test_raw_runs_of_one_tool_find_their_calls_though_only_their_ends_name_them():
    spans = assemble(
        started(),
        call("a", "t", 10, 20, '{"n":1}{"n":2}'),
        call("b", "t", 30, 70, ""),
        node("start", 90, "tools"),
        raw("on_tool_start", 100, "x", "g", "tools1", label="t", input={"n": 2}),
        raw("on_tool_start", 110, "y", "g", "tools1", label="t", input={"n": 1}),
        raw("on_tool_end", 200, "x", output={"tool_call_id": "b"}),
        result("b", 200),
        raw("on_tool_end", 600, "y", output={"tool_call_id": "a", "status": "error"}),
        result("a", 600),
        node("end", 610, "tools"),
        finished(700),
        level="full",
    )
    keys = ("gen_ai.tool.call.id", "gen_ai.tool.call.arguments", "otel_bridge.tool.arguments_ms")
    assert [(timed(span), *map(span.get, keys)) for span in named(spans, "execute_tool t")] == [
        ("execute_tool t 100", "b", '{"n":2}', 40),
        ("execute_tool t 490 [error, tool_error]", "a", '{"n":1}', 10),
    ]


def test_a_real_failure_before_an_interrupt_stays_a_failure():
    assert below(
        node("start", 10, "flaky"),
        node("error", 20, "flaky"),
        node("start", 30, "flaky"),
        node("end", 40, "flaky"),
        node("start", 50, "ask", 2),
        node("error", 60, "ask", 2),
        event("CUSTOM", 70, name="on_interrupt", value="?"),
    ) == ["step flaky 10 [error]", "step flaky 10", "step ask 10 [suspended]"]


def test_full_content_has_the_shapes_of_the_conventions():
    case = CAPTURED / "langgraph-tool-error-handled"
    asked = json.loads((case / "run1.request.json").read_text())
    spans = assemble(asked, read_lines(case / "run1.jsonl"), level="full")
    answer = [
        {"role": "assistant", "parts": [{"type": "text", "content": "The database is down."}], "finish_reason": "stop"}
    ]
    last_call = named(spans, "chat scripted")[1]
    (run,) = runs(spans)
    assert json.loads(run["gen_ai.output.messages"]) == json.loads(last_call["gen_ai.output.messages"]) == answer
    prompt = json.loads(last_call["gen_ai.input.messages"])
    assert prompt[:1] == json.loads(run["gen_ai.input.messages"])
    assert prompt[1]["parts"] == [{"type": "tool_call", "id": "call_1", "name": "broken", "arguments": {"key": "a"}}]
    assert [(each["type"], each["id"]) for each in prompt[2]["parts"]] == [("tool_call_response", "call_1")]
    assert "database unavailable" in one(spans, "execute_tool broken").message
