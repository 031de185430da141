"""One worker serves several agents, and never takes the events of one for another's."""

import json
import os
import subprocess
from collections import Counter

import pytest

from otel_bridge.worker.status import WorkerStatus
from tests.support.live import Installed, hook_environment
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, one
from tests.worker.other_agents import register_other_agents


@pytest.fixture
def hooked(home, installed, monkeypatch):
    register_other_agents(monkeypatch)
    return Installed(home, agent="hooked")


def turn(event, session_id="s1", turn_id="t1"):
    return {"session_id": session_id, "hook_event_name": event, "turn_id": turn_id}


def services(spans):
    return Counter(span.resource["service.name"] for span in spans)


def test_two_agents_with_the_same_session_id_stay_apart_through_a_restart(hooked, worker, sink):
    claude = worker.session()
    claude.prompt()
    hooked.fire(turn("Begin", claude.session) | {"prompt": "private words"})
    worker.step()
    worker.stop()
    journals = {path.name: path.read_text() for path in (worker.state / "sessions").iterdir()}
    assert journals.keys() == {f"{claude.session}.open", f"hooked.{claude.session}.open"}
    assert "private" not in str(journals)

    claude.stop()
    hooked.fire(turn("End", claude.session))
    worker.deliver()
    assert services(sink.spans) == {"claude-code": 2, "hooked": 1}
    assert_sound(sink.spans)
    assert "End from hooked" in cli("status").out


def test_hook_line_names_the_process_that_ran_it(hooked, worker):
    hooked.fire(turn("Begin"), CLAUDE_PID="1")  # as in an agent that Claude Code has started
    (event,) = hooked.spooled()
    assert (event["agent"], event["pid"]) == ("hooked", os.getpid())


def test_open_work_ends_with_the_agents_process(hooked, worker, sink):
    with subprocess.Popen(["sleep", "300"]) as process:
        worker.hook(turn("Begin"), agent="hooked", pid=process.pid)
        worker.deliver(60)
        process.kill()
    assert sink.spans == []
    worker.deliver(3)
    assert one(sink.spans, "invoke_agent hooked").ms == 60_000


def test_plugin_spools_through_the_same_hook(home, hooked, worker, sink):
    command = json.loads(Installed(home, agent="plugged").settings.read_text())
    for event in ("Begin", "End"):
        payload = {"sessionID": "ses_1/a.b", "hook_event_name": event, "turn_id": "t1"}
        subprocess.run(command, input=json.dumps(payload).encode(), env=hook_environment(), check=True)
        worker.deliver()
        worker.stop()
    assert one(sink.spans, "invoke_agent plugged")["session.id"] == "ses_1/a.b"


def test_wrapped_hook_of_another_agent_finds_its_trace_and_is_redacted(home, hooked, worker, sink):
    theirs = {
        "type": "command",
        "command": """echo '{"decision": "deny", "reason": "private"}'; echo $TRACEPARENT >&2""",
    }
    hooked.settings.write_text(json.dumps({"hooks": {"Check": [{"hooks": [theirs]}]}}))
    Installed(home, "--wrap-existing", agent="hooked")
    hooked.fire(turn("Begin"))
    worker.step()
    traceparent = hooked.fire(turn("Check"), hooked.command("Check")).stderr.decode()
    (event,) = hooked.spooled()
    assert (event["agent"], event["pid"], event["hook"]["reason"]) == ("hooked", os.getpid(), "private")
    worker.step()
    journal = (worker.state / "sessions" / "hooked.s1.open").read_text()
    assert '"verdict":"deny"' in journal
    assert "private" not in journal
    hooked.fire(turn("End"))
    worker.deliver()
    assert traceparent.startswith(f"00-{one(sink.spans, 'invoke_agent hooked').trace}-")


@pytest.mark.parametrize(
    ("agent", "fields", "reason"),
    [
        ("from-the-future", {}, "from from-the-future, which this version of otel-bridge cannot trace"),
        ("../\x1b[2J", {}, "from an unknown agent, which"),
        ("claude-code", {"cursor_version": "2.1"}, "from Cursor, through a hook that is meant for Claude Code"),
        ("claude-code", {"turn_id": "t", "model": "gpt-5-codex"}, "from Codex,"),
        ("claude-code", {"transcript_path": "/home/dev/.codex/sessions/rollout-1.jsonl"}, "from Codex,"),
        ("claude-code", {"transcript_path": "C:\\dev\\.gemini\\tmp\\a\\chats\\session-1.jsonl"}, "from Gemini CLI,"),
        ("claude-code", {"hook_event_name": "BeforeTool"}, "from Gemini CLI,"),
        ("claude-code", {"transcript_path": "/home/dev/.qwen/projects/a/chats/1.jsonl"}, "from Qwen Code,"),
        ("claude-code", {"transcript_path": "/home/dev/.factory/sessions/a/1.jsonl"}, "from Factory Droid,"),
        ("claude-code", {"timestamp": "2026-03-14T15:09:26Z"}, "from another agent,"),
    ],
)
def test_events_of_an_unsupported_agent_are_counted_and_make_no_span(worker, sink, agent, fields, reason):
    for event in ("UserPromptSubmit", "Stop"):
        worker.hook({"session_id": "s1", "hook_event_name": event} | fields, agent=agent)
    worker.session().round()
    worker.step(10)
    worker.deliver(10)
    assert len(sink.spans) == 4
    assert f"2 events ignored: {reason}" in cli("status").out


def test_foreign_payload_is_counted_whichever_agent_the_line_names(hooked, worker, sink):
    for event in ("Begin", "End"):
        hooked.fire(turn(event) | {"cursor_version": "2.1"})
    worker.deliver()
    assert sink.spans == []
    assert "2 events ignored: from Cursor, through a hook that is meant for Hooked" in cli("status").out


def test_hook_log_that_two_agents_share_gives_only_the_rounds_of_one(tmp_path):
    own = [{"session_id": "own", "hook_event_name": event} for event in ("UserPromptSubmit", "Stop")]
    foreign = [payload | {"session_id": "foreign", "cursor_version": "2.1"} for payload in own]
    log = tmp_path / "hooks.jsonl"
    log.write_text("".join(f"{json.dumps(payload)}\n" for payload in foreign + own))
    assert {span["session.id"] for span in convert(log)} == {"own"}
    assert "hook event of Cursor" in cli("import", log, "--output", "-").err


def test_journal_of_an_unsupported_agent_is_kept(worker, sink):
    journal = worker.state / "sessions" / "from-the-future.s1.open"
    journal.parent.mkdir()
    journal.write_text(json.dumps({"received_ns": 1, "payload": turn("UserPromptSubmit")}))
    worker.session().round()
    worker.deliver(10)
    assert services(sink.spans) == {"claude-code": 4}
    assert journal.exists()
    assert WorkerStatus.read(worker.state).open_sessions == 0
