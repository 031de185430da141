"""Checks what is taken from snapshots of the thread's messages, and what is left as history."""

import pytest

from tests.sources.ag_ui.making import (
    asks_for,
    assemble,
    below,
    call,
    event,
    finished,
    messages_snapshot,
    raw,
    request,
    result,
    runs,
    started,
    text,
    timed,
    tool_message,
    user,
)
from tests.support.spans import tree


def test_snapshots_give_what_was_not_streamed_and_never_the_history():
    history = [user("u0"), asks_for("old", "earlier"), tool_message("old"), user("u1")]
    new = [
        asks_for("c", "hidden", "a2"),
        tool_message("c", error="bad"),
        {"id": "a3", "role": "assistant", "content": "Hi"},
    ]
    expected = "invoke_agent ag-ui 30\n  execute_tool hidden ? [error, tool_error]\n  message ?\n"
    for first in ([request(*history)], [request(history[-1])], []):
        spans = assemble(
            first, started(), messages_snapshot(10, *history, *new), messages_snapshot(20, *history, *new), finished(30)
        )
        assert tree(spans, timed) == (expected if first else "invoke_agent ag-ui 30\n")  # it may all be history
        spans = assemble(
            first, started(), messages_snapshot(5, *history), messages_snapshot(10, *history, *new), finished(30)
        )
        assert tree(spans, timed) == expected
        assert (runs(spans)[0]["agui.history.messages"], runs(spans)[0]["agui.history.growth"]) == (7, 3)
        assert runs(spans)[0]["otel_bridge.stream.characters"] == 2


def test_a_resumed_run_does_not_repeat_the_work_of_the_run_before():
    done = [user(), asks_for("a", "first"), tool_message("a"), asks_for("b", "second", "a2")]
    resume = {"forwardedProps": {"command": {"resume": "go"}}}
    for sent in (done, []):
        spans = assemble(
            request(user()),
            started(),
            messages_snapshot(10, *done),
            event("CUSTOM", 20, name="on_interrupt"),
            finished(30),
            request(*sent, run="r2", **resume),
            started(100, "r2"),
            messages_snapshot(150, *done, tool_message("b")),
            finished(160),
        )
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
        answer = {"id": f"m{n}", "role": "assistant", "content": "a"}
        messages += [asks_for(f"c{n}", "t", f"a{n}"), tool_message(f"c{n}"), answer]
    assert len(assemble(started(), event("CUSTOM", 0), work, messages_snapshot(5, *messages), finished(9))) == 5001


def test_a_client_that_only_reconnects_gets_no_spans_of_the_history():
    history = messages_snapshot(10, user(), asks_for("a", "first"), tool_message("a"))
    assert tree(assemble(request(), started(), history, finished(20))) == "invoke_agent ag-ui\n"


def test_calls_that_get_new_ids_in_each_snapshot_count_once():
    assert below(
        event("TOOL_CALL_CHUNK", 10, toolCallId="c", toolCallName="t", delta="{}"),
        messages_snapshot(20, user(), asks_for("x1", "t", "m1")),
        messages_snapshot(300, user(), asks_for("x2", "t", "m2"), tool_message("c")),
        messages_snapshot(310, user(), asks_for("x3", "t", "m3"), tool_message("c")),
    ) == ["execute_tool t ~290"]


@pytest.mark.parametrize(("prompt", "extra"), [("Another", []), ("Hello", ["execute_tool foreign ? [guess]"])])
def test_a_snapshot_may_hold_the_work_of_another_run_on_the_thread(prompt, extra):
    theirs = [asks_for("foreign", "foreign", message="foreign"), tool_message("foreign")]
    ours = [asks_for("own", "own", message="own"), tool_message("own")]
    spans = assemble(
        request(user()),
        started(),
        raw("on_chat_model_start", 10, "m"),
        raw("on_chat_model_end", 20, "m", output={"id": "own"}),
        messages_snapshot(30, user(content=prompt), *theirs, *ours),
        finished(40),
    )
    assert [timed(span) for span in spans if span.kind == "tool"] == [*extra, "execute_tool own ?"]
