"""Time in which a call waited for a person is a span of its own, and is not the tool's."""

import pytest

from tests.sources.claude_code.timed import TimedWriter, interval
from tests.support.places import RECORDINGS
from tests.support.running import convert
from tests.support.spans import by_id, named, one, tree
from tests.support.stored import stored_bytes
from tests.views.report.making import report

HISTORIES = RECORDINGS / "histories"
REJECTION = "The user doesn't want to proceed with this tool use."
ESCAPE = "[Request interrupted by user for tool use]"


@pytest.fixture
def session(tmp_path):
    return TimedWriter(tmp_path)


def waits(session):
    return [(span.name, *interval(span), span.outcome) for span in session.spans() if span.kind == "wait"]


def test_a_question_is_the_time_of_people():
    spans = convert(HISTORIES / "question-wait")
    wait = one(spans, "wait input")
    assert by_id(spans)[wait.parent].name == "execute_tool AskUserQuestion"
    assert wait["otel_bridge.timing"] == "inferred"
    (rounds,) = report(HISTORIES / "question-wait")["rounds"]
    assert (rounds["people_ms"], rounds["tools_ms"]) == (600_000, 4000)


def test_a_question_that_hooks_saw_has_one_wait(session):
    call = session.at(1).ask("AskUserQuestion")
    session.log(1.1, "PreToolUse", tool_name="AskUserQuestion", tool_use_id=call)
    session.log(1.2, "PermissionRequest", tool_name="AskUserQuestion")
    session.log(40, "PostToolUse", tool_name="AskUserQuestion", tool_use_id=call)
    session.at(40.1).result(call)
    assert waits(session) == [("wait input", 1.2, 40, "ok")]


def test_a_plan_that_is_accepted_with_a_clear_context_has_not_failed():
    spans = convert(HISTORIES / "plan-accepted-with-clear")
    assert {span.outcome for span in spans} == {"ok"}
    wait = one(spans, "wait approval")
    assert (wait.ms, wait["otel_bridge.approval.granted"]) == (60_000, True)


def test_a_plan_that_no_session_takes_over_was_rejected():
    spans = convert(next((HISTORIES / "plan-accepted-with-clear").glob("583*")))
    assert "execute_tool ExitPlanMode [denied: rejected]\n    wait approval [denied]" in tree(spans)


@pytest.mark.parametrize(
    ("seconds", "plan", "slug", "outcome"),
    [
        (61, "A", "other", "ok"),
        (61, "A, edited", "calm", "ok"),
        (61, "B", "other", "denied"),
        (900, "A", "calm", "denied"),
    ],
)
def test_only_a_session_that_begins_at_once_with_the_plan_accepts_it(session, seconds, plan, slug, outcome):
    call = session.at(1).ask("ExitPlanMode", plan="A")
    session.at(60).result(call, REJECTION, failed=True, slug="calm")
    session.at(60).say(ESCAPE)
    TimedWriter(session.path.parent).at(seconds).say("Implement it.", planContent=plan, slug=slug)
    assert one(session.spans(), "execute_tool ExitPlanMode").outcome == outcome


def test_live_tracing_learns_of_an_accepted_plan_from_the_end_of_the_session(worker, sink):
    session = worker.session()
    session.prompt()
    call = session.start_call("ExitPlanMode", plan="A")
    block = {"type": "tool_result", "tool_use_id": call["tool_use_id"], "content": REJECTION, "is_error": True}
    session.row("user", message={"role": "user", "content": [block]})
    session.hook("SessionEnd", reason="clear")
    worker.deliver(5)
    assert one(sink.spans, "execute_tool ExitPlanMode").outcome == "ok"


