"""`install` and `status` know what keeps Claude Code from running our hooks."""

import json
from types import SimpleNamespace

import pytest

from tests.support.agent_programs import write_program
from tests.support.running import cli

USER = ".claude/settings.json"
LOCAL = "project/.claude/settings.local.json"
MANAGED = "managed/managed-settings.json"


@pytest.fixture(autouse=True)
def endpoint(monkeypatch, sink):
    monkeypatch.setenv("OTELBRIDGE_ENDPOINT", sink.url)


def write(home, files):
    for name, values in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(json.dumps(values))


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        (LOCAL, "disableAllHooks", True),
        (MANAGED, "disableAllHooks", True),
        (MANAGED, "allowManagedHooksOnly", True),
        ("managed/managed-settings.d/10-hooks.json", "strictPluginOnlyCustomization", True),
        (".claude/remote-settings.json", "strictPluginOnlyCustomization", ["skills", "hooks"]),
    ],
)
def test_setting_that_silences_hooks(home, name, key, value):
    write(home, {name: {key: value}})
    assert f"warning: {key} is set in {home / name}" in cli("install").err
    result = cli("status")
    assert (result.status, f"Next step   {key} is set in {home / name}" in result.out) == (1, True)


@pytest.mark.parametrize(
    "files",
    [
        {USER: {"allowManagedHooksOnly": True}},
        {MANAGED: {"strictPluginOnlyCustomization": ["skills"]}},
        {USER: {"disableAllHooks": True}, LOCAL: {"disableAllHooks": False}},
        {USER: {"disableAllHooks": True}, MANAGED: {"disableAllHooks": False}},
        {MANAGED: ["no object"]},
    ],
)
def test_setting_that_silences_nothing(home, files):
    write(home, files)
    assert "warning" not in cli("install").err
    assert cli("status").status == 0


def test_managed_hooks_run_under_a_lock_and_get_the_safe_set(home):
    write(home, {MANAGED: {"allowManagedHooksOnly": True}})
    assert "warning" not in cli("install", "--settings", home / MANAGED).err
    assert "Interrupt" not in (home / MANAGED).read_text()
    assert cli("status").status == 0


@pytest.mark.parametrize("name", ["CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"])
def test_variable_that_silences_hooks(monkeypatch, name):
    cli("install")
    assert "--bare, --safe-mode or --restricted" in cli("status").out
    monkeypatch.setenv(name, "1")
    result = cli("status")
    assert (result.status, f"Next step   {name} is set" in result.out) == (1, True)


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr("otel_bridge.sources.claude_code.live.conflicts.sys", SimpleNamespace(platform="win32"))


@pytest.mark.parametrize("flags", [(), ("--wrap-existing",), ("--dry-run",)])
def test_windows_without_git_bash_is_refused(home, windows, monkeypatch, flags):
    monkeypatch.setenv("CLAUDE_CODE_GIT_BASH_PATH", str(home / "gone" / "bash.exe"))
    result = cli("install", *flags)
    assert (result.status, "would run our hooks in PowerShell" in result.err) == (1, True)
    assert [path for path in home.rglob("*") if path.is_file()] == []


def test_windows_with_git_bash(home, windows, monkeypatch):
    bash = write_program(home / "Git" / "bin" / "bash.exe", "")
    write(home, {USER: {"env": {"CLAUDE_CODE_GIT_BASH_PATH": str(bash)}}})
    assert cli("install", "--local").status == 0
    (home / USER).unlink()
    assert "PowerShell" in cli("status").out
    monkeypatch.setenv("PATH", str(write_program(home / "Git" / "cmd" / "git", "").parent))
    assert cli("status").status == 0
