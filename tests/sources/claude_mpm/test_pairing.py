"""Starts and ends are paired into spans, which say so where that is a guess."""

from datetime import timedelta

import pytest
from inline_snapshot import snapshot

from tests.sources.claude_mpm.making import SENDERS, CorrelatingBus, EarlyPythonHook, EventBus, PythonHook, ShellHook
from tests.support.event_logs import Feeder, label
from tests.support.spans import assert_sound, by_id, named, one, tree

every_sender = pytest.mark.parametrize("Sender", SENDERS)


def calls(sender):
    spans = sender.assembled().spans
    assert_sound(spans)
    tools = sorted((span for span in spans if span.kind == "tool"), key=lambda span: span.start)
    return [label(span).removeprefix("execute_tool ") for span in tools]


def guess_mark(Sender):
    """Return the mark of a lone call, which is a guess only if the sender has no ids at all."""
    return " [guess]" if Sender is EarlyPythonHook else ""


def drawn(sender):
    spans = sender.assembled().spans
    assert_sound(spans)
    return tree(spans, label)


@every_sender
def test_one_call(Sender):
    sender = Sender().prompt()
    sender.end(sender.start("Bash", command="ls"), after=2.5)
    assert calls(sender.stop()) == [f"Bash ls 2.5s{guess_mark(Sender)}"]
    assert sender.assembled().findings == []


@every_sender
def test_three_in_sequence(Sender):
    sender = Sender().prompt()
    for seconds in (3, 1, 2):
        sender.end(sender.start("Read", file_path=f"{seconds}.txt"), after=seconds)
    assert calls(sender.stop()) == [f"Read {n}.txt {n}s{guess_mark(Sender)}" for n in (3, 1, 2)]


@pytest.mark.parametrize("Sender", [ShellHook, EventBus, CorrelatingBus])
@pytest.mark.parametrize(("order", "seconds"), [("abc", (3, 3, 3)), ("cba", (5, 3, 1)), ("bca", (5, 2, 2))])
def test_parallel_calls_of_one_tool_with_ids(Sender, order, seconds):
    sender = Sender().prompt()
    started = {name: sender.start("Read", file_path=name) for name in "abc"}
    for name in order:
        sender.end(started[name])
    assert calls(sender.stop()) == [f"Read {name} {taken}s" for name, taken in zip("abc", seconds, strict=True)]


@pytest.mark.parametrize("Sender", [PythonHook, EarlyPythonHook])
def test_parallel_calls_of_one_tool_without_ids_are_guessed_in_order(Sender):
    """The first end carries the correlation id of the last start."""
    sender = Sender().prompt()
    for call in [sender.start("Read", file_path=name) for name in "abc"]:
        sender.end(call)
    assert calls(sender.stop()) == ["Read a 3s [guess]", "Read b 3s [guess]", "Read c 3s [guess]"]


def test_the_one_slot_is_not_trusted_when_parallel_starts_are_posted_out_of_order():
    sender = PythonHook().prompt()
    sender.start("Read", file_path="a")
    sender.now -= timedelta(seconds=0.99)
    sender.start("Read", file_path="b")
    sender.swap_last_two()
    sender.end("Read")
    sender.end("Read")
    assert calls(sender.stop()) == ["Read a 1.01s [guess]", "Read b 2s [guess]"]


def test_a_correlation_id_never_pairs_different_tools():
    sender = PythonHook().prompt()
    for call in [sender.start("Read"), sender.start("Grep")]:
        sender.end(call, after=2)
    assert calls(sender.stop()) == ["Read 3s [guess]", "Grep 4s [guess]"]


def test_a_stated_duration_picks_among_parallel_calls():
    sender = EarlyPythonHook().prompt()
    for name in "ab":
        sender.start("Read", file_path=name)
    sender.end("Read", duration_ms=990)
    sender.end("Read", duration_ms=2990)
    assert calls(sender.stop()) == ["Read a 3s [guess]", "Read b 1s [guess]"]


@pytest.mark.parametrize("Sender", [PythonHook, EarlyPythonHook])
def test_a_failure_that_posts_nothing_does_not_take_the_end_of_its_retry(Sender):
    sender = Sender().prompt()
    sender.start("Bash", command="false")
    sender.call("Bash", command="true").call("Bash", command="ls").stop()
    assert calls(sender) == ["Bash false ? [unfinished]", "Bash true 1s [guess]", "Bash ls 1s [guess]"]
    assert sender.assembled().findings == [(2, "start-without-end")]


@every_sender
def test_sessions_do_not_share_calls(Sender):
    first = Sender("first").prompt()
    second = Sender("second").prompt()
    first.end(first.start("Bash", command="slow"), after=9)
    second.end(second.start("Bash", command="quick"), after=2)
    first.records[2:2] = second.stop().records
    assert sorted(call.removesuffix(" [guess]") for call in calls(first.stop())) == ["Bash quick 2s", "Bash slow 9s"]


