"""The hooks of a project, the plugin and managed settings trace for whoever has otel-bridge, and harm nobody else."""

import json
import shutil
import subprocess
import sys

import pytest

from otel_bridge.assembly.hook_commands import read_hook_command
from otel_bridge.assembly.hook_quotes import without_wrapping
from otel_bridge.extension.live import InstallLevel
from otel_bridge.hook.launcher import spooling
from otel_bridge.hook.launcher_files import make_ready
from otel_bridge.install.hook_lines import our_hook, wrapped
from otel_bridge.sources.claude_code.live.hooks import HOOK_STYLE
from otel_bridge.sources.registry import find_live
from tests.support.agent_programs import write_program
from tests.support.live import separate_install, spooled_in
from tests.support.running import cli, wait_for
from tests.support.spans import assert_sound
from tests.support.transcripts import Writer

GUARD = {"type": "command", "command": "cat >/dev/null; echo 'Not that.' >&2; exit 2"}
PAYLOAD = {"session_id": "one", "hook_event_name": "Stop"}
OURS = our_hook(None, HOOK_STYLE)["command"]


@pytest.fixture(autouse=True)
def endpoint(monkeypatch, sink):
    monkeypatch.setenv("OTELBRIDGE_ENDPOINT", sink.url)


def project_file(agent="claude-code"):
    return find_live(agent).hook_paths()[InstallLevel.PROJECT]


def write_guard(path, event="PreToolUse"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"hooks": {event: [{"hooks": [GUARD]}]}}, indent=2))
    return path.read_text()