@pytest.mark.parametrize(
    ("tool", "end", "fields", "expected"),
    [
        ("Edit", 601, {}, [(1, 601)]),
        ("Read", 31, {}, [(1, 31)]),
        ("Edit", 4, {}, []),
        ("Grep", 31, {}, []),
        ("Grep", 301, {}, [(1, 301)]),
        ("Bash", 601, {}, []),
        ("Bash", 40_001, {}, [(1, 39_881)]),
        ("Agent", 601, {"toolUseResult": {"totalDurationMs": 599_000}}, []),
        ("WebFetch", 91, {"toolUseResult": {"durationMs": 2000}}, [(1, 89)]),
        ("WebFetch", 91, {}, []),
        ("WebFetch", 1401, {}, [(1, 1341)]),
        ("WebSearch", 91, {"toolUseResult": {"durationSeconds": 20.5}}, [(1, 70.5)]),
        ("Glob", 91, {"toolUseResult": {"durationMs": 89_900}}, []),
        ("mcp__ci__job", 91, {"toolUseResult": {"durationMs": 5}}, []),
        ("Edit", 601, {"permissionDecision": {"source": "config"}}, []),
        ("Edit", 601, {"permissionDecision": {"source": "user_permanent", "reasonType": "rule"}}, []),
        ("Edit", 3, {"permissionDecision": {"source": "user_temporary"}}, [(1, 3)]),
    ],
)
def test_a_wait_for_permission_is_inferred_from_the_tool_and_its_result(session, tool, end, fields, expected):
    call = session.at(1).ask(tool, command="make")
    session.at(end).result(call, **fields)
    assert waits(session) == [("wait permission", *times, "ok") for times in expected]


def test_nobody_is_asked_while_permissions_are_bypassed(session):
    session.at(1).say("Go on.", permissionMode="bypassPermissions")
    call = session.at(2).ask("Edit")
    session.at(600).result(call)
    assert waits(session) == []


@pytest.mark.parametrize(
    ("arguments", "end", "expected"),
    [
        ({"command": "make"}, 2801, [(1, 2681)]),
        ({"command": "make"}, 421, []),
        ({"command": "mkdir -p build"}, 421, [(1, 421)]),
        ({"command": "mkdir -p build && make"}, 421, []),
        ({"command": "make", "timeout": 30_000}, 91, [(1, 61)]),
        ({"command": "make", "timeout": 30_000}, 33, []),
        ({"command": "make", "timeout": 3_600_000}, 2801, []),
    ],
)
def test_a_command_cannot_have_run_for_longer_than_its_timeout(session, arguments, end, expected):
    call = session.at(1).ask("Bash", **arguments)
    session.at(end).result(call)
    assert waits(session) == [("wait permission", *times, "ok") for times in expected]


def test_a_machine_that_slept_is_the_time_of_neither_a_tool_nor_a_person(session):
    session.at(1).say("Go on.", permissionMode="bypassPermissions")
    call = session.at(2).ask("Bash", command="make")
    session.at(30_002).result(call)
    session.stop()
    assert waits(session) == [("wait idle", 122, 30_002, "ok")]

    tables = report(session.path)
    (tool,) = tables["tools"]
    assert (tool["total_ms"], tool["waiting_ms"]) == (120_000, None)
    assert sum(row["tools_ms"] or 0 for row in tables["rounds"]) == 120_000
    assert all(row["people_ms"] is None for row in tables["rounds"])
    assert "approvals" not in tables


def test_progress_rows_say_when_a_tool_began(session):
    first = session.at(1).ask("Bash")
    session.at(102).progress(first, "bash_progress", elapsedTimeSeconds=2)
    session.at(160).result(first)
    # This version writes progress rows, so a command without any was over at once.
    second = session.at(200).ask("Bash")
    session.at(300).result(second)
    third = session.at(400).ask("mcp__shop__find")
    session.at(450).progress(third, "mcp_progress", status="started")
    session.at(470).result(third)
    assert [wait[1:3] for wait in waits(session)] == [(1, 100), (200, 300), (400, 450)]


@pytest.mark.parametrize(("tool", "runs", "expected"), [("Bash", False, 1), ("Bash", True, 0), ("Agent", False, 0)])
def test_a_rejected_call_waited_unless_it_was_stopped_while_it_ran(session, tool, runs, expected):
    call = session.at(1).ask(tool)
    if runs:
        session.at(3).progress(call, "bash_progress", elapsedTimeSeconds=2)
    session.at(50).result(call, REJECTION, failed=True)
    assert waits(session) == [("wait permission", 1, 50, "denied")] * expected