@every_sender
def test_an_end_without_a_start_is_a_span(Sender):
    sender = Sender().prompt()
    for details in ({}, {"duration_ms": 400}):
        call = sender.start("Bash")
        sender.records.pop()
        sender.end(call, **details)
    assert calls(sender.stop()) == ["Bash ?", "Bash ~0.4s"]
    assert sender.assembled().findings == [(2, "end-without-start"), (3, "end-without-start")]


@every_sender
@pytest.mark.parametrize("closer", ["stop", "prompt"])
def test_open_calls_are_closed_by_stop_or_the_next_prompt(Sender, closer):
    sender = Sender().prompt()
    call = sender.start("Bash")
    getattr(sender, closer)()
    sender.end(call)
    assert calls(sender) == ["Bash ? [unfinished]", "Bash ?"]


@pytest.mark.parametrize("Sender", [ShellHook, EventBus])
def test_an_end_that_is_posted_before_its_start(Sender):
    sender = Sender().prompt()
    sender.end(sender.start("Bash"), after=0.2)
    sender.swap_last_two()
    assert calls(sender.stop()) == ["Bash 0.2s"]
    assert sender.assembled().findings == [(2, "out-of-order")]


def test_an_end_stamped_before_its_start_has_no_duration():
    sender = EventBus().prompt()
    sender.end(sender.start("Bash"), after=-0.5)
    assert calls(sender.stop()) == ["Bash ?"]
    assert sender.assembled().findings == [(3, "out-of-order")]


@pytest.mark.parametrize(
    ("details", "outcome", "error_type"),
    [
        ({"exit_code": 1, "success": False, "status": "error"}, "error", "tool_error"),
        ({"exit_code": "3", "success": None, "status": None}, "error", "tool_error"),
        ({"exit_code": 2, "success": False, "status": "blocked"}, "denied", "denied"),
        ({"status": "timeout"}, "error", "timeout"),
        ({"is_interrupt": True}, "interrupted", "interrupted"),
        ({}, "ok", None),
    ],
)
def test_outcomes(details, outcome, error_type):
    sender = EventBus().prompt()
    sender.end(sender.start("Bash"), **details)
    span = one(sender.stop().assembled().spans, "execute_tool Bash")
    assert span.outcome == outcome
    assert span.get("error.type") == error_type
    assert span.failed == (outcome != "ok")


def test_the_event_bus_keeps_what_the_hook_states():
    sender = EventBus()
    where = {"git_branch": "fix/tax", "working_directory": "/srv/shop"}
    sender.prompt(**where)
    call = {"tool_name": "Bash", "tool_call_id": "c1"} | where
    sender.post("pre_tool", operation_type="execute", security_risk="high", tool_parameters={"command": "rm x"}, **call)
    sender.end(call, exit_code=1, success=False, status="error", duration_ms=950, output_size=31)
    spans = sender.stop().assembled().spans
    assert one(spans, "execute_tool Bash").attributes == snapshot(
        {
            "otel_bridge.kind": "tool",
            "otel_bridge.outcome": "error",
            "otel_bridge.timing": "measured",
            "gen_ai.operation.name": "execute_tool",
            "error.type": "tool_error",
            "session.id": "session-1",
            "gen_ai.conversation.id": "session-1",
            "vcs.ref.head.name": "fix/tax",
            "gen_ai.tool.type": "function",
            "gen_ai.agent.name": "claude-mpm",
            "gen_ai.tool.name": "Bash",
            "gen_ai.tool.call.id": "c1",
            "process.exit.code": 1,
            "otel_bridge.tool.output_size": 31,
            "otel_bridge.tool.execution_ms": 950.0,
            "process.executable.name": "rm",
            "otel_bridge.tool.operation_type": "execute",
            "otel_bridge.tool.security_risk": "high",
            "otel_bridge.summary": "rm x",
        }
    )
    assert one(spans, "invoke_agent claude-mpm")["vcs.ref.head.name"] == "fix/tax"


@every_sender
def test_a_delegation(Sender):
    sender = Sender().prompt()
    task = sender.start("Task", subagent_type="research")
    sender.agent_stop("research", after=5)
    sender.end(task)
    run = sender.stop().assembled()
    agent = one(run.spans, "invoke_agent research")
    assert by_id(run.spans)[agent.parent].name == "execute_tool Task"
    assert agent.ms == 5000
    assert agent["otel_bridge.agent.id"] == "a1"
    assert agent["otel_bridge.match"] == "guess"
    assert run.findings == []


def test_the_work_of_the_only_subagent_is_guessed_to_be_its_own():
    sender = PythonHook().prompt()
    task = sender.start("Task", subagent_type="research")
    sender.call("Read").agent_stop("research")
    sender.end(task)
    assert drawn(sender.call("Edit").stop()) == snapshot("""\
invoke_agent claude-mpm Do it. 8s
  execute_tool Task 4s [guess]
    invoke_agent research 3s [guess]
      execute_tool Read 1s [guess]
  execute_tool Edit 1s
""")


