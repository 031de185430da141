"""Recordings are played to the worker, for what the contract test does not cover."""

import json

import pytest
from inline_snapshot import snapshot

from tests.sources.codex.editing import input_tokens, served_tokens
from tests.sources.codex.samples import CODEX, player_of
from tests.support.live import Installed, Stepped
from tests.support.running import cli_process, convert
from tests.support.spans import assert_sound, by_id, named, one, tree


@pytest.fixture
def worker(home, sink):
    with Stepped(Installed(home, "--endpoint", sink.url, agent="codex")) as stepped:
        yield stepped


def play(worker, case, folder, change=lambda payload: payload, *, restarts=False):
    """Play a recording. `change` may return another payload, or None for an event that is not to come."""
    for step in player_of(CODEX / case)(folder):
        if step.payload is not None and (payload := change(step.payload)):
            worker.hook(payload, step.time_ns)
            worker.step()
            if restarts:
                worker.stop()
    worker.step()


def shapes(spans):
    return {span.id: (span.name, span.trace, span.parent, span.outcome) for span in spans}


@pytest.mark.parametrize("case", ["revert", "code_mode", "v0.135.0_subagents_v1"])
def test_spans_are_those_of_an_import_although_the_worker_restarts_at_each_event(worker, sink, tmp_path, case):
    play(worker, case, tmp_path, restarts=True)
    worker.deliver()
    assert shapes(sink.spans) == shapes(convert(tmp_path))


def test_one_late_event_brings_the_whole_session(worker, sink, tmp_path):
    play(worker, "subagent_followup", tmp_path, lambda payload: payload["hook_event_name"] == "SessionEnd" and payload)
    worker.deliver()
    assert shapes(sink.spans) == shapes(convert(tmp_path))


@pytest.mark.parametrize("path", [None, "/out/of/reach/rollout-1.jsonl"])
def test_session_without_a_rollout_comes_from_its_hooks(worker, sink, tmp_path, path):
    play(worker, "subagents_v1", tmp_path, lambda each: each | {"transcript_path": path, "agent_transcript_path": path})
    worker.step(11)
    worker.deliver(11)
    assert_sound(sink.spans)
    assert input_tokens(sink.spans) == served_tokens("subagents_v1")
    assert shapes(sink.spans).keys() < shapes(convert(tmp_path)).keys()  # Hooks are not told of `tool_search`.
    parents = [by_id(sink.spans)[agent.parent].name for agent in named(sink.spans, "invoke_agent default")]
    assert parents == ["execute_tool spawn_agent"] * 2
    commands = named(sink.spans, "execute_tool exec_command")
    assert [(each["process.executable.name"], each["otel_bridge.match"]) for each in commands] == [
        ("sleep", "guess")
    ] * 2


def test_failed_request_ends_a_round_without_a_rollout(worker, sink, tmp_path):
    play(worker, "api_fatal", tmp_path, lambda payload: payload | {"transcript_path": None})
    worker.deliver()
    assert one(sink.spans, "invoke_agent codex")["error.type"] == "api_error"


def test_journal_holds_no_text(worker, tmp_path):
    journals = []
    for step in player_of(CODEX / "code_mode")(tmp_path):
        if step.payload is not None:
            worker.hook(step.payload, step.time_ns)
            worker.step()
            journals += [path.read_text() for path in (worker.state / "sessions").iterdir()]
    stored = "".join(journals)
    assert "PreToolUse" in stored
    assert [text for text in ("several things", "echo", "hello", "Done.") if text in stored] == []


def test_hooks_that_were_wrapped_without_the_agents_name_find_their_parents(worker, sink, tmp_path):
    wrapped = ("SessionStart", "UserPromptSubmit", "PreToolUse", "Stop", "SessionEnd")
    for step in player_of(CODEX / "code_mode")(tmp_path):
        if step.payload is not None:
            name = step.payload["hook_event_name"]
            worker.hook(step.payload, step.time_ns)
            if name in wrapped:
                run = {"name": name, "status": 0, "end_ns": step.time_ns + 1000}
                worker.hook(step.payload, step.time_ns, agent="claude-code", **run)
        worker.step()
    worker.deliver()
    assert {span.resource["service.name"] for span in sink.spans} == {"codex"}
    assert tree([span for span in sink.spans if span.kind != "model"]) == snapshot("""\
invoke_agent codex
  hook SessionStart
  hook UserPromptSubmit
  execute_tool exec
    execute_tool exec_command
      hook PreToolUse
    execute_tool exec_command
      hook PreToolUse
    execute_tool apply_patch
      hook PreToolUse
    execute_tool mcp__demo__lookup
      hook PreToolUse
  execute_tool exec
    execute_tool exec_command [error: tool_error]
      hook PreToolUse
  execute_tool exec [error: tool_error]
  hook Stop
  hook SessionEnd
""")
    assert not any(span.get("otel_bridge.match") for span in sink.spans)


def test_hook_that_is_wrapped_by_hand_gets_its_rounds_trace(worker, sink, tmp_path):
    outputs = []
    for step in player_of(CODEX / "api_retry")(tmp_path):
        if step.payload is not None:
            worker.hook(step.payload, step.time_ns)
            worker.step()
            if step.payload["hook_event_name"] == "Stop":
                data = json.dumps(step.payload).encode()
                outputs.append(cli_process("wrap", "--", "sh", "-c", "echo $TRACEPARENT", stdin=data).out)
    worker.deliver()
    hook = one(sink.spans, "hook echo")
    assert outputs == [f"00-{one(sink.spans, 'invoke_agent codex').trace}-{hook.id}-01\n"]


def test_round_joins_the_callers_trace_if_that_is_wanted(worker, sink, tmp_path):
    worker.installed.configure("inherit_traceparent = true")
    for step in player_of(CODEX / "subagents_v1")(tmp_path):
        if step.payload is not None:
            worker.hook(step.payload, step.time_ns, traceparent=f"00-{'a' * 32}-{'b' * 16}-01")
    worker.deliver()
    assert {span.trace for span in sink.spans} == {"a" * 32}
    assert one(sink.spans, "invoke_agent codex").parent == "b" * 16
