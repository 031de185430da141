"""Checks when the span of a tool call starts, and how it ends."""

import pytest

from tests.sources.ag_ui.making import (
    assemble,
    below,
    call,
    event,
    finished,
    request,
    result,
    started,
    timed,
    user,
)
from tests.support.spans import one, tree


def test_parallel_calls_start_when_the_last_is_written():
    assert below(
        call("a", "slow", 10, 50),
        call("b", "fast", 60, 100),
        result("b", 150),
        result("a", 700),
        call("c", "next", 710, 720),
        result("c", 800),
    ) == ["execute_tool fast ~50", "execute_tool slow ~600", "execute_tool next ~80"]


def test_an_end_that_is_held_back_until_the_result_is_not_the_start():
    start, arguments, end = call("a", "agno", 10, 10)
    spans = assemble(started(), start, arguments, end | event("TOOL_CALL_END", 400), result("a", 401), finished(500))
    assert timed(one(spans, "execute_tool agno")) == "execute_tool agno ~391"
    assert one(spans, "execute_tool agno")["otel_bridge.tool.arguments_ms"] == 0


@pytest.mark.parametrize("before_arguments", [0, 15, 90])
@pytest.mark.parametrize("before_result", [0, 15])
def test_pauses_between_the_events_of_a_call_do_not_hide_a_delayed_end(before_arguments, before_result):
    start, arguments, _ = call("a", "agno", 100 - before_arguments, 100)
    end = event("TOOL_CALL_END", 400 - before_result, toolCallId="a")
    assert below(start, arguments, end, result("a", 400)) == ["execute_tool agno ~300"]


def test_a_call_announced_after_it_ran_has_no_time():
    assert below(call("a", "late", 500, 500), result("a", 500)) == ["execute_tool late ?"]


def test_an_id_that_is_used_again_is_another_call():
    assert below(call("0", "a", 10, 20), result("0", 50), call("0", "b", 60, 70), result("0", 200)) == [
        "execute_tool a ~30",
        "execute_tool b ~130",
    ]


@pytest.mark.parametrize("sign", [{"error": "bad"}, {"isError": True}, {"is_error": True}, {"status": "error"}])
def test_a_servers_own_sign_of_failure_fails_the_call(sign):
    assert below(call("a", "t", 10, 20), result("a", 50, **sign)) == ["execute_tool t ~30 [error, tool_error]"]


def test_a_call_without_a_result_is_the_clients_unless_the_request_denies_it():
    def outcomes(*first):
        return tree(assemble(*first, started(), call("a", "t", 10, 20), finished(30)))

    waiting = "invoke_agent ag-ui [suspended]\n  execute_tool t [suspended]\n"
    assert outcomes() == outcomes(request(user(), tools=[{"name": "t"}])) == waiting
    assert outcomes(request(user())) == "invoke_agent ag-ui\n  execute_tool t [unfinished: no_result]\n"
