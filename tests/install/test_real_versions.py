"""Older releases of the real Claude Code work after `install` as they did before it."""

import json
from contextlib import closing

import pytest

from tests.support.claude_cli import Claude, Say
from tests.support.live import Installed
from tests.support.places import program

pytestmark = pytest.mark.real

PROMPT_LINE = "mode on"  # stands under the prompt
DIALOG = "Settings Warning"


def test_deny_rule_still_holds_in_2_1_100(home, sink, agent_programs):
    agent_programs.link("claude", program("claude-2.1.100"))
    with closing(Claude(home, "claude-2.1.100")) as claude:
        secret = claude.project / "secret.txt"
        secret.write_text("hunter22")
        claude.settings.write_text(json.dumps({"permissions": {"deny": [f"Read(/{secret})"]}}))
        installed = Installed(home, "--endpoint", sink.url)
        with installed.no_worker():
            claude.run(claude.script("Read it.", Say("Reading.", [("Read", {"file_path": str(secret)})]), Say("Done.")))

    (result,) = claude.tool_results()
    assert "hunter22" not in result
    assert "denied" in result
    assert "Stop" in [event["payload"]["hook_event_name"] for event in installed.spooled()]
    assert "StopFailure" in installed.settings.read_text()  # so the version was learned


def test_2_1_327_starts_without_a_dialog(home, sink, agent_programs):
    agent_programs.link("claude", program("claude-2.1.327"))
    with closing(Claude(home, "claude-2.1.327")) as claude:
        claude.settings.write_text("{}")  # with a permission mode in it, the CLI offers another
        installed = Installed(home, "--endpoint", sink.url)
        with installed.no_worker():
            screen = claude.first_screen(PROMPT_LINE, DIALOG)

    assert DIALOG not in screen
    assert "StopFailure" in installed.settings.read_text()  # so the version was learned