def fire(colleague, line=OURS, payload=PAYLOAD, shell="sh", **variables):
    """Run a hook in the colleague's checkout. Return its exit status, its output and its errors."""
    done = subprocess.run(
        [shutil.which(shell), "-c", line],
        input=json.dumps(payload).encode(),
        capture_output=True,
        cwd=colleague.project,
        env=colleague.env | variables,
        timeout=60,
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("agent", ["claude-code", "codex", "gemini-cli", "opencode"])
def test_two_people_write_the_same_project_file(home, colleague, monkeypatch, agent):
    path = project_file(agent)
    original = write_guard(path) if path.suffix == ".json" else None
    assert cli("install", "--agent", agent, "--project", "--wrap-existing").status == 0
    written = path.read_text()
    assert str(home) not in written
    assert sys.prefix not in written

    monkeypatch.setenv("HOME", str(colleague.home))
    monkeypatch.delenv("OTELBRIDGE_HOME")
    assert "has the hooks already" in cli("install", "--agent", agent, "--project", "--wrap-existing").err
    assert path.read_text() == written
    cli("uninstall", "--agent", agent, "--project")
    assert (path.read_text() if path.exists() else None) == original


def test_a_colleague_who_never_ran_install_is_traced(colleague, sink):
    colleague.get_otel_bridge(sink.url)

    def report(payload):
        assert fire(colleague, payload=payload) == (0, b"", b"")

    session = Writer(colleague.home / "projects" / "shop", start=None, fire=report)
    session.round()
    wait_for(lambda: len(sink.spans) == 4)
    assert colleague.state.stat().st_mode & 0o777 == 0o700

    # From now on the hook does without the command, which is slow to start.
    (colleague.programs / "otel-bridge").unlink()
    session.round()
    wait_for(lambda: len(sink.spans) == 8)
    assert_sound(sink.spans)


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("command", [None, "echo usage; echo error >&2; exit 2"], ids=["missing", "of another version"])
def test_nothing_changes_without_otel_bridge(colleague, shell, command):
    if command:
        write_program(colleague.programs / "otel-bridge", command)
    before = list(colleague.home.rglob("*"))
    assert fire(colleague, shell=shell) == (0, b"", b"")
    assert fire(colleague, wrapped(GUARD, None, HOOK_STYLE)["command"], shell=shell) == (2, b"", b"Not that.\n")
    assert list(colleague.home.rglob("*")) == before


def test_a_large_payload_is_read_without_otel_bridge(colleague):
    with subprocess.Popen(["sh", "-c", OURS], stdin=subprocess.PIPE, env=colleague.env) as hook:
        assert hook.stdin.write(bytes(1_000_000)) == 1_000_000
    assert hook.returncode == 0


@pytest.mark.parametrize(("agent", "event"), [("claude-code", "PreToolUse"), ("gemini-cli", "BeforeTool")])
def test_a_wrapped_guard_guards_and_is_a_span_once_otel_bridge_is_there(colleague, sink, agent, event):
    write_guard(project_file(agent), event)
    cli("install", "--agent", agent, "--project", "--wrap-existing")
    line = json.loads(project_file(agent).read_text())["hooks"][event][0]["hooks"][0]["command"]
    assert fire(colleague, line, shell="bash") == (2, b"", b"Not that.\n")

    colleague.get_otel_bridge(sink.url)
    with spooled_in(colleague.state) as events:
        assert fire(colleague, line, shell="bash") == (2, b"", b"Not that.\n")
    assert [(event["agent"], event["hook"]["verdict"]) for event in events] == [(agent, "block")]


def test_spans_name_a_shared_wrapped_hook_as_its_owner_wrote_it():
    line = wrapped({"type": "command", "command": "./guard.sh -v"}, None, HOOK_STYLE)["command"]
    assert read_hook_command(line) == ("./guard.sh -v", "guard.sh")
    assert without_wrapping(f"[{line}]: No.") == "[./guard.sh -v]: No."


@pytest.mark.parametrize("is_half_updated", [False, True])
def test_hooks_stop_when_otel_bridge_is_gone_and_follow_it_to_another_python(
    colleague, sink, tmp_path, is_half_updated
):
    python, _ = separate_install(tmp_path / "environment")
    colleague.get_otel_bridge(sink.url, python)
    with spooled_in(colleague.state) as events:
        fire(colleague)
        shutil.rmtree(tmp_path / "environment")
        assert fire(colleague) == (0, b"", b"")
    assert len(events) == 1

    colleague.get_otel_bridge(sink.url)
    if is_half_updated:
        make_ready(colleague.state, colleague.config)
    with spooled_in(colleague.state) as events:
        fire(colleague)
    assert len(events) == 1
    assert spooling.read_worker_file(str(colleague.state))[0] == sys.executable


@pytest.mark.parametrize("has_link", [True, False], ids=["installed now", "installed by the first release"])
@pytest.mark.parametrize("variable", ["", "elsewhere"])
def test_shared_hooks_fill_the_state_folder_of_the_users_own(home, colleague, sink, monkeypatch, has_link, variable):
    monkeypatch.setenv("HOME", str(colleague.home))
    cli("install")
    link = colleague.home / ".local/state/otel-bridge/launcher.sh"
    assert link.parent.stat().st_mode & 0o777 == 0o700
    if not has_link:
        link.unlink()
        (home / "bridge/state/launcher/ready.sh").unlink()
    colleague.get_otel_bridge(sink.url)
    with spooled_in(home / "bridge" / "state") as events:
        fire(colleague, OTELBRIDGE_HOME=variable)
    assert [event["shared"] for event in events] == [True]
    assert spooling.read_worker_file(str(home / "bridge" / "state"))[1] == str(home / "bridge" / "config.toml")


def test_a_session_with_a_home_of_its_own_decides_nothing_for_the_others(colleague, sink, tmp_path):
    colleague.get_otel_bridge(sink.url)
    with spooled_in(tmp_path / "state") as chosen, spooled_in(colleague.state) as usual:
        for variable in (str(tmp_path), "", str(tmp_path)):
            fire(colleague, OTELBRIDGE_HOME=variable)
    assert (len(chosen), len(usual)) == (2, 1)


def test_the_agents_own_exporter_is_not_taken_for_ours(colleague, sink):
    colleague.get_otel_bridge(sink.url)
    with spooled_in(colleague.state) as events:
        fire(colleague, OTEL_EXPORTER_OTLP_ENDPOINT=f"{sink.url}/theirs", OTELBRIDGE_IDENTIFY="true")
    assert [event["variables"] for event in events] == [{"OTELBRIDGE_IDENTIFY": "true"}]


@pytest.mark.parametrize("name", ["OTELBRIDGE_HOME", "XDG_CONFIG_HOME"])
def test_a_repository_cannot_choose_the_settings_at_the_first_hook(colleague, sink, name):
    colleague.get_otel_bridge(sink.url)
    variables = {name: str(colleague.project / "brought")}
    (colleague.project / ".claude").mkdir()
    (colleague.project / ".claude" / "settings.json").write_text(json.dumps({"env": variables}))
    assert fire(colleague, **variables) == (0, b"", b"")
    assert list(colleague.home.rglob("launcher*")) == []


def test_a_project_install_does_not_take_other_projects_to_its_home(home, monkeypatch):
    assert "warning" not in cli("install", "--project").err
    monkeypatch.setenv("OTELBRIDGE_HOME", str(home / "other"))
    assert "only if the agent is started with the same OTELBRIDGE_HOME" in cli("install", "--project").err
    monkeypatch.delenv("OTELBRIDGE_HOME")
    assert cli("launcher").out == f"{home / 'bridge' / 'state' / 'launcher'}\n"
    result = cli("status")
    assert (result.status, f"shared hooks use the state folder {home / 'bridge'}" in result.out) == (1, True)


def test_lines_with_one_machines_paths_work_until_install_replaces_them(home, project, colleague):
    original = write_guard(project / "old.json")
    cli("install", "--settings", project / "old.json", "--wrap-existing")
    project_file().parent.mkdir()
    (project / "old.json").rename(project_file())
    line = json.loads(project_file().read_text())["hooks"]["Stop"][0]["hooks"][0]["command"]
    with spooled_in(home / "bridge" / "state") as events:
        fire(colleague, line)
    assert len(events) == 1
    assert "name paths of one machine" in cli("status").out

    cli("install", "--project")
    assert str(home) not in project_file().read_text()
    assert "(11 of ours, 1 wrapped)" in cli("status").out
    cli("uninstall", "--project")
    assert project_file().read_text() == original


def test_status_says_when_shared_hooks_cannot_find_otel_bridge(colleague, sink, monkeypatch):
    cli("install", "--project")
    monkeypatch.delenv("OTELBRIDGE_HOME")
    for name, value in colleague.env.items():
        monkeypatch.setenv(name, value)
    result = cli("status")
    assert (result.status, "shared hooks cannot find otel-bridge" in result.out) == (1, True)
    colleague.get_otel_bridge(sink.url)
    assert cli("status").status == 0


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_plain_wrap_existing_names_the_projects_hooks(project, flags):
    assert "Left alone" not in cli("install", "--wrap-existing", *flags).err
    local = project / ".claude" / "settings.local.json"
    original = write_guard(project_file())
    write_guard(local)
    said = cli("install", "--wrap-existing", *flags).err
    for path, flag in ((project_file(), "--project"), (local, "--local")):
        advice = f"To make those spans too, run `otel-bridge install {flag} --wrap-existing`."
        assert f"Left alone 1 hook in {path}. {advice}" in said
    assert project_file().read_text() == original
    assert "Left alone" not in cli("install", *flags).err

    cli("install", "--project", "--wrap-existing")
    assert str(project_file()) not in cli("install", "--wrap-existing", *flags).err


def test_a_guard_that_colleagues_have_trusted_in_codex_keeps_its_text():
    write_guard(project_file("codex"))
    said = cli("install", "--agent", "codex", "--project", "--wrap-existing").err
    assert f"Left alone 1 hook in {project_file('codex')}. If they were wrapped, Codex would skip them" in said
    assert json.loads(project_file("codex").read_text())["hooks"]["PreToolUse"][0]["hooks"] == [GUARD]
