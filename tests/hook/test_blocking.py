"""A wrapped guard blocks whatever has become of otel-bridge, and our part of its line stays out of sight."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from otel_bridge.assembly.hook_quotes import without_wrapping
from otel_bridge.install.hook_lines import SAFE_PREFIX
from tests.support.agent_programs import write_program
from tests.support.live import hook_environment
from tests.support.places import ROOT
from tests.support.running import COMMAND, cli, cli_process, convert

MANUAL = "\n".join(page.read_text("utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
CALL = {
    "session_id": "s1",
    "hook_event_name": "PreToolUse",
    "tool_input": {"command": "rm -rf build", "file_path": ".env"},
}
AGENT = "claude-code_2-1-358_harness"
GUARD = "echo 'No.' >&2; exit 2"
RELEASED_LAUNCH = '[ -x /v/py ] && [ -r /s/wrap.py ] && exec /v/py -I -S /s/wrap.py "$@"; exec "$@" # otel-bridge'
RELEASED_LINE = f'set -- "$0" -c {shlex.quote(GUARD)}; {RELEASED_LAUNCH}'


def hooks_of(installed, event="PreToolUse"):
    return json.loads(installed.settings.read_text())["hooks"][event][0]["hooks"]


def write_hooks(installed, *hooks, event="PreToolUse"):
    typed = [{"type": "command", **hook} for hook in hooks]
    installed.settings.write_text(json.dumps({"hooks": {event: [{"hooks": typed}]}}))


def wrap_existing(installed, **hook):
    write_hooks(installed, hook)
    cli("install", "--wrap-existing")
    return hooks_of(installed)[0]


def fire(installed, command, payload=CALL, **variables):
    with installed.no_worker():
        return installed.fire(payload, command, **variables)


def test_every_hook_line_in_the_manual_and_the_examples_has_the_safe_prefix():
    examples = "".join(path.read_text("utf-8") for path in ROOT.glob("examples/*.*"))
    lines = re.findall(r'"command": "(.*otel-bridge wrap.*)"', MANUAL + examples)
    assert lines
    assert [line for line in lines if not re.match(r"\$\(otel-bridge --version [^)]*\) ", line)] == []
    assert f"{SAFE_PREFIX} sh examples/guard.sh" in lines


@pytest.mark.parametrize("state", ["working", "missing", "without its package", "without its Python"])
def test_safe_prefix_runs_the_guard(installed, home, state):
    program = home / "my programs" / "otel-bridge"
    if state == "working":
        write_program(program, f'exec {shlex.join(COMMAND)} "$@"')
    elif state == "without its package":
        write_program(program, f"exec {shlex.quote(sys.executable)} -I -S -m otel_bridge")
    elif state == "without its Python":
        write_program(program, "").write_text("#!/gone/python\n")
    variables = {"PATH": f"{program.parent}:{os.defpath}", "OTELBRIDGE_HOME": str(home / "bridge")}
    done = fire(installed, f"{SAFE_PREFIX} sh {ROOT}/examples/guard.sh", AI_AGENT=AGENT, **variables)
    assert (done.returncode, done.stdout, done.stderr) == (2, b"", b"rm -rf is not allowed here\n")
    assert len(installed.spooled()) == (state == "working")


def test_decorated_guard_of_the_manual_blocks_without_the_package():
    (script,) = [block for block in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL) if "Leave .env" in block]
    done = subprocess.run([sys.executable, "-I", "-S", "-c", script], input=json.dumps(CALL).encode())
    assert done.returncode == 2


@pytest.mark.parametrize(("script", "expected"), [("exit 2", (2, "")), ("echo deny", (0, "deny\n")), ("true", (1, ""))])
def test_guard_runs_despite_a_mistake_in_the_options(script, expected):
    assert cli_process("wrap", "--nmae=guard", "--", "sh", "-c", script)[:2] == expected


def test_bare_prefix_is_warned_of(installed):
    write_hooks(installed, {"command": f"{SAFE_PREFIX} guard"})
    assert "warning" not in cli("install", "--wrap-existing").err
    assert hooks_of(installed)[0]["command"] == f"{SAFE_PREFIX} guard"
    write_hooks(installed, {"command": "otel-bridge wrap -- guard"})
    assert SAFE_PREFIX in cli("status").out
    assert SAFE_PREFIX in cli("install").err


def test_async_hook_runs_without_the_launchers_script(installed):
    line = wrap_existing(installed, command=GUARD, **{"async": True})["command"]
    (installed.state / "launcher" / "wrap.py").unlink()
    done = fire(installed, line)
    assert (done.returncode, done.stderr) == (2, b"No.\n")


@pytest.mark.parametrize(("command", "errors"), [(GUARD, "No.\n"), ("exit 2", "")])
def test_block_is_restated_with_the_original_command(installed, command, errors):
    done = fire(installed, wrap_existing(installed, command=command)["command"], AI_AGENT=AGENT)
    assert (done.returncode, done.stderr.decode()) == (2, errors)
    assert json.loads(done.stdout) == {"decision": "block", "reason": f"[{command}]: {errors or 'No stderr output'}"}


@pytest.mark.parametrize(
    ("command", "changes"),
    [
        ("echo No. >&2; exit 1", {}),
        ("echo No. >&2", {}),
        ("echo mine; exit 2", {}),
        ("head -c 3000000 /dev/zero >&2; exit 2", {}),
        (GUARD, {"hook_event_name": "Stop"}),
    ],
)
def test_anything_else_passes_as_it_is(installed, command, changes):
    line = wrap_existing(installed, command=command)["command"]
    wrapped = fire(installed, line, CALL | changes, AI_AGENT=AGENT)
    alone = fire(installed, command)
    assert (wrapped.returncode, wrapped.stdout, wrapped.stderr) == (alone.returncode, alone.stdout, alone.stderr)


@pytest.mark.parametrize("agent", ["", "claude-code_2-1-196_harness", "claude-code_next", "other_3-0-0_harness"])
def test_block_is_not_restated_for_another_agent_or_an_older_version(installed, agent):
    done = fire(installed, wrap_existing(installed, command=GUARD)["command"], AI_AGENT=agent)
    assert (done.returncode, done.stdout, done.stderr) == (2, b"", b"No.\n")


def test_background_child_keeps_stderr_and_is_not_waited_for(installed, project):
    command = "(until [ -e go ]; do sleep 0.02; done; echo late >&2) >/dev/null & exit 2"
    shell = ["/bin/sh", "-c", wrap_existing(installed, command=command)["command"]]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = hook_environment(AI_AGENT=AGENT)
    with installed.no_worker(), subprocess.Popen(shell, env=environment, **pipes) as process:
        try:
            process.stdin.write(json.dumps(CALL).encode())
            process.stdin.close()
            assert (process.wait(30), process.stdout.read()) == (2, b"")
        finally:
            (project / "go").touch()
        assert process.stderr.read() == b"late\n"


def test_hook_after_a_tool_call_keeps_its_name_until_uninstall(installed):
    write_hooks(installed, {"command": "lint"}, {"command": "test", "statusMessage": "Mine"}, event="PostToolUse")
    before = installed.settings.read_text()
    cli("install", "--wrap-existing")
    assert [hook["statusMessage"] for hook in hooks_of(installed, "PostToolUse")] == ["lint", "Mine"]
    cli("uninstall")
    assert installed.settings.read_text() == before


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_released_lines_are_recognised(installed, command):
    exec_form = {"command": "sh", "args": ["-c", RELEASED_LAUNCH, "sh", "guard", "a b"]}
    write_hooks(installed, {"command": RELEASED_LINE}, exec_form)
    cli(command)
    assert "wrap.py" not in installed.settings.read_text()
    assert installed.settings.read_text().count("wrap.sh") == (2 if command == "install" else 0)
    cli("uninstall")
    assert [(hook["command"], hook.get("args")) for hook in hooks_of(installed)] == [(GUARD, None), ("guard", ["a b"])]


@pytest.mark.parametrize(
    "hook",
    [
        {"command": "./guard.sh"},
        {"command": "[ -e 'x' ] && echo \"it's\" # one\nexit 2", "async": True},
        {"command": "sh", "args": ["guard.sh", "a b"]},
    ],
)
def test_our_part_is_taken_out_of_a_quoted_command(installed, hook):
    def message(hook):
        return f"PreToolUse:Bash hook error: [{' '.join([hook['command'], *hook.get('args', [])])}]: No [really].\n"

    assert without_wrapping(message(wrap_existing(installed, **hook))) == message(hook)


def test_show_and_spans_have_the_original_command(installed):
    session = installed.session()
    with installed.no_worker():
        session.prompt()
        call = session.start_call(command="rm -rf build")
        session.end_call(call, f"PreToolUse:Bash hook error: [{RELEASED_LINE}]: No.\n", failed=True)
        session.stop()
    (span,) = [span for span in convert(session.path, "--content", "full") if span.name == "execute_tool Bash"]
    assert span.outcome == "denied"
    assert f"[{GUARD}]: No." in span["gen_ai.tool.call.result"]
    assert "set --" not in cli("import", session.path, "--content", "full", "--output", "-").out
    shown = cli("show", session.path, "--trace", span.trace).out
    assert "Bash" in shown
    assert "set --" not in shown
