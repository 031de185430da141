"""The real Claude Code CLI runs in a terminal, with a wrapped hook and a permission prompt, and no backend is up."""

import os
import shutil
import time

import pytest

from otel_bridge.worker.status import WorkerStatus
from tests.archive.looking import archived_spans
from tests.support.claude_cli import Claude, Say, bash
from tests.support.live import Installed
from tests.support.running import cli, free_port, wait_for
from tests.support.viewing import report_rows

pytestmark = pytest.mark.real

THINKING_SECONDS = 2


@pytest.fixture
def claude(home):
    running = Claude(home)
    running.env["OTELBRIDGE_HOME"] = os.environ["OTELBRIDGE_HOME"]
    yield running
    running.close()


def test_the_views_show_the_hook_and_the_wait_also_after_the_transcript_is_deleted(home, claude, projects, archive):
    (claude.project / "silent.sh").write_text("sleep 0.3\n")
    claude.add_hook("PreToolUse", command="sh silent.sh")
    Installed(home, "--endpoint", f"http://127.0.0.1:{free_port()}", "--wrap-existing")
    prompt = claude.script("Make a note.", Say("Making it.", [bash("touch note")]), Say("It is made."))

    with claude.terminal(prompt) as terminal:
        terminal.wait_for("Do you want to proceed?")
        wait_for(lambda: WorkerStatus.read(archive.parent).last_event in ("PermissionRequest", "Notification"), 60)
        time.sleep(THINKING_SECONDS)  # This is the wait that is to be measured.

        def allow():
            terminal.text()
            terminal.press("\r")
            return (claude.project / "note").exists()

        wait_for(allow, 60, "the command")
        terminal.wait_for("It is made.")
        wait_for(lambda: terminal.text() and any(span.kind == "round" for span in archived_spans(archive)), 60)
    claude.close()
    assert "silent.sh" not in cli("show", projects, "--expand").out

    def views():
        return cli("show", "--expand").out, report_rows("hooks"), report_rows("tools")

    shown, (hook,), (tool,) = with_transcript = views()
    assert "hook silent.sh" in shown
    assert "wait permission" in shown
    assert "touch note" in shown
    assert (hook["hook"], hook["runs"]) == ("silent.sh", 1)
    assert hook["total_ms"] >= 300
    assert tool["waiting_ms"] >= THINKING_SECONDS * 1000 * 0.5

    shutil.rmtree(projects)
    assert views() == with_transcript
