"""The plugin has the hooks of a project's file, and `status` knows of it and of managed settings."""

import json

import pytest

from otel_bridge import __version__
from tests.support.places import ROOT
from tests.support.running import cli
from tests.support.sink import Sink

PLUGIN = "otel-bridge@otel-bridge"
ENABLED = {"enabledPlugins": {PLUGIN: True}}
USER = ".claude/settings.json"
LOCAL = "project/.claude/settings.local.json"
MANAGED = "managed/managed-settings.json"
INSTALLED = ".claude/plugins/installed_plugins.json"


def write(home, files):
    for name, values in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(json.dumps(values))


@pytest.fixture(autouse=True)
def plugin(home, sink, monkeypatch, agent_programs):
    monkeypatch.setenv("OTELBRIDGE_ENDPOINT", sink.url)
    agent_programs.script("otel-bridge", "exit 0")
    copy = {"scope": "user", "installPath": str(ROOT / "plugin")}
    write(home, {INSTALLED: {"version": 2, "plugins": {PLUGIN: [copy]}}})


def test_the_plugin_has_the_hooks_and_the_version_of_the_package(project):
    cli("install", "--project")
    shared = json.loads((project / ".claude" / "settings.json").read_text())
    assert json.loads((ROOT / "plugin" / "hooks" / "hooks.json").read_text()) == shared
    assert json.loads((ROOT / "plugin" / ".claude-plugin" / "plugin.json").read_text())["version"] == __version__


def test_status_and_uninstall_name_the_plugin(home):
    write(home, {USER: ENABLED})
    result = cli("status")
    assert (result.status, f"installed through the plugin {PLUGIN} (11 of ours" in result.out) == (0, True)
    assert "Next step   Start a new Claude Code session" in result.out
    assert f"The plugin {PLUGIN} still traces" in cli("uninstall").err


@pytest.mark.parametrize(
    "files",
    [{}, {USER: ENABLED, LOCAL: {"enabledPlugins": {PLUGIN: False}}}, {USER: ENABLED, INSTALLED: ["no object"]}],
)
def test_a_plugin_that_is_not_loaded_does_not_count(home, files):
    write(home, files)
    assert "Claude Code: not installed" in cli("status").out


@pytest.mark.parametrize(
    ("managed", "status"),
    [
        ({"allowManagedHooksOnly": True}, 1),
        ({"allowManagedHooksOnly": True, **ENABLED}, 0),
        ({"strictPluginOnlyCustomization": True}, 0),
        ({"disableAllHooks": True, **ENABLED}, 1),
    ],
)
def test_what_silences_the_plugin(home, managed, status):
    write(home, {USER: ENABLED, MANAGED: managed})
    assert cli("status").status == status


def test_status_finds_an_administrators_hooks_and_endpoint(home, project):
    cli("install", "--settings", project / "managed-settings.json")
    managed = json.loads((project / "managed-settings.json").read_text())
    assert str(home) not in json.dumps(managed)
    (project / "managed-settings.json").unlink()
    with Sink() as team:
        write(home, {MANAGED: managed | {"allowManagedHooksOnly": True, "env": {"OTELBRIDGE_ENDPOINT": team.url}}})
        result = cli("status")
    assert result.status == 0
    assert f"installed in {home / MANAGED} (11 of ours" in result.out
    assert f"{team.url}/v1/traces is reachable" in result.out
    assert "Claude Code's settings set OTELBRIDGE_ENDPOINT" in result.out
