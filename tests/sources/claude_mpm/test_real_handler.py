"""The hook handler of the real claude-mpm posts to `serve`, which sends to the real Jaeger."""

import json
import shutil
import subprocess

import pytest

from tests.sources.claude_mpm.making import FOLDER
from tests.sources.claude_mpm.serving import Serve
from tests.support.places import PROGRAMS
from tests.support.running import wait_for
from tests.support.spans import assert_sound, one

pytestmark = pytest.mark.real

PYTHON = PROGRAMS.parent / "claude-mpm" / "bin" / "python"
# claude-mpm swallows errors, so a connection to anything but `serve` ends the process before it is made.
HANDLER = """
import os, runpy, sys
ours = (os.environ["CLAUDE_MPM_SERVER_HOST"], int(os.environ["CLAUDE_MPM_SERVER_PORT"]))
def confine(event, arguments):
    if event in ("socket.connect", "socket.sendto") and arguments[1] != ours:
        os.write(2, f"it tried to reach {arguments[1]}".encode())
        os._exit(9)
sys.addaudithook(confine)
runpy.run_module("claude_mpm.hooks.claude_hooks.hook_handler", run_name="__main__")
"""


def payloads():
    """Leave out SessionStart, which inspects other processes, and the Task call, which probes the dashboard's port."""
    recorded = map(json.loads, (FOLDER / "hook-inputs.jsonl").read_text().splitlines())
    return [
        payload
        for payload in recorded
        if payload["hook_event_name"] not in ("SessionStart", "SubagentStop") and payload.get("tool_name") != "Task"
    ]


def test_tool_events_arrive_as_spans(tmp_path, jaeger):
    if not PYTHON.exists():
        pytest.skip("claude-mpm is absent; run `make programs`")
    home = tmp_path / "mpm-home"
    project = tmp_path / "shop"
    programs = tmp_path / "bin"
    for folder in (home, project, programs):
        folder.mkdir()
    (programs / "claude").write_text("#!/bin/sh\necho '2.1.358 (Claude Code)'\n")  # it is asked only for its version
    (programs / "claude").chmod(0o755)
    (programs / "git").symlink_to(shutil.which("git"))
    env = {"HOME": str(home), "PATH": str(programs), "TMPDIR": str(home)}
    for command in (
        "init -b fix/tax",
        "-c user.name=Test -c user.email=test@example.com commit --allow-empty -m Start",
    ):
        subprocess.run(["git", *command.split()], cwd=project, env=env, check=True, capture_output=True)

    with Serve(tmp_path, jaeger.url, "--content", "summary") as serve:
        env |= {"CLAUDE_MPM_SERVER_HOST": "127.0.0.1", "CLAUDE_MPM_SERVER_PORT": str(serve.port)}
        for payload in payloads():
            text = json.dumps(payload | {"cwd": str(project)})
            done = subprocess.run(
                [PYTHON, "-c", HANDLER], input=text, cwd=project, env=env, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
        wait_for(lambda: any(span.kind == "round" for span in jaeger.spans("claude-mpm")), 60)
        assert "warning" not in serve.stop()

    spans = jaeger.spans("claude-mpm")
    assert_sound(spans)
    calls = sorted((span for span in spans if span.kind == "tool"), key=lambda span: span.start)
    assert [(call["otel_bridge.summary"], call.outcome, call.get("otel_bridge.match")) for call in calls] == [
        ("echo hi", "ok", None),
        ("/project/a.txt", "ok", "guess"),
        ("/project/b.txt", "ok", "guess"),
        ("false", "unfinished", None),
    ]
    assert calls[0]["otel_bridge.tool.operation_type"] == "execute"
    assert calls[0]["vcs.ref.head.name"] == "fix/tax"
    run = one(spans, "invoke_agent claude-mpm")
    assert run.outcome == "ok"
    assert run["otel_bridge.project"] == "shop"
    assert "hook PreToolUse" in {span.name for span in spans}
