"""The command does not notice that it runs within `otel-bridge run`."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from otel_bridge.running.hooks import with_hooks
from otel_bridge.sources.registry import find_live
from tests.support.running import COMMAND, cli, cli_process, wait_for

COUNTS_SIGNALS = """
import pathlib, signal, sys, time
caught = []
signal.signal(signal.SIGINT, lambda *_: caught.append("INT"))
signal.signal(signal.SIGTERM, lambda *_: caught.append("TERM"))
while "TERM" not in caught:
    pathlib.Path("caught").write_text(" ".join(caught))
    time.sleep(0.02)
pathlib.Path("caught").write_text(" ".join(caught))
sys.exit(9)
"""


def test_streams_arguments_and_exit_status_pass_through():
    script = 'cat; printf "[%s]" "$@"; echo oops >&2; exit 7'
    result = cli_process("run", "--", "sh", "-c", script, "sh", "--", "--help", "a b", "", stdin=b"in\n")
    assert (result.status, result.out) == (7, "in\n[--][--help][a b][]")
    assert result.err.startswith("oops\notel-bridge: warning: no work of an agent was seen.")


def test_flags_and_keys_stay_out_of_the_commands_environment(run, home):
    result = run(["sh", "-c", 'env; cat "$OTELBRIDGE_RUN"/*.*'], "--header", "authorization=hunter2")
    assert "OTELBRIDGE_RUN=" in result.out
    assert "hunter2" not in result.out
    assert "GRPC_VERBOSITY" not in result.out
    assert list((home / "bridge" / "state" / "runs").iterdir()) == []


def test_a_command_that_a_signal_ends_ends_us_in_the_same_way(start, project):
    with start(["sh", "-c", "touch ready; exec sleep 100"]) as job:
        wait_for((project / "ready").exists, 60)
        job.process.terminate()
        assert job.result().status == -signal.SIGTERM


@pytest.mark.parametrize("from_keyboard", [True, False])
def test_an_interrupt_arrives_once(project, from_keyboard):
    terminal, theirs = pty.openpty()
    words = [*COMMAND, "run", "--", sys.executable, "-c", COUNTS_SIGNALS]
    takes_terminal = [sys.executable, "-c", "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"]
    if from_keyboard:
        process = subprocess.Popen([*takes_terminal, *words], stdin=theirs)
    else:
        process = subprocess.Popen(words, start_new_session=True)
    try:
        wait_for((project / "caught").exists, 60)
        if from_keyboard:
            os.write(terminal, b"\x03")
        else:
            process.send_signal(signal.SIGINT)
        wait_for((project / "caught").read_text)
    finally:
        process.terminate()
        status = process.wait(60)
        os.close(terminal)
        os.close(theirs)
    assert (status, (project / "caught").read_text()) == (9, "INT TERM")


def test_commands_that_cannot_start_give_the_statuses_of_a_shell(project):
    (project / "plain").write_text("exit 5\n")
    assert cli("run", "--", "no-such-program").status == 127
    assert cli("run", "--", "./plain").status == 126
    (project / "plain").chmod(0o755)
    assert cli("run", "--", "./plain").status == 5


def test_mistakes_in_the_command_line_start_nothing(project):
    assert "name the command" in cli("run", "--").err
    for flags in (["--output", "-"], ["--wait", "soon"], ["--endpont=x"]):
        assert cli("run", *flags, "--", "touch", "started").status == 2
    assert not (project / "started").exists()


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("OTELBRIDGE_CONTENT", "plenty", "OTELBRIDGE_CONTENT must be one of"),
        ("OTELBRIDGE_HOME", "file", "Name another folder in OTELBRIDGE_HOME"),
        ("OTEL_SDK_DISABLED", "true", "OTEL_SDK_DISABLED is true"),
    ],
)
def test_the_command_runs_untraced_if_tracing_cannot_begin(project, monkeypatch, name, value, cause):
    (project / "file").mkdir()
    (project / "file" / "state").touch()
    monkeypatch.setenv(name, value)
    result = cli("run", "--", "sh", "-c", "exit 6")
    assert result.status == 6
    assert "this run is not traced" in result.err
    assert cause in result.err


def hooked(command, folder, **variables):
    folder.mkdir()
    agents = [find_live(name).run_support() for name in ("claude-code", "codex", "opencode")]
    return with_hooks(command, {"PATH": os.environ["PATH"], **variables}, folder, agents)


@pytest.mark.parametrize(
    ("words", "added"),
    [
        (["claude", "-p", "it's $HOME *"], "--settings"),
        (["claude", "mcp", "list"], None),
        (["claude", "-p", "Go.", "--settings=mine.json"], None),
        (["codex", "exec", "Fix the hooks. Now."], "-c"),
        (["codex", "exec", "-c", "hooks.Stop=[]"], None),
    ],
)
@pytest.mark.parametrize("by_path", [False, True])
def test_hooks_are_added_only_where_they_do_no_harm(tmp_path, agent_programs, words, added, by_path):
    name, *own = words
    program = agent_programs.script(name, 'printf "%s\\n" "$@"')
    command, environment = hooked([str(program) if by_path else name, *own], tmp_path / "it's a [run]")
    got = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout.splitlines()
    assert got[-len(own) :] == own
    assert got[0] == (added or own[0])


def test_an_agent_has_the_path_without_our_folder_and_a_missing_one_stays_missing(tmp_path, agent_programs):
    agent_programs.script("claude", 'echo "$PATH"')
    command, environment = hooked(["sh", "-c", 'PATH="$PATH:$PATH" claude; command -v codex'], tmp_path / "run")
    output = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    assert output == f"{os.environ['PATH']}:{os.environ['PATH']}\n"


def test_opencode_keeps_the_configuration_of_the_user(tmp_path):
    content = '{"model": "a/b", /* mine */ "plugin": ["theirs"]}'
    _, environment = hooked(["true"], tmp_path / "run", OPENCODE_CONFIG="own.json", OPENCODE_CONFIG_CONTENT=content)
    ours = Path(tmp_path, "run", "otel-bridge-run.js").as_uri()
    assert environment["OPENCODE_CONFIG"] == "own.json"
    assert json.loads(environment["OPENCODE_CONFIG_CONTENT"]) == {"model": "a/b", "plugin": ["theirs", ours]}
