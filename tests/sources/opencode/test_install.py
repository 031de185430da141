"""`install` writes one plugin file, `status` checks it, and `uninstall` deletes it."""

import pytest

from tests.support.live import Installed
from tests.support.running import cli

AGENT = ("--agent", "opencode")


@pytest.fixture
def plugin(home, sink):
    return Installed(home, "--endpoint", sink.url, agent="opencode").settings


def test_nothing_else_in_the_configuration_changes(home, sink):
    folder = home / ".config" / "opencode"
    (folder / "plugins").mkdir(parents=True)
    theirs = {folder / "opencode.jsonc": "// mine\n{}", folder / "plugins" / "notify.js": "export const A = 1"}
    for path, text in theirs.items():
        path.write_text(text)

    assert f"to {folder}/plugins/otel-bridge.js" in cli("install", *AGENT, "--endpoint", sink.url).err
    assert "already" in cli("install", *AGENT).err
    assert cli("status", *AGENT).status == 0
    assert cli("uninstall", *AGENT).status == 0
    assert {path: path.read_text() for path in folder.rglob("*") if path.is_file()} == theirs


def test_the_place_follows_the_variable_and_the_flag(home, project, monkeypatch, sink):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "settings"))
    cli("install", *AGENT, "--endpoint", sink.url)
    cli("install", *AGENT, "--project")
    expected = [project / ".opencode/plugins/otel-bridge.js", home / "settings/opencode/plugins/otel-bridge.js"]
    assert sorted(home.rglob("otel-bridge.js")) == expected


@pytest.mark.parametrize(
    ("name", "problem"), [("mine.js", "is not our plugin"), ("opencode.json", "cannot hold a plugin")]
)
def test_a_file_of_the_users_is_never_replaced_or_deleted(home, name, problem):
    (home / name).write_text("{}")
    result = cli("install", *AGENT, "--settings", home / name)
    assert (result.status, problem in result.err) == (1, True)
    cli("uninstall", *AGENT, "--settings", home / name)
    assert (home / name).read_text() == "{}"


def test_status_notices_an_outdated_plugin_and_install_replaces_it(plugin):
    current = plugin.read_text()
    plugin.write_bytes(current.replace("\n", "\r\n").encode())
    assert "another version" not in cli("status").out
    plugin.write_text(current.replace("session.idle", "session.done"))
    assert "was edited, or is from another version" in cli("status").out
    cli("install", *AGENT)
    assert plugin.read_text() == current


def test_status_notices_a_missing_launcher(home, plugin):
    (home / "bridge" / "state" / "launcher" / "hook.py").unlink()
    result = cli("status")
    assert (result.status, "hook.py, which is gone" in result.out) == (1, True)


@pytest.mark.parametrize(("variable", "value"), [("OPENCODE_PURE", "1"), ("OPENCODE_DB", ":memory:")])
def test_status_names_a_variable_that_stops_tracing(plugin, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    result = cli("status")
    assert (result.status, f"Unset {variable}" in result.out) == (1, True)
