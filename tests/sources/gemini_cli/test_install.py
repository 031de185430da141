"""`install`, `uninstall` and `status` take care of what is particular to Gemini CLI's settings."""

import json
import shlex
import shutil
import subprocess

import pytest

from otel_bridge.install.json_comments import blank_comments
from tests.support.agent_programs import write_program
from tests.support.live import Installed, hook_environment
from tests.support.running import cli

AGENT = ("--agent", "gemini-cli")
WITH_COMMENTS = """\
// These are my settings.
{
  "ui": {"theme": "http://not-a-comment"}, /* It stays. */
  "hooks": {
    // This is my guard.
    "BeforeTool": [
      {"hooks": [{"type": "command", "command": "$GEMINI_PROJECT_DIR/guard.sh 'a b' # it checks"}]} // It comes first.
    ]
    // "AfterTool": []
  },
  "general": {"vimMode": true} // This is the last.
}
// This is the end.
"""


@pytest.fixture
def settings(home):
    (home / ".gemini").mkdir()
    return home / ".gemini" / "settings.json"


def run_as_gemini(command, project, shell="bash"):
    """Run a hook as the CLI does, which pastes the project's path into it."""
    line = command.replace("$GEMINI_PROJECT_DIR", shlex.quote(str(project)))
    payload = json.dumps({"session_id": "s", "hook_event_name": "BeforeTool"}).encode()
    return subprocess.run([shell, "-c", line], input=payload, capture_output=True, env=hook_environment(), timeout=60)


def test_comments_stay_and_uninstall_restores_every_byte(home, sink, settings):
    settings.write_text(WITH_COMMENTS)
    Installed(home, "--endpoint", sink.url, "--wrap-existing", agent="gemini-cli")
    text = settings.read_text()
    assert "}, // It comes first.\n" in text
    assert text.endswith('  "general": {"vimMode": true} // This is the last.\n}\n// This is the end.\n')
    assert len(json.loads(blank_comments(text))["hooks"]) == 7
    assert "has the hooks already" in cli("install", *AGENT, "--wrap-existing").err
    assert cli("uninstall", *AGENT).status == 0
    assert settings.read_text() == WITH_COMMENTS


def test_our_hook_is_silent_and_succeeds_once_otel_bridge_is_gone(home, project, sink):
    installed = Installed(home, "--endpoint", sink.url, agent="gemini-cli")
    shutil.rmtree(installed.state)
    done = run_as_gemini(installed.command("BeforeTool"), project)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_a_wrapped_hook_does_the_same_in_a_project_with_an_awkward_path(home, sink, settings):
    project = home / "the user's $shop"
    write_program(project / "guard.sh", 'cat; echo "$1" >&2; exit 2')
    settings.write_text(WITH_COMMENTS)
    (original,) = json.loads(blank_comments(WITH_COMMENTS))["hooks"]["BeforeTool"][0]["hooks"]
    installed = Installed(home, "--endpoint", sink.url, "--wrap-existing", agent="gemini-cli")
    (wrapped,) = json.loads(blank_comments(settings.read_text()))["hooks"]["BeforeTool"][0]["hooks"]
    assert wrapped["name"] == original["command"]  # The list of disabled hooks goes by this.

    def effect(hook, shell="bash"):
        done = run_as_gemini(hook["command"], project, shell)
        return done.returncode, done.stdout, done.stderr

    expected = effect(original)
    assert expected[::2] == (2, b"a b\n")
    with installed.no_worker():
        assert effect(wrapped) == expected
        (event,) = installed.spooled()
        assert (event["agent"], event["hook"]["name"], event["hook"]["verdict"]) == ("gemini-cli", "guard.sh", "block")
        assert effect(wrapped, "sh") == expected
    shutil.rmtree(installed.state / "launcher")
    assert effect(wrapped) == expected


def test_a_version_without_hooks_is_refused(sink, settings, agent_programs):
    agent_programs.answer("gemini", "0.25.2")
    assert "is too old for our hooks, which need 0.26.0" in cli("install", *AGENT, "--endpoint", sink.url).err
    assert not settings.exists()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"hooksConfig": {"enabled": False}}, "hooksConfig.enabled is false"),
        ({"hooksConfig": {"disabled": ["otel-bridge"]}}, "/hooks enable otel-bridge"),
        ({"tools": {"sandbox": "docker"}}, "do not work in a sandbox"),
        ({"telemetry": {"enabled": True, "traces": True}}, "own trace export is on"),
    ],
)
def test_status_names_what_gets_in_the_way(home, project, sink, values, message):
    Installed(home, "--endpoint", sink.url, agent="gemini-cli")
    assert message not in cli("status").out
    (project / ".gemini").mkdir()
    (project / ".gemini" / "settings.json").write_text(json.dumps(values))
    assert message in " ".join(cli("status").out.split())


def test_status_says_that_a_folder_is_not_trusted(home, project, sink):
    Installed(home, "--endpoint", sink.url, agent="gemini-cli")
    rules = home / ".gemini" / "trustedFolders.json"
    rules.write_text(json.dumps({str(home): "DO_NOT_TRUST", str(project / "src"): "TRUST_PARENT"}))
    assert "told not to trust" not in cli("status").out
    rules.write_text(json.dumps({str(home): "TRUST_FOLDER", str(project): "DO_NOT_TRUST"}))
    assert "told not to trust" in cli("status").out


def test_a_dotenv_file_is_distrusted_only_in_a_command_that_gemini_runs(project, monkeypatch):
    write_program(project / ".env", "export OTELBRIDGE_CONTENT=full")
    monkeypatch.setenv("OTELBRIDGE_CONTENT", "full")
    assert "content level full" in cli("install", "--dry-run").err + cli("status").out
    monkeypatch.setenv("GEMINI_CLI", "1")
    assert "content level full" not in cli("status").out
