"""A wrapped hook behaves as it does alone, and becomes a span."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from functools import partial

import pytest
from inline_snapshot import snapshot

from otel_bridge.hook.launcher import wrapping
from tests.support.live import Installed, hook_environment, separate_install, without_privileges
from tests.support.places import ROOT
from tests.support.running import COMMAND, cli, cli_process, wait_for
from tests.support.spans import assert_sound, named, one, tree

PAYLOAD = b'{"session_id": "s1", "hook_event_name": "Stop", "text": "\xc3\xa9\\r\\n"}\r\n'


def wrap_existing(home, command, **fields):
    """Return the shell line that `install --wrap-existing` makes of `command`."""
    path = home / "wrapped.json"
    path.write_text(json.dumps({"hooks": {"Any": [{"hooks": [{"type": "command", "command": command, **fields}]}]}}))
    assert cli("install", "--settings", path, "--wrap-existing").status == 0
    hook = json.loads(path.read_text())["hooks"]["Any"][0]["hooks"][0]
    return f"exec {shlex.join([hook['command'], *hook['args']])}" if "args" in hook else hook["command"]


@pytest.fixture(params=["prefix", "launcher"])
def wrap(request, home, installed):
    def prefixed(command):
        return f"exec {shlex.join([*COMMAND, 'wrap', '--', '/bin/sh', '-c', command])}"

    with installed.no_worker():
        yield prefixed if request.param == "prefix" else partial(wrap_existing, home)


def start(line, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = hook_environment(OTELBRIDGE_HOME=os.environ["OTELBRIDGE_HOME"], PYTHONPATH="theirs")
    return subprocess.Popen(["/bin/sh", "-c", line], env=environment, **pipes | options)


def run(line, payload=PAYLOAD, **options):
    with start(line, **options) as process:
        return (*process.communicate(payload, timeout=60), process.returncode)


@pytest.mark.parametrize(
    "command",
    [
        "cat; echo oops >&2; exit 2",
        "printf '\\377\\000no newline'; exit 77",
        "pwd; umask; env | grep -v '^_=' | sort",
        "printf '[%s]' '' 'a b' \"$HOME\" \\; \"it's\" # comment\necho second line",
        "no-such-program",
        "kill -TERM $$",
        "kill -KILL $$",
        "yes | head -n 1",
        "head -c 3000000 /dev/zero",
        "for n in 3 4 5 6 7 8 9; do (: <&$n) 2>/dev/null && echo $n is open; done",
    ],
)
def test_same_output_and_status_as_alone(wrap, installed, command):
    assert run(wrap(command)) == run(command)
    assert installed.spooled()[0]["payload"] == json.loads(PAYLOAD)


@pytest.mark.parametrize("command", ["cat", "true", "head -c 5"])
def test_large_input_whether_read_or_not(wrap, installed, command):
    payload = json.dumps(json.loads(PAYLOAD) | {"text": "x" * 3_000_000}).encode()
    assert run(wrap(command), payload) == run(command, payload)
    assert len(installed.spooled()) == 1


def test_output_and_errors_on_one_pipe_keep_their_order(wrap):
    assert run(wrap("echo 1; echo 2 >&2; echo 3"), stderr=subprocess.STDOUT)[0] == b"1\n2\n3\n"


def test_input_that_comes_late_or_never(wrap, installed):
    with start(wrap("echo ready; cat")) as process:
        assert process.stdout.readline() == b"ready\n"
        assert process.communicate(PAYLOAD)[0] == PAYLOAD
    output, _, status = run(f"exec <&-; {wrap('echo alone')}", None)
    assert (output, status) == (b"alone\n", 0)
    assert len(installed.spooled()) == 1


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_signals_reach_the_hook(wrap, installed, name):
    script = f"trap 'echo got it; exit 3' {name}; cat >/dev/null; echo ready; while :; do sleep 0.02; done"
    number = getattr(signal, f"SIG{name}")
    with start(wrap(script), preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        process.stdin.write(PAYLOAD)
        process.stdin.close()
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        assert (process.stdout.read(), process.wait()) == (b"got it\n", 3)
    assert installed.spooled()[0]["hook"]["exit_code"] == 3


def test_sigkill_of_the_wrapper_does_not_reach_the_hook(wrap, project):
    with start(wrap("echo ready; until [ -e go ]; do sleep 0.02; done; touch survived")) as process:
        process.stdout.readline()
        process.kill()
    (project / "go").touch()
    assert wait_for((project / "survived").exists)


@pytest.mark.parametrize("redirection", ["", ">/dev/null 2>&1"], ids=["holding stdout", "redirected"])
def test_does_not_wait_for_background_children(wrap, installed, project, redirection):
    later = "(until [ -e go ]; do sleep 0.02; done; echo late; touch ended)"
    with start(wrap(f"{later} {redirection} & echo early")) as process:
        try:
            process.stdin.write(PAYLOAD)
            process.stdin.close()
            assert process.wait(30) == 0
            assert len(installed.spooled()) == 1
            if redirection:
                assert process.stdout.read() == b"early\n"  # nothing of ours holds the pipe
        finally:
            (project / "go").touch()
        assert process.stdout.read() == (b"" if redirection else b"early\nlate\n")
    wait_for((project / "ended").exists)


def test_read_only_state_changes_nothing(wrap, home):
    line = wrap("cat; exit 2")
    subprocess.run(["chmod", "-R", "a-w", home / "bridge"], check=True)
    try:
        assert run(without_privileges(line)) == (PAYLOAD, b"", 2)
    finally:
        subprocess.run(["chmod", "-R", "u+w", home / "bridge"], check=True)


def test_program_named_directly(installed, project):
    (project / "plain").write_text('echo "no #! $1"')
    with installed.no_worker():
        assert cli_process("wrap", "--", "./plain").status == 126
        (project / "plain").chmod(0o755)
        assert cli_process("wrap", "./plain", "--name").out == "no #! --name\n"
        assert cli_process("wrap", "--name", "mine", "--", "./absent", stdin=PAYLOAD).status == 127
    assert [(each["hook"]["name"], each["hook"]["verdict"]) for each in installed.spooled()] == [("mine", "error")]


def test_prefix_names_its_agent(installed):
    with installed.no_worker():
        assert cli_process("wrap", "--agent", "other", "--", "cat", stdin=PAYLOAD).out == PAYLOAD.decode()
        cli_process("wrap", "--", "cat", stdin=PAYLOAD)
    assert [event["agent"] for event in installed.spooled()] == ["other", "claude-code"]


@pytest.mark.parametrize("arguments", [[], ["--"], ["--name"], ["--agent"], ["--bogus", "--", "true"]])
def test_mistake_in_the_line_never_exits_2(arguments):
    result = cli("wrap", *arguments)
    assert (result.status, result.out, result.err[:6]) == (1, "", "error:")


def test_launcher_runs_the_hook_after_each_part_of_ours_is_removed(home, sink):
    python, package = separate_install(home / "my venv")
    (home / ".claude").mkdir()
    hooks = [{"type": "command", "command": "cat; exit 2"}]
    (home / ".claude" / "settings.json").write_text(json.dumps({"hooks": {"Any": [{"hooks": hooks}]}}))
    installed = Installed(home, "--endpoint", sink.url, "--wrap-existing", python=python)
    launcher = installed.state / "launcher"
    for path in (package, launcher / "child.py", launcher, home / "my venv"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
        assert run(installed.command("Any")) == (PAYLOAD, b"", 2), path


def test_exec_form(home, installed):
    with installed.no_worker():
        assert run(wrap_existing(home, "printf", args=["[%s]", "$HOME", "a b"]))[0] == b"[$HOME][a b]"
    assert installed.spooled()[0]["hook"]["name"] == "printf"


def test_portable_runner_for_windows(capfdbinary):
    script = "import sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); sys.exit(2)"
    assert wrapping.run_portably([sys.executable, "-c", script], {}, PAYLOAD, True) == (2, PAYLOAD, PAYLOAD)
    assert capfdbinary.readouterr().out == PAYLOAD


def test_spans_sit_under_what_set_them_off(home, worker, sink):
    session = worker.session()

    def hook(command, event, options=None, **fields):
        line = wrap_existing(home, command, **(options or {}))
        return run(line, json.dumps(session.payload(event, **fields)).encode())

    hook("true", "SessionStart", source="startup")
    session.prompt_id = "blocked"
    hook("grep -q nothing || exit 2", "UserPromptSubmit", prompt="No.")
    session.prompt()
    hook("sh -c 'exit 2'", "UserPromptSubmit", {"async": True}, prompt="Do it.")  # which blocks nothing
    call = session.start_call(command="rm -rf /home/dev/shop")
    assert hook(f"sh {ROOT}/examples/guard.sh", "PreToolUse", **call)[1:] == (b"rm -rf is not allowed here\n", 2)
    session.end_call(call, "Blocked.", failed=True)
    hook("sleep 0.2", "Stop")
    session.stop()
    worker.deliver(11)
    assert_sound(sink.spans)
    assert tree(sink.spans) == snapshot("""\
warmup
  hook true
invoke_agent claude-code [denied]
  hook grep [denied]
invoke_agent claude-code
  chat claude-sonnet-4-5
  hook sh [error: hook_error]
  execute_tool Bash [error: tool_error]
    hook guard.sh [denied]
  chat claude-sonnet-4-5
  hook sleep
""")
    assert one(sink.spans, "hook sleep").ms >= 200
    assert not [span.name for span in sink.spans if span.get("otel_bridge.match")]


def test_traceparent_names_the_hooks_own_span_once_the_worker_knows_the_trace(home, worker, sink):
    line = wrap_existing(home, 'echo "$TRACEPARENT"')
    session = worker.session()
    session.prompt()
    call = session.start_call("mcp__crm__find", agent_id="an argument", session_id="another")
    payload = json.dumps(session.payload("PreToolUse", **call)).encode()
    assert run(line, payload)[0] == b"\n"
    worker.step()
    traceparent = run(line, payload)[0].decode()
    session.end_call(call)
    session.stop()
    worker.deliver()
    second = named(sink.spans, "hook echo")[1]
    assert traceparent == f"00-{second.trace}-{second.id}-01\n"
    assert second.parent == one(sink.spans, "execute_tool mcp__crm__find").id
