"""Tool calls, messages, steps and subagents, as servers stream them."""

import json

import pytest

from tests.sources.ag_ui.making import (
    CAPTURED,
    asks_for,
    assemble,
    call,
    event,
    finished,
    request,
    result,
    runs,
    started,
    text,
    timed,
    tool_message,
    user,
)
from tests.support.event_logs import read_lines
from tests.support.spans import named, one, tree


def below(*records, **options):
    """The tree of one run that lasts a second, without its first line."""
    lines = tree(assemble(started(), *records, finished(1000), **options), timed).splitlines()
    return [line[2:] for line in lines[1:]]


def snapshot(ms, *messages):
    return event("MESSAGES_SNAPSHOT", ms, messages=list(messages))


def step(name, began, ended, *inside, **fields):
    edges = (
        event(f"STEP_{edge}", ms, stepName=name, **fields) for edge, ms in (("STARTED", began), ("FINISHED", ended))
    )
    return [next(edges), *inside, next(edges)]


def raw(name, ms, run_id, *parents, label="", tags=(), metadata=None, **data):
    inner = {"event": name, "run_id": run_id, "name": label, "parent_ids": list(parents), "tags": list(tags)}
    return event("RAW", ms, event=inner | {"data": data, "metadata": metadata or {}})


def node(phase, ms, name, number=1):
    metadata = {"langgraph_step": number}
    return raw(f"on_chain_{phase}", ms, f"{name}{number}", "g", label=name, tags=["graph:step:1"], metadata=metadata)


def test_parallel_calls_start_when_the_last_is_written():
    assert below(
        call("a", "slow", 10, 50), call("b", "fast", 60, 100), result("b", 150), result("a", 700),
        call("c", "next", 710, 720), result("c", 800),
    ) == ["execute_tool fast ~50", "execute_tool slow ~600", "execute_tool next ~80"]  # fmt: skip


def test_an_end_that_is_held_back_until_the_result_is_not_the_start():
    start, arguments, end = call("a", "agno", 10, 10)
    spans = assemble(started(), start, arguments, end | event("TOOL_CALL_END", 400), result("a", 401), finished(500))
    assert timed(one(spans, "execute_tool agno")) == "execute_tool agno ~391"
    assert one(spans, "execute_tool agno")["otel_bridge.tool.arguments_ms"] == 0


def test_a_call_announced_after_it_ran_has_no_time():
    assert below(call("a", "late", 500, 500), result("a", 500)) == ["execute_tool late ?"]


def test_an_id_that_is_used_again_is_another_call():
    assert below(call("0", "a", 10, 20), result("0", 50), call("0", "b", 60, 70), result("0", 200)) == [
        "execute_tool a ~30",
        "execute_tool b ~130",
    ]


@pytest.mark.parametrize("sign", [{"error": "bad"}, {"isError": True}, {"is_error": True}, {"status": "error"}])
def test_servers_own_signs_of_failure(sign):
    assert below(call("a", "t", 10, 20), result("a", 50, **sign)) == ["execute_tool t ~30 [error, tool_error]"]


def test_a_call_without_a_result_is_the_clients_unless_the_request_denies_it():
    def outcomes(*first):
        return tree(assemble(*first, started(), call("a", "t", 10, 20), finished(30)))

    waiting = "invoke_agent ag-ui [suspended]\n  execute_tool t [suspended]\n"
    assert outcomes() == outcomes(request(user(), tools=[{"name": "t"}])) == waiting
    assert outcomes(request(user())) == "invoke_agent ag-ui\n  execute_tool t [unfinished: no_result]\n"


