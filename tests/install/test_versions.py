"""`install` writes only events that the agent's versions know, and `status` notices any others."""

import json
import os

import psutil
import pytest

from otel_bridge.sources.claude_code.live.hooks import EVENTS
from tests.support.agent_programs import write_program
from tests.support.running import cli, wait_for

UNSAFE = {"Elicitation", "ElicitationResult", "PostCompact", "StopFailure", "Interrupt"}


@pytest.fixture(autouse=True)
def endpoint(monkeypatch, sink):
    monkeypatch.setenv("OTELBRIDGE_ENDPOINT", sink.url)


@pytest.fixture
def settings(home):
    return home / ".claude" / "settings.json"


def left_out(path):
    return set(EVENTS) - set(json.loads(path.read_text())["hooks"])


@pytest.mark.parametrize(
    ("version", "unknown"),
    [
        ("3.0.0-beta.1", set()),
        ("2.1.337", set()),
        ("2.1.332", {"Interrupt"}),
        ("2.1.78", {"Interrupt"}),
        ("2.1.77", {"StopFailure", "Interrupt"}),
        ("2.1.9", UNSAFE),
        ("2.0.55", UNSAFE | {"PostToolUseFailure"}),
        ("1.0.85", UNSAFE | {"PostToolUseFailure", "PermissionRequest", "SubagentStart"}),
    ],
)
def test_each_version_gets_the_events_that_it_knows(agent_programs, settings, version, unknown):
    agent_programs.answer("claude", f"{version} (Claude Code)")
    said = cli("install").err
    assert left_out(settings) == unknown
    assert f"Added {len(EVENTS) - len(unknown)} hooks" in said
    assert ("does not know" in said) == bool(unknown)
    assert "has the hooks already" in cli("install").err
    assert "not know" not in cli("status").out


def test_no_event_is_added_without_its_first_version(agent_programs, settings):
    agent_programs.answer("claude", "1.0.85 (Claude Code)")
    cli("install")
    known = "PreToolUse PostToolUse Notification UserPromptSubmit SessionStart SessionEnd Stop SubagentStop PreCompact"
    assert set(json.loads(settings.read_text())["hooks"]) <= set(known.split())


@pytest.mark.parametrize("script", [None, "echo hello", "echo 2.1.358; exit 1", r"printf '\377'", "kill -9 $$"])
def test_version_that_cannot_be_learned_gets_the_safe_set(agent_programs, settings, script):
    agent_programs.remove("claude")
    if script:
        agent_programs.script("claude", script)
    assert "could not be learned" in cli("install").err
    assert left_out(settings) == UNSAFE
    assert "not know" not in cli("status").out


def test_program_that_hangs_is_ended_with_its_children(agent_programs, settings, tmp_path, monkeypatch):
    monkeypatch.setattr("otel_bridge.install.programs.VERSION_SECONDS", 1)
    agent_programs.script("claude", f"sleep 600 & echo $! >{tmp_path}/pid; wait")
    cli("install")
    assert left_out(settings) == UNSAFE

    def has_ended():
        try:
            return psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended)


def test_asking_for_the_version_leaves_nothing_and_gives_no_key(agent_programs, home, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "hunter22")
    agent_programs.script("claude", f'touch "$HOME/a" "$TMPDIR/b" c; env >{tmp_path}/env; cat; echo 2.1.358')
    assert f"Would add {len(EVENTS)} hooks" in cli("install", "--dry-run").err
    variables = dict(line.split("=", 1) for line in (tmp_path / "env").read_text().splitlines())
    assert "ANTHROPIC_API_KEY" not in variables
    assert not os.path.exists(variables["HOME"])
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_program_in_the_current_folder_is_not_run(project, settings, monkeypatch):
    write_program(project / "bin" / "claude", "echo 2.1.100")
    monkeypatch.setenv("PATH", "bin", prepend=os.pathsep)
    cli("install")
    assert left_out(settings) == set()


def test_version_for_which_nothing_is_safe_is_refused(agent_programs, home):
    program = agent_programs.answer("claude", "1.0.84 (Claude Code)")
    result = cli("install")
    assert result.status == 1
    assert f"Claude Code 1.0.84 ({program}) is too old for our hooks, which need 1.0.85" in result.err
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_hooks_of_a_version_that_is_too_old_are_a_fault_and_can_be_taken_out(agent_programs):
    cli("install")
    agent_programs.answer("claude", "1.0.84 (Claude Code)")
    result = cli("status")
    assert (result.status, "is too old" in result.out) == (1, True)
    assert cli("uninstall").status == 0
    assert cli("status").status == 0


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("later-on-the-path/claude", "echo 2.1.100"),
        (".local/bin/claude", "echo 2.1.100"),
        (".claude/local/claude", "echo 2.1.100"),
        (".vscode-server/extensions/anthropic.claude-code-2.1.100-linux-x64/package.json", ""),
        ("project/.venv/lib/python3.12/site-packages/claude_agent_sdk/_cli_version.py", '__cli_version__ = "2.1.100"'),
        ("project/node_modules/@anthropic-ai/claude-agent-sdk/package.json", '{"claudeCodeVersion": "2.1.100"}'),
    ],
)
def test_the_oldest_copy_decides(home, settings, monkeypatch, place, text):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{home / 'later-on-the-path'}")
    path = write_program(home / place, text)
    assert f"which Claude Code 2.1.100 ({path.parent}" in cli("install").err
    assert left_out(settings) == {"Interrupt"}


def test_extensions_that_run_no_copy_of_their_own_do_not_count(home, settings):
    for editor, version in [(".vscode", "2.1.99"), (".vscode", "2.1.358"), (".cursor", "1.0.31")]:
        (home / editor / "extensions" / f"anthropic.claude-code-{version}").mkdir(parents=True)
    cli("install")
    assert left_out(settings) == set()


def test_file_that_colleagues_load_gets_the_safe_set(home, project):
    assert "which a colleague's Claude Code may not know" in cli("install", "--project").err
    assert left_out(project / ".claude" / "settings.json") == UNSAFE
    cli("install", "--settings", home / "other" / ".claude" / "settings.json")
    assert left_out(home / "other" / ".claude" / "settings.json") == UNSAFE
    cli("install", "--local")
    assert left_out(project / ".claude" / "settings.local.json") == set()


def test_earlier_lines_are_noticed_and_removed_and_come_back_after_an_update(agent_programs, settings):
    theirs = {"hooks": [{"type": "command", "command": "notify"}]}
    settings.parent.mkdir()
    settings.write_text(json.dumps({"hooks": {"StopFailure": [theirs]}}))
    cli("install")
    program = agent_programs.answer("claude", "2.1.77 (Claude Code)")

    result = cli("status")
    assert result.status == 1
    assert f"our hook on StopFailure, Interrupt, which Claude Code 2.1.77 ({program}) does not know." in result.out
    assert f"Next step   Run `otel-bridge install --settings {settings}`." in result.out

    said = cli("install").err
    assert f"Removed our hook on StopFailure, Interrupt from {settings}." in said
    assert "Added" not in said
    hooks = json.loads(settings.read_text())["hooks"]
    assert (hooks["StopFailure"], "Interrupt" in hooks) == ([theirs], False)
    assert cli("status").status == 0

    agent_programs.answer("claude", "2.1.358 (Claude Code)")
    assert "Added 2 hooks" in cli("install").err


def test_lines_that_an_unknown_version_may_not_know_are_no_fault(agent_programs):
    cli("install")
    agent_programs.remove("claude")
    result = cli("status")
    assert (result.status, "may not know" in result.out) == (0, True)
