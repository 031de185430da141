"""The worker follows Gemini CLI's sessions. The contract test has the usual course of one; these are the rest."""

import json

import pytest

from otel_bridge.model.times import MILLISECOND, SECOND
from tests.contract.samples import append
from tests.sources.gemini_cli.making import MODEL, SESSION, START_NS, call, prompt, response, stamp, write
from tests.sources.gemini_cli.samples import play
from tests.support.live import Installed, Stepped
from tests.support.running import cli
from tests.support.spans import assert_sound, named, one, tree
from tests.support.stored import stored_bytes

ROUND = "invoke_agent gemini-cli"


class Session:
    """Writes a session into the scratch home, and lets the worker take in each step."""

    def __init__(self, home, worker):
        self.worker = worker
        self.path = write(home / ".gemini", [])
        self._directory = str(home / "project")

    def add(self, *records):
        append(self.path, "".join(f"{json.dumps(record)}\n" for record in records).encode())
        self.worker.step()

    def hook(self, name, seconds, *, exit_status=None, spool=None, **fields):
        """Fire our hook, or with `exit_status` a wrapped one that takes 50 ms."""
        common = {"session_id": SESSION, "transcript_path": str(self.path), "cwd": self._directory}
        time_ns = START_NS + int(seconds * SECOND)
        if exit_status is not None:
            spool = {"command": "guard.sh", "status": exit_status, "end_ns": time_ns + 50 * MILLISECOND}
        payload = common | {"hook_event_name": name, "timestamp": stamp(seconds)} | fields
        self.worker.hook(payload, time_ns, **(spool or {}))
        self.worker.step()


@pytest.fixture
def worker(home, sink):
    with Stepped(Installed(home, "--endpoint", sink.url, agent="gemini-cli")) as stepped:
        yield stepped


@pytest.fixture
def session(home, worker):
    return Session(home, worker)


def test_a_round_goes_out_at_its_last_hook_and_a_subagents_work_before_its_end(tmp_path, worker, sink):
    for step in play("subagent", tmp_path):
        if step.payload is not None:
            worker.hook(step.payload, step.time_ns)
        worker.deliver()
        event = step.payload or {}
        if event.get("tool_name") == "complete_task":
            assert named(sink.spans, "execute_tool read_file")
        if event.get("hook_event_name") == "AfterAgent":
            break
    assert_sound(sink.spans)
    assert len(sink.spans) == 11


def test_an_import_adds_no_wait_that_the_hooks_have_ruled_out(session, worker, sink):
    session.hook("BeforeAgent", 0)
    session.add(prompt(0.1))
    session.hook("BeforeTool", 1.1, tool_name="replace", tool_input={})
    session.hook("AfterTool", 29, tool_name="replace", tool_input={})
    session.add(response(1, "", [call("replace", 30)]), response(31))
    session.hook("AfterAgent", 31)
    worker.deliver()
    assert "wait permission" in cli("show", session.path).out
    assert cli("import").status == 0
    assert tree(sink.spans) == f"{ROUND}\n  chat {MODEL}\n  execute_tool replace\n  chat {MODEL}\n"


def test_a_call_that_an_old_version_has_not_written_keeps_its_round_open(session, worker, sink):
    session.hook("BeforeAgent", 0)
    session.add(prompt(0.1), response(1, "I will run it."))
    session.hook("BeforeTool", 1.1, tool_name="run_shell_command", tool_input={})
    worker.deliver(7200)
    assert sink.spans == []
    worker.deliver(86_400)
    assert one(sink.spans, ROUND).outcome == "unfinished"


def test_the_users_hooks_go_under_a_warmup_a_blocked_prompt_and_a_round(session, worker, sink):
    session.hook("SessionStart", 0, exit_status=0)
    session.hook("BeforeAgent", 1, exit_status=2, prompt="Do harm.")
    session.hook("BeforeAgent", 2, exit_status=0, prompt="Do good.")
    session.add(prompt(2.1))
    session.hook("BeforeModel", 2.2, exit_status=1)
    session.add(response(3))
    session.hook("AfterAgent", 3, exit_status=0)
    worker.deliver(60)
    assert_sound(sink.spans)
    assert tree(sink.spans).splitlines() == [
        "warmup",
        "  hook guard.sh",
        f"{ROUND} [denied]",
        "  hook guard.sh [denied]",
        ROUND,
        "  hook guard.sh",
        f"  chat {MODEL}",
        "  hook guard.sh [error: hook_error]",
        "  hook guard.sh",
    ]
    assert [span.get("otel_bridge.turn") for span in named(sink.spans, ROUND)] == [None, 1]
    assert [span.name for span in sink.spans if span.get("otel_bridge.match")] == []


def test_the_journal_keeps_no_text(session, worker):
    session.hook("BeforeAgent", 0, prompt="rhubarb")
    session.add(prompt(0.1))
    session.hook("AfterTool", 1, tool_name="glob", tool_input={"pattern": "rhubarb"}, tool_response={"a": "rhubarb"})
    session.hook("Notification", 2, message="rhubarb", details={"type": "exec", "command": "rhubarb"})
    stored = stored_bytes(worker.state)
    assert b"command_digest" in stored
    assert b"rhubarb" not in stored


def test_a_projects_dotenv_file_cannot_raise_the_content_level(project, session, worker, sink):
    (project / ".env").write_text("OTELBRIDGE_CONTENT: full\n")
    session.hook("BeforeAgent", 0, spool={"$OTELBRIDGE_CONTENT": "full"})
    session.add(prompt(0.1, "rhubarb"), response(1))
    worker.deliver(7200)
    assert "rhubarb" not in str(one(sink.spans, ROUND).attributes)


def test_a_payload_of_claude_code_is_counted_and_not_traced(worker, sink):
    worker.hook({"session_id": "s", "hook_event_name": "Stop", "transcript_path": "/home/dev/.claude/s.jsonl"})
    worker.deliver(7200)
    assert sink.spans == []
    assert "from another agent" in cli("status").out