def test_chunks_end_with_their_last_chunk():
    spans = assemble(
        started(),
        event("REASONING_MESSAGE_CHUNK", 10, messageId="r", delta="Hm"),
        event("REASONING_MESSAGE_CHUNK", 30, delta="m"),
        event("TEXT_MESSAGE_CHUNK", 100, messageId="m", delta="One "),
        event("RAW", 110, event={}),
        event("TEXT_MESSAGE_CHUNK", 120, messageId="s", delta="Sub", subagentRunId="x"),
        event("TEXT_MESSAGE_CHUNK", 150, delta="two"),
        event("TOOL_CALL_CHUNK", 300, toolCallId="c", toolCallName="t", delta='{"a"'),
        event("TOOL_CALL_CHUNK", 340, delta=":1}"),
        result("c", 500),
        finished(900),
        level="summary",
    )
    assert tree(spans, lambda span: f"{timed(span)} {span.get('otel_bridge.summary', '')}".strip()).splitlines() == [
        "invoke_agent ag-ui 900",
        "  reasoning 20 Hmm",
        "  message 50 One two",
        "  invoke_agent ~0",
        "    message 0 Sub",
        '  execute_tool t ~160 {"a":1}',
    ]


def test_the_pause_before_a_message_is_reopened_is_no_stall():
    message = one(
        assemble(started(), text((10, "a"), (20, "b")), text((800, "c"), (810, "d")), finished(900)), "message"
    )
    assert (message.ms, message["otel_bridge.stream.characters"], message["otel_bridge.stream.stalls"]) == (800, 4, 0)


def test_reasoning_of_both_versions_and_reasoning_that_is_kept_back():
    old = ["THINKING_START", *(f"THINKING_TEXT_MESSAGE_{part}" for part in ("START", "CONTENT", "END")), "THINKING_END"]
    assert below(
        [event(name, 10 * index, delta="x") for index, name in enumerate(old, 1)],
        event("REASONING_START", 100, messageId="r"),
        event("REASONING_END", 400, messageId="r"),
        event("REASONING_START", 900, messageId="s"),
    ) == ["reasoning 30", "reasoning 300", "reasoning ~100 [unfinished]"]


def test_work_in_overlapping_steps_is_placed_by_a_guess():
    assert below(step("outer", 10, 500, *text((20, "a")), *step("inner", 100, 300, *text((200, "b"), key="m2")))) == [
        "step outer 490",
        "  message 0",
        "step inner 200",
        "  message 0 [guess]",
    ]


def test_a_subagent_goes_under_its_call_and_fails_alone():
    lane = {"subagentRunId": "s"}
    assert below(
        call("c", "task", 10, 20),
        event("SUBAGENT_STARTED", 30, name="researcher", parentToolCallId="c", **lane),
        event("STEP_STARTED", 40, stepName="read", **lane),
        event("SUBAGENT_STARTED", 50, subagentRunId="t", name="clerk", parentSubagentRunId="s"),
        event("SUBAGENT_FINISHED", 60, subagentRunId="t"),
        event("SUBAGENT_ERROR", 300, message="lost", code="TIMEOUT", **lane),
        result("c", 320),
    ) == [
        "execute_tool task ~300",
        "  invoke_agent researcher 270 [error, TIMEOUT]",
        "    step read 260 [interrupted]",
        "      invoke_agent clerk 10",
    ]


def test_a_call_never_goes_under_the_subagent_that_it_started():
    lane = {"subagentRunId": "s"}
    starts = event("SUBAGENT_STARTED", 30, name="a", parentToolCallId="c", **lane)
    assert below(call("c", "t", 10, 20, **lane), starts, result("c", 50), event("SUBAGENT_FINISHED", 60, **lane)) == [
        "invoke_agent ~10",
        "  execute_tool t ~30",
        "    invoke_agent a 30",
    ]


def test_a_step_that_holds_a_raw_tool_run_stays_when_the_graph_appears():
    assert below(
        call("c", "t", 10, 20), event("STEP_STARTED", 30, stepName="s"), raw("on_tool_start", 40, "x", label="t"),
        raw("on_tool_end", 50, "x", output={"tool_call_id": "c"}), node("start", 60, "n"), node("end", 70, "n"),
    ) == ["step s 30", "  execute_tool t 10", "step n 10"]  # fmt: skip


