"""These tests read what five builds of the real claude-mpm sent for the one session in hook-inputs.jsonl."""

import json

import pytest
from inline_snapshot import snapshot

from otel_bridge.model.times import parse_time
from tests.sources.claude_mpm.making import FOLDER
from tests.support.event_logs import label
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, by_id, named, one, tree

FILES = sorted(path.name for path in FOLDER.glob("v*.jsonl"))


def stamps(name, *subtypes):
    """Return the times of some events in a recording. The shell hook's finer time is in its correlation id."""
    records = map(json.loads, (FOLDER / name).read_text().splitlines())
    events = [record[1] if isinstance(record, list) else record["data"] for record in records]
    return [
        parse_time(event["data"].get("timestamp") or event["correlation_id"].rpartition("_")[2])
        for event in events
        if event["subtype"] in subtypes
    ]


def test_all_seven_are_here():
    assert len(FILES) == 7


@pytest.mark.parametrize("name", FILES)
def test_five_calls_each_with_its_own_end(name):
    spans = convert(FOLDER / name, "--content", "summary")
    assert_sound(spans)
    calls = sorted((span for span in spans if span.kind == "tool"), key=lambda span: span.start)
    is_shell = "shell" in name  # the Python hook posts nothing for a call that fails
    assert [(call["gen_ai.tool.name"], call["otel_bridge.summary"], call.outcome) for call in calls] == [
        ("Bash", "echo hi", "ok"),
        ("Read", "/project/a.txt", "ok"),
        ("Read", "/project/b.txt", "ok"),
        ("Bash", "false", "error" if is_shell else "unfinished"),
        ("Task", "look", "ok"),
    ]
    assert [call.start for call in calls] == stamps(name, "pre_tool")
    ended = [call for call in calls if call.outcome != "unfinished"]
    assert [call.end for call in ended] == stamps(name, "post_tool", "PostToolUseFailure")
    assert {by_id(spans)[call.parent].kind for call in calls} == {"round"}
    assert one(spans, "invoke_agent research").parent == calls[-1].id
    guessed = [call["gen_ai.tool.name"] for call in calls if call.get("otel_bridge.match")]
    if is_shell:
        assert guessed == []
    elif "-no-" in name:  # This build has no correlation ids.
        assert guessed == ["Bash", "Read", "Read", "Task"]
    else:
        assert guessed == ["Read", "Read"]


def test_whole_trace_of_the_python_hook():
    assert tree(convert(FOLDER / "v5.9.10-pypi.posts.jsonl", "--content", "summary"), label) == snapshot("""\
warmup 0.007s
  hook SessionStart 0.007s
invoke_agent claude-mpm List the parcels and summarise them 49.9s
  hook UserPromptSubmit 0.046s
  hook PreToolUse 0.013s
  execute_tool Bash echo hi 3.03s
  hook PostToolUse 0.017s
  hook PreToolUse 0.019s
  execute_tool Read /project/a.txt 10.7s [guess]
  hook PreToolUse 0.007s
  execute_tool Read /project/b.txt 9.51s [guess]
  hook PostToolUse 0.023s
  hook PostToolUse 0.006s
  hook PreToolUse 0.034s
  execute_tool Bash false ? [unfinished]
  hook PreToolUse 0.095s
  execute_tool Task look 10.5s
    invoke_agent research look 7.09s [guess]
  hook SubagentStop 0.011s
  hook PostToolUse 0.017s
  hook Notification 0.005s
  hook Stop 0.01s
""")


def test_whole_trace_of_the_shell_hook():
    assert tree(convert(FOLDER / "v6.5.83-fast-shell.posts.jsonl", "--content", "summary"), label) == snapshot("""\
invoke_agent claude-mpm List the parcels and summarise them 1.95s
  execute_tool Bash echo hi 0.147s
  execute_tool Read /project/a.txt 0.288s
  execute_tool Read /project/b.txt 0.295s
  execute_tool Bash false 0.152s [tool_error]
  execute_tool Task look 0.312s
    invoke_agent research ~0.145s [guess]
""")


def test_attributes_at_the_default_level():
    spans = convert(FOLDER / "v5.9.10-pypi.posts.jsonl")
    assert one(spans, "invoke_agent claude-mpm").attributes == snapshot(
        {
            "otel_bridge.kind": "round",
            "otel_bridge.outcome": "ok",
            "otel_bridge.timing": "measured",
            "gen_ai.operation.name": "invoke_agent",
            "session.id": "11111111-2222-4333-8444-555555555555",
            "gen_ai.conversation.id": "11111111-2222-4333-8444-555555555555",
            "otel_bridge.project": "project",
            "otel_bridge.trigger": "prompt",
            "otel_bridge.turn": 1,
            "gen_ai.agent.name": "claude-mpm",
        }
    )
    assert named(spans, "execute_tool Bash")[0].attributes == snapshot(
        {
            "otel_bridge.kind": "tool",
            "otel_bridge.outcome": "ok",
            "otel_bridge.timing": "measured",
            "gen_ai.operation.name": "execute_tool",
            "session.id": "11111111-2222-4333-8444-555555555555",
            "gen_ai.conversation.id": "11111111-2222-4333-8444-555555555555",
            "gen_ai.tool.name": "Bash",
            "gen_ai.tool.type": "function",
            "gen_ai.agent.name": "claude-mpm",
            "process.exit.code": 0,
            "otel_bridge.tool.output_size": 0,
            "otel_bridge.correlation_id": "ae85d7fa-3061-49ed-bb1d-f61f2c505189",
            "process.executable.name": "echo",
            "otel_bridge.tool.operation_type": "execute",
            "otel_bridge.tool.security_risk": "low",
        }
    )
    failed = named(convert(FOLDER / "v6.5.83-fast-shell.posts.jsonl"), "execute_tool Bash")[1]
    assert failed["process.exit.code"] == 1
    assert failed["gen_ai.tool.call.id"] == "toolu_04"
    assert failed.message == ""


@pytest.mark.parametrize("build", ["v6.5.83-python", "v6.5.83-fast-shell"])
def test_posts_and_socket_messages_give_the_same_spans_once(build):
    posts = FOLDER / f"{build}.posts.jsonl"
    messages = FOLDER / f"{build}.socketio.jsonl"
    spans = convert(posts)
    assert one(spans, "invoke_agent claude-mpm")
    assert convert(messages) == spans
    assert convert(posts, messages) == spans


@pytest.mark.parametrize("name", FILES)
def test_every_subtype_is_known(name):
    result = cli("import", FOLDER / name, "--output", "-")
    assert result.status == 0
    assert "invoke_agent claude-mpm" in result.out
    assert result.out.count('"execute_tool ') == 5
    assert "Skipped" not in result.err