@pytest.mark.parametrize(("version", "expected"), [("2.1.31", 1), ("2.1.114", 0)])
def test_a_command_without_progress_rows_was_quick_only_in_versions_that_write_them(session, version, expected):
    session.row("progress", version=version, data={"type": "hook_progress", "hookEvent": "SessionStart"})
    call = session.at(2).ask("Bash", command="make")
    session.at(300).result(call, version=version)
    assert len(waits(session)) == expected


def test_the_wait_of_a_subagent_is_not_the_time_of_the_call_that_started_it(session):
    call = session.at(1).ask("Agent", prompt="Edit.")
    inside = {"agentId": "a1", "isSidechain": True}
    edit = {"type": "tool_use", "id": "edit", "name": "Edit", "input": {}}
    session.at(1).say("Edit.", **inside)
    session.at(3).row("assistant", message={"id": "message", "model": "model", "content": [edit]}, **inside)
    session.at(603).result("edit", **inside)
    session.at(606).result(call, toolUseResult={"agentId": "a1"})
    session.stop()
    assert {row["tool"]: row["total_ms"] for row in report(session.path)["tools"]} == {"Agent": 5000, "Edit": 0}


def test_a_dismissed_question_is_no_refusal(session):
    call = session.at(1).ask("AskUserQuestion")
    session.at(9).result(call, REJECTION, failed=True)
    assert waits(session) == [("wait input", 1, 9, "interrupted")]


def test_progress_rows_count_where_they_are_written_after_the_result(session):
    session.row("progress", version="2.1.17", data={"type": "hook_progress", "hookEvent": "SessionStart"})
    call = session.at(2).ask("Bash")
    session.at(30).result(call, version="2.1.17")
    session.at(4).progress(call, "bash_progress", elapsedTimeSeconds=2)
    assert waits(session) == []


def test_calls_that_queued_behind_a_slow_one_waited_for_nobody(session):
    names = ["Bash", "Read", "Read", "Edit"]
    calls = [{"type": "tool_use", "id": f"call{index}", "name": name, "input": {}} for index, name in enumerate(names)]
    session.at(1).respond(*calls, stop="tool_use")
    for call_id in ("call0", "call2", "call1", "call3"):
        session.at(300).result(call_id)
    assert waits(session) == []
    assert [span.ms for span in named(session.spans(), "execute_tool Read")] == [0, 0]


def test_the_rest_of_a_long_response_is_no_wait(session):
    for seconds, call_id in ((1, "first"), (90, "second")):
        block = {"type": "tool_use", "id": call_id, "name": "Write", "input": {}}
        session.at(seconds).row("assistant", message={"id": "message", "model": "model", "content": [block]})
    session.at(90.1).result("first")
    session.at(90.2).result("second")
    assert waits(session) == []


@pytest.mark.parametrize(("action", "outcome"), [("accept", "ok"), ("decline", "denied"), ("cancel", "interrupted")])
def test_an_elicitation_is_a_wait_within_the_call_to_its_server(session, action, outcome):
    call = session.at(1).ask("mcp__my_shop__order")
    for delay in (0, 0.02):  # Two hooks are installed for each event.
        session.log(2 + delay, "Elicitation", mcp_server_name="my.shop")
    session.log(3, "Elicitation", mcp_server_name="another")
    for delay in (0, 0.02):
        session.log(30 + delay, "ElicitationResult", mcp_server_name="my.shop", action=action)
    session.at(35).result(call)
    assert waits(session) == [("wait input", 2, 30, outcome)]


def test_live_tracing_keeps_an_elicitation_and_none_of_its_text(worker, sink):
    session = worker.session()
    session.prompt()
    call = session.start_call("mcp__shop__order")
    session.hook("Elicitation", mcp_server_name="shop", message="Which card?")
    session.hook("ElicitationResult", mcp_server_name="shop", action="accept", content={"card": "the-blue-one"})
    worker.step()
    assert b"the-blue-one" not in stored_bytes(worker.state)
    session.end_call(call)
    session.stop()
    worker.deliver()
    assert one(sink.spans, "wait input")["otel_bridge.timing"] == "measured"