def test_parallel_delegations_are_told_apart_by_type():
    sender = PythonHook().prompt()
    for agent_type in ("research", "qa"):
        sender.start("Task", subagent_type=agent_type, description=agent_type)
    sender.call("Read")
    for agent_type in ("qa", "research"):
        sender.agent_stop(agent_type, agent_id=f"id-{agent_type}")
        sender.end("Task")
    assert drawn(sender.stop()) == snapshot("""\
invoke_agent claude-mpm Do it. 9.01s
  execute_tool Task research 7.01s [guess]
    invoke_agent research 6s [guess]
  execute_tool Task qa 4s [guess]
    invoke_agent qa 3s [guess]
  execute_tool Read 1s
""")


def test_real_agent_ids_place_the_work_of_parallel_subagents():
    sender = ShellHook().prompt()
    tasks = [sender.start("Task", subagent_type=agent_type) for agent_type in ("research", "qa")]
    sender.post("SubagentStart", agent_type="qa", agent_id="a2")
    sender.post("SubagentStart", agent_type="research", agent_id="a1")
    sender.call("Read", agent_id="a1").call("Bash", agent_id="a2").call("Edit")
    for task, agent in zip(tasks, (("research", "a1"), ("qa", "a2")), strict=True):
        sender.agent_stop(*agent)
        sender.end(task)
    assert drawn(sender.stop()) == snapshot("""\
invoke_agent claude-mpm Do it. 15s
  execute_tool Task 11s
    invoke_agent research 7s
      execute_tool Read 1s
  execute_tool Task 12s
    invoke_agent qa 10s
      execute_tool Bash 1s
  execute_tool Edit 1s
""")


def test_a_subagent_that_could_belong_to_either_call_is_a_guess():
    sender = ShellHook().prompt()
    tasks = [sender.start("Task", subagent_type="qa") for _ in range(2)]
    for agent_id in ("a1", "a2"):
        sender.post("SubagentStart", agent_type="qa", agent_id=agent_id)
    for task, agent_id in zip(tasks, ("a1", "a2"), strict=True):
        sender.agent_stop("qa", agent_id)
        sender.end(task)
    agents = [span for span in sender.stop().assembled().spans if span.kind == "agent"]
    assert [agent.get("otel_bridge.match") for agent in agents] == ["guess", "guess"]


def test_the_made_up_start_and_the_real_one_are_one_subagent():
    sender = PythonHook().prompt()
    task = sender.start("Task", subagent_type="Research Agent")
    sender.post("subagent_start", agent_type="research", agent_id="a1")
    sender.agent_stop("research")
    sender.end(task)
    assert drawn(sender.stop()) == snapshot("""\
invoke_agent claude-mpm Do it. 5s
  execute_tool Task 3s
    invoke_agent Research Agent 2s [guess]
""")


def test_a_background_subagent_joins_the_round_that_started_it():
    sender = PythonHook().prompt("First")
    task = sender.start("Task", subagent_type="qa")
    sender.post("subagent_start", agent_type="qa", agent_id="a1")
    sender.end(task)
    sender.call("Edit").stop().call("Read").prompt("Second").call("Bash").stop().agent_stop("qa")
    assert drawn(sender) == snapshot("""\
invoke_agent claude-mpm First 6s
  execute_tool Task 2s
    invoke_agent qa 12s [guess]
      execute_tool Read 1s [guess]
  execute_tool Edit 1s
invoke_agent claude-mpm Second 3s
  execute_tool Bash 1s
""")
    run = sender.assembled()
    assert one(run.spans, "invoke_agent qa")["otel_bridge.background"] is True
    assert run.findings == []


def test_a_background_subagent_is_waited_for_a_day_at_most():
    sender = ShellHook().prompt()
    sender.call("Task", subagent_type="qa").post("SubagentStart", agent_type="qa", agent_id="a1")
    sender.stop().prompt(after=23 * 3600).stop()
    run = Feeder("claude-mpm").feed(sender.records)
    assert run.assembler.advance(0)[0].startswith("background work of session session-1")
    run.feed(sender.prompt(after=2 * 3600).stop().records[-2:])
    assert one(run.spans, "invoke_agent qa").outcome == "unfinished"
    assert run.assembler.advance(0) == []


def test_a_subagent_whose_stop_was_lost_does_not_take_that_of_the_next_round():
    sender = PythonHook().prompt().call("Task", subagent_type="qa").stop().prompt()
    task = sender.start("Task", subagent_type="qa")
    sender.agent_stop("qa")
    sender.end(task)
    agents = named(sender.stop().assembled().spans, "invoke_agent qa")
    assert [label(agent) for agent in agents] == ["invoke_agent qa ? [unfinished]", "invoke_agent qa 1s [guess]"]


def test_unpaired_starts_and_stops_of_subagents_are_spans():
    sender = EventBus().prompt()
    sender.post("subagent_start", agent_type="qa", agent_id="a1")
    sender.agent_stop("ops", "a2", reason="error")
    assert drawn(sender.stop()) == snapshot("""\
invoke_agent claude-mpm Do it. 3s
  invoke_agent qa ? [unfinished]
  invoke_agent ops ? [error]
""")
    assert sender.assembled().findings == [(2, "start-without-end"), (3, "end-without-start")]