def test_snapshots_give_what_was_not_streamed_and_never_the_history():
    history = [user("u0"), asks_for("old", "earlier"), tool_message("old"), user("u1")]
    new = [
        asks_for("c", "hidden", "a2"),
        tool_message("c", error="bad"),
        {"id": "a3", "role": "assistant", "content": "Hi"},
    ]
    expected = "invoke_agent ag-ui 30\n  execute_tool hidden ? [error, tool_error]\n  message ?\n"
    for first in ([request(*history)], [request(history[-1])], []):
        spans = assemble(first, started(), snapshot(10, *history, *new), snapshot(20, *history, *new), finished(30))
        assert tree(spans, timed) == (expected if first else "invoke_agent ag-ui 30\n")  # it may all be history
        spans = assemble(first, started(), snapshot(5, *history), snapshot(10, *history, *new), finished(30))
        assert tree(spans, timed) == expected
        assert (runs(spans)[0]["agui.history.messages"], runs(spans)[0]["agui.history.growth"]) == (7, 3)
        assert runs(spans)[0]["otel_bridge.stream.characters"] == 2


def test_a_resumed_run_does_not_repeat_the_work_of_the_run_before():
    done = [user(), asks_for("a", "first"), tool_message("a"), asks_for("b", "second", "a2")]
    resume = {"forwardedProps": {"command": {"resume": "go"}}}
    for sent in (done, []):
        spans = assemble(
            request(user()), started(), snapshot(10, *done), event("CUSTOM", 20, name="on_interrupt"), finished(30),
            request(*sent, run="r2", **resume), started(100, "r2"),
            snapshot(150, *done, tool_message("b")), finished(160),
        )  # fmt: skip
        assert tree(spans).splitlines() == [
            "invoke_agent ag-ui [suspended]",
            "  execute_tool first",
            "  execute_tool second [suspended]",
            "invoke_agent ag-ui",
            "  wait input",
            "  execute_tool second",
        ]


def test_the_last_snapshot_of_a_very_long_run_repeats_nothing():
    work = []
    messages = [user()]
    for n in range(2500):
        work += [*call(f"c{n}", "t", 1, 1), result(f"c{n}", 1), *text((1, "a"), key=f"m{n}")]
        messages += [asks_for(f"c{n}", "t", f"a{n}"), tool_message(f"c{n}"), user(f"m{n}", "a") | {"role": "assistant"}]
    assert len(assemble(started(), event("CUSTOM", 0), work, snapshot(5, *messages), finished(9))) == 5001


def test_a_client_that_only_reconnects_gets_no_spans_of_the_history():
    history = snapshot(10, user(), asks_for("a", "first"), tool_message("a"))
    assert tree(assemble(request(), started(), history, finished(20))) == "invoke_agent ag-ui\n"


def test_calls_that_get_new_ids_in_each_snapshot_count_once():
    assert below(
        event("TOOL_CALL_CHUNK", 10, toolCallId="c", toolCallName="t", delta="{}"),
        snapshot(20, user(), asks_for("x1", "t", "m1")),
        snapshot(300, user(), asks_for("x2", "t", "m2"), tool_message("c")),
        snapshot(310, user(), asks_for("x3", "t", "m3"), tool_message("c")),
    ) == ["execute_tool t ~290"]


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


@pytest.mark.parametrize(("prompt", "extra"), [("Another", []), ("Hello", ["execute_tool foreign ? [guess]"])])
def test_a_snapshot_may_hold_the_work_of_another_run_on_the_thread(prompt, extra):
    theirs, ours = ([asks_for(name, name, name), tool_message(name)] for name in ("foreign", "own"))
    spans = assemble(
        request(user()), started(), raw("on_chat_model_start", 10, "m"),
        raw("on_chat_model_end", 20, "m", output={"id": "own"}),
        snapshot(30, user(content=prompt), *theirs, *ours), finished(40),
    )  # fmt: skip
    assert [timed(span) for span in spans if span.kind == "tool"] == [*extra, "execute_tool own ?"]


def test_a_real_failure_before_an_interrupt_stays_a_failure():
    assert below(
        node("start", 10, "flaky"), node("error", 20, "flaky"), node("start", 30, "flaky"), node("end", 40, "flaky"),
        node("start", 50, "ask", 2), node("error", 60, "ask", 2), event("CUSTOM", 70, name="on_interrupt", value="?"),
    ) == ["step flaky 10 [error]", "step flaky 10", "step ask 10 [suspended]"]  # fmt: skip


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
