"""Checks steps and subagents, and which of them a span goes under."""

from tests.sources.ag_ui.making import (
    below,
    call,
    event,
    result,
    step,
    text,
)


def test_work_in_overlapping_steps_is_placed_by_a_guess():
    assert below(step("outer", 10, 500, *text((20, "a")), *step("inner", 100, 300, *text((200, "b"), key="m2")))) == [
        "step outer 490",
        "  message 0",
        "step inner 200",
        "  message 0 [guess]",
    ]


def test_a_subagent_goes_under_its_call_and_fails_alone():
    in_subagent = {"subagentRunId": "s"}
    assert below(
        call("c", "task", 10, 20),
        event("SUBAGENT_STARTED", 30, name="researcher", parentToolCallId="c", **in_subagent),
        event("STEP_STARTED", 40, stepName="read", **in_subagent),
        event("SUBAGENT_STARTED", 50, subagentRunId="t", name="clerk", parentSubagentRunId="s"),
        event("SUBAGENT_FINISHED", 60, subagentRunId="t"),
        event("SUBAGENT_ERROR", 300, message="lost", code="TIMEOUT", **in_subagent),
        result("c", 320),
    ) == [
        "execute_tool task ~300",
        "  invoke_agent researcher 270 [error, TIMEOUT]",
        "    step read 260 [interrupted]",
        "      invoke_agent clerk 10",
    ]


def test_a_call_never_goes_under_the_subagent_that_it_started():
    in_subagent = {"subagentRunId": "s"}
    starts = event("SUBAGENT_STARTED", 30, name="a", parentToolCallId="c", **in_subagent)
    assert below(
        call("c", "t", 10, 20, **in_subagent), starts, result("c", 50), event("SUBAGENT_FINISHED", 60, **in_subagent)
    ) == [
        "invoke_agent ~10",
        "  execute_tool t ~30",
        "    invoke_agent a 30",
    ]
