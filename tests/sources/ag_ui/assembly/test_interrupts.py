"""Checks the questions that a run puts to a person, and the waits for their answers."""

import pytest

from tests.sources.ag_ui.making import (
    asks_for,
    assemble,
    call,
    event,
    finished,
    request,
    run_of,
    runs,
    started,
    timed,
    tool_message,
    user,
)

ASKS = [
    started(),
    *call("c", "delete", 10, 20),
    finished(30, outcome={"type": "interrupt", "interrupts": [{"id": "i", "reason": "tool_call", "toolCallId": "c"}]}),
]


def waits(*records):
    return [span for span in assemble(*records) if span.kind == "wait"]


@pytest.mark.parametrize(
    ("answer", "label", "granted"),
    [
        ({"payload": {"approved": True}}, "wait approval ~970", True),
        ({"payload": "Yes"}, "wait approval ~970", True),
        ({"payload": {"decisions": [{"type": "reject"}]}}, "wait approval ~970 [denied]", False),
        ({"payload": {"decisions": [{"type": "reject"}, {"type": "approve"}]}}, "wait approval ~970", None),
        ({"payload": {"colour": "blue"}}, "wait approval ~970", None),
        ({"payload": "Yes....................but not that file"}, "wait approval ~970", None),
        ({"status": "cancelled"}, "wait approval ~970 [interrupted]", False),
    ],
)
def test_resolved_does_not_mean_granted(answer, label, granted):
    resume = [{"interruptId": "i", "status": "resolved"} | answer]
    (wait,) = waits(ASKS, request(user(), run="r2", resume=resume), started(1000, "r2"), finished(1100))
    assert (timed(wait), wait.get("otel_bridge.approval.granted")) == (label, granted)


def test_a_wait_says_what_is_not_known_of_it():
    second = [started(1000, "r2"), finished(1100)]
    resumes = request(user(), run="r2", resume=[{"interruptId": "i", "payload": True}])
    returns = request(user(), asks_for("c", "pick"), tool_message("c"), run="r2", tools=[{"name": "pick"}])
    assert [timed(wait) for wait in waits(resumes, second)] == ["wait approval ?"]
    assert [timed(wait) for wait in waits(returns, second)] == ["wait input ?"]
    assert [timed(wait) for wait in waits(ASKS, second)] == ["wait approval ~970 [guess]"]
    assert waits(ASKS, request(user("u2"), run="r2"), second) == []
    assert waits(ASKS, started(1000, "r2", "another thread"), finished(1100)) == []


def test_an_interrupt_given_as_event_and_as_outcome_counts_once():
    custom = event("CUSTOM", 10, name="on_interrupt", value="?")
    run = run_of(started(), custom, finished(20, outcome={"type": "interrupt", "interrupts": [{"id": "i"}]}))
    assert (run["otel_bridge.interrupts"], run["agui.run.outcome"], run.failed) == (1, "interrupt", False)


def test_a_hitl_prompt_is_answered_in_its_own_run_or_in_the_next():
    prompt = event("HITL_PROMPT", 10, prompt="Go on?")
    response = event("HITL_RESPONSE", 700, approved=False)
    for records in ([prompt, response], [prompt, finished(20), started(600, "r2"), response]):
        spans = assemble(started(), records, finished(800))
        (wait,) = (span for span in spans if span.kind == "wait")
        assert (timed(wait), wait.parent) == ("wait approval 690 [denied]", runs(spans)[-1].id)
        assert runs(spans)[-1].outcome == "ok"
