"""`--agent` chooses whose hooks `install`, `uninstall` and `status` are about."""

import json

import pytest

from tests.support.running import cli
from tests.worker.other_agents import register_other_agents


@pytest.fixture(autouse=True)
def other_agents(monkeypatch, sink):
    register_other_agents(monkeypatch)
    monkeypatch.setenv("OTELBRIDGE_ENDPOINT", sink.url)


@pytest.fixture
def files(home):
    return {
        "claude-code": home / ".claude" / "settings.json",
        "hooked": home / ".hooked" / "hooks.json",
        "plugged": home / ".plugged" / "plugin.js",
    }


def with_hooks(files):
    return [agent for agent, path in files.items() if path.exists() and "hook.py" in path.read_text()]


@pytest.mark.parametrize(
    ("flags", "agents"),
    [
        ("", ["claude-code"]),
        ("--agent hooked", ["hooked"]),
        ("--agent plugged --agent hooked --agent plugged", ["hooked", "plugged"]),
        ("--agent all --agent hooked", ["claude-code", "hooked", "plugged"]),
    ],
)
def test_chosen_agents_get_hooks_and_lose_them_again(files, flags, agents):
    assert cli("install", "--dry-run", *flags.split()).err.count("Would add") == len(agents)
    assert with_hooks(files) == []
    assert cli("install", *flags.split()).status == 0
    assert with_hooks(files) == agents
    assert cli("install", *flags.split()).err.count("has the hooks already") == len(agents)
    assert cli("uninstall", *flags.split()).err.count("Removed") == len(agents)
    assert with_hooks(files) == []
    assert not files["plugged"].exists()


def test_each_line_names_its_agent_and_has_its_timeout(files):
    cli("install", "--agent", "all")
    (ours,) = json.loads(files["hooked"].read_text())["hooks"]["End"][0]["hooks"]
    assert 'hook.py hooked "$PPID" ' in ours["command"]
    assert ours["timeout"] == 10_000
    assert "hook.py claude-code " in files["claude-code"].read_text()


def test_uninstall_names_the_agents_that_are_left(files):
    cli("install", "--agent", "all")
    said = cli("uninstall").err
    assert with_hooks(files) == ["hooked", "plugged"]
    assert f"also installed in {files['hooked']}; `otel-bridge uninstall --agent hooked --settings" in said


def test_one_unusable_file_stops_the_command_before_anything_is_written(files):
    files["hooked"].parent.mkdir()
    files["hooked"].write_text("{,}")
    result = cli("install", "--agent", "all")
    assert result.status == 1
    assert f"{files['hooked']} is not valid JSON" in result.err
    assert with_hooks(files) == []


def test_level_that_an_agent_does_not_have(project):
    result = cli("install", "--agent", "hooked", "--local")
    assert result.status == 1
    assert "there are no local settings for Hooked" in result.err
    result = cli("install", "--agent", "all", "--local")
    assert result.status == 0
    assert "Hooked has no local settings" in result.err
    assert (project / ".claude" / "settings.local.json").exists()


def test_mistakes_in_the_flags(home):
    assert "invalid choice: 'cursor'" in cli("install", "--agent", "cursor").err
    assert "the file of one agent" in cli("install", "--agent", "all", "--settings", home / "hooks.json").err
    assert not (home / "hooks.json").exists()


def test_status_covers_each_agent(home):
    elsewhere = home / "elsewhere.json"
    cli("install", "--agent", "hooked", "--settings", elsewhere)
    result = cli("status")
    assert result.status == 0
    assert result.out.splitlines()[:3] == [
        "Hooks       Claude Code: not installed",
        f"            Hooked: installed in {elsewhere} (2 of ours, 0 wrapped)",
        "            Plugged: not installed",
    ]
    assert "Start a new Hooked session" in result.out
    assert "Run `otel-bridge install --agent plugged` to trace Plugged" in cli("status", "--agent", "plugged").out


def test_status_checks_the_paths_in_a_plugin(home, files):
    cli("install", "--agent", "plugged")
    (home / "bridge" / "state" / "launcher" / "hook.py").unlink()
    result = cli("status")
    assert result.status == 1
    assert f"Run `otel-bridge install --agent plugged --settings {files['plugged']}`." in result.out


def test_unusable_file_is_a_fault_only_if_its_agent_is_traced(files):
    cli("install")
    files["hooked"].parent.mkdir()
    files["hooked"].write_text("{,}")
    result = cli("status")
    assert result.status == 0
    assert f"{files['hooked']} is not valid JSON" in result.out
    files["hooked"].unlink()
    cli("install", "--agent", "hooked")
    files["hooked"].write_text("{,}")
    assert cli("status").status == 1
