"""`run` traces the real agents into the real Jaeger, each in a PID namespace that ends with it."""

import json
import os
import shlex

import pytest
from inline_snapshot import snapshot

from otel_bridge.worker.status import WorkerStatus
from tests.running.jobs import CONTAINER, TRACE, TRACEPARENT, Job, assert_under_the_caller, spans_in
from tests.support import codex_cli, gemini_cli, opencode_cli
from tests.support.claude_cli import Claude, Say, agent, bash
from tests.support.live import Installed
from tests.support.places import program
from tests.support.running import cli, wait_for
from tests.support.spans import by_id, tree

pytestmark = pytest.mark.real

# An agent writes the record of a call a moment after it has started the call.
ENDLESS = "sleep 3; echo begun > begun; sleep 200"


@pytest.fixture
def claude(home):
    running = Claude(home)
    yield running
    running.close()


@pytest.fixture
def codex(home):
    running = codex_cli.Codex(home)
    yield running
    running.close()


@pytest.fixture
def gemini(home):
    running = gemini_cli.Gemini(home)
    yield running
    running.close()


@pytest.fixture
def opencode(home):
    running = opencode_cli.OpenCode(home)
    yield running
    running.close()


class Container:
    """Runs jobs whose PATH has the agents that the test has linked."""

    def __init__(self, home, jaeger, programs):
        self._home = home
        self._jaeger = jaeger
        self._programs = programs
        self._output = home / "spans.jsonl"

    def link(self, name):
        self._programs.link(name, program(name).resolve())

    def start(self, command, environment):
        environment = environment | {
            "PATH": f"{self._programs.folder}{os.pathsep}{environment['PATH']}",
            "OTELBRIDGE_HOME": os.environ["OTELBRIDGE_HOME"],
            "TRACEPARENT": TRACEPARENT,
        }
        flags = ["--endpoint", self._jaeger.url, "--output", self._output]
        return Job(flags, command, environment, self._home / "project", CONTAINER)

    def run(self, command, environment, rounds=1):
        with self.start(command, environment) as job:
            return self._spans(job.result(), 0, rounds)

    def run_and_kill(self, command, environment, name):
        """Send SIGKILL to the agent while its endless command runs."""
        with self.start(command, environment) as job:
            wait_for((self._home / "project" / "begun").exists, 200)
            wait_for(self._output.read_text, 60, "the first span")
            _, *started = job.descendants()
            next(each for each in started if name in map(os.path.basename, each.cmdline()[:3])).kill()
            return self._spans(job.result(), 137, 1)

    def _spans(self, result, status, rounds):
        """Return the spans in Jaeger. Nothing is alive any more that could still send one."""
        assert result.status == status, result.err
        assert "otel-bridge: warning" not in result.err
        written = by_id(spans_in(self._output))
        assert f"Delivered {len(written)} spans" in result.err
        wait_for(lambda: written.keys() <= by_id(self._jaeger.trace(TRACE)).keys(), 30, "Jaeger's storing of spans")
        spans = self._jaeger.trace(TRACE)
        assert len(spans) == len(written)
        assert_under_the_caller(spans, rounds)
        return spans


@pytest.fixture
def container(home, jaeger, agent_programs):
    return Container(home, jaeger, agent_programs)


def script(*commands):
    return ["sh", "-ec", "; ".join(shlex.join(map(str, command)) for command in [*commands, ["true"]])]


def timings(spans, kind):
    return {span["otel_bridge.timing"] for span in spans if span.kind == kind}


def assert_the_worker_heard_nothing(installed):
    assert WorkerStatus.read(installed.state) == WorkerStatus()
    assert installed.spooled() == []


def test_claude_code_from_a_script_keeps_its_settings_and_its_guard(claude, container):
    container.link("claude")
    claude.add_hook("PreToolUse", command="grep -q forbidden && { echo 'Not that.' >&2; exit 2; }; exit 0")
    before = claude.settings.read_bytes()
    claude.script("Go.", Say("", [agent("Help.")]), Say("", [bash("echo forbidden")]), Say("Done."))
    claude.script("Help.", Say("", [bash("cat missing")]), Say("It failed."))
    claude.script("Unsaved.", Say("", [bash("echo hello")]), Say("Done."))
    commands = script(["claude", "-p", "Go."], ["claude", "-p", "Unsaved.", "--no-session-persistence"])
    assert tree(container.run(commands, claude.env, rounds=2)) == snapshot("""\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Bash [error: tool_error]
      chat claude-opus-5-6
  chat claude-opus-5-6
  execute_tool Bash [denied: blocked_by_hook]
    hook grep [denied]
  chat claude-opus-5-6
invoke_agent claude-code
  execute_tool Bash
""")
    assert claude.settings.read_bytes() == before


def test_bare_claude_code_sends_only_the_rounds_of_this_run(claude, container):
    claude.run(claude.script("Earlier.", Say("Done.")), "--bare")
    claude.script("Go.", Say("", [bash("echo hello")]), Say("Done."))
    claude.script("Again.", Say("Done."))
    bare = [program("claude"), "--bare", "-p"]
    spans = container.run(script([*bare, "Go.", "--continue"], [*bare, "Again."]), claude.env, rounds=2)
    assert tree(spans) == snapshot("""\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
invoke_agent claude-code
  chat claude-opus-5-6
""")


@pytest.mark.parametrize("flags", [[], ["--bare"]], ids=["with hooks", "bare"])
def test_killed_claude_code(claude, container, flags):
    container.link("claude")
    claude.script("Go.", Say("", [bash("echo hello")]), Say("", [bash(ENDLESS)]))
    command = ["claude", *flags, "-p", "Go.", "--allowedTools", "Bash", "Write", "--permission-mode", "acceptEdits"]
    assert tree(container.run_and_kill(command, claude.env, "claude")) == snapshot("""\
invoke_agent claude-code [unfinished]
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  execute_tool Bash [unfinished]
""")


def test_claude_code_with_installed_hooks_is_sent_once(home, claude, container, jaeger):
    container.link("claude")
    claude.add_hook("PreToolUse", command="true")
    installed = Installed(home, "--endpoint", jaeger.url, "--wrap-existing")
    claude.script("Go.", Say("", [bash("echo hello")]), Say("Done."))
    spans = container.run(["claude", "-p", "Go."], claude.env)
    assert tree(spans) == snapshot("""\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
    hook true
  chat claude-opus-5-6
""")
    assert_the_worker_heard_nothing(installed)
    assert "Delivered" not in cli("import", "--close").err
    assert len(jaeger.spans("claude-code")) == len(spans)


def test_codex_from_a_script_with_a_subagent_and_without_a_rollout(codex, container):
    container.link("codex")
    untrusted = {"type": "command", "command": "touch untrusted"}
    (codex.folder / "hooks.json").write_text(json.dumps({"hooks": {"Stop": [{"hooks": [untrusted]}]}}))
    codex.settings["model"] = codex_cli.CODE_MODE_MODEL
    codex.api.main = [
        codex_cli.Reply(calls=[codex_cli.agent_tool("spawn_agent", task_name="helper", message="Try it.")]),
        codex_cli.Reply(calls=[codex_cli.agent_tool("wait_agent", timeout_ms=100_000)]),
        codex_cli.Reply("It failed."),
        codex_cli.Reply("Hello."),
    ]
    codex.api.subagent = [codex_cli.Reply(calls=[codex_cli.shell_from_script("exit 3")]), codex_cli.Reply("Failed.")]
    _, *words = codex.command("exec", "--skip-git-repo-check")
    commands = script(["codex", *words, "Delegate."], ["codex", *words, "--ephemeral", "Greet."])
    spans = container.run(commands, codex.env, rounds=2)
    assert sorted(span.name for span in spans if span.kind != "model") == snapshot(
        [
            "execute_tool exec",
            "execute_tool exec_command",
            "execute_tool spawn_agent",
            "execute_tool wait_agent",
            "invoke_agent codex",
            "invoke_agent codex",
            "invoke_agent default",
        ]
    )
    assert sum(span.get("gen_ai.usage.input_tokens", 0) for span in spans) == sum(codex.api.input_tokens)
    assert timings(spans, "model") == {"measured"}
    assert not (codex.project / "untrusted").exists()
    assert not (codex.folder / "config.toml").exists()


@pytest.mark.parametrize("has_hooks", [True, False], ids=["with hooks", "by its path in a script"])
def test_killed_codex(codex, container, has_hooks):
    codex.api.main = [codex_cli.Reply(calls=[codex_cli.shell(each)]) for each in ("true", ENDLESS)]
    command = codex.command("exec", "--skip-git-repo-check", "Go.")
    spans = container.run_and_kill(command if has_hooks else script(command), codex.env, "codex")
    assert tree(spans) == snapshot("""\
invoke_agent codex [unfinished]
  chat gpt-5.5
  execute_tool exec_command
  chat gpt-5.5
  execute_tool exec_command [unfinished]
""")
    assert (timings(spans, "model") == {"measured"}) == has_hooks


def test_codex_with_installed_hooks_is_sent_once(home, codex, container, jaeger):
    container.link("codex")
    installed = Installed(home, "--endpoint", jaeger.url, agent="codex")
    codex.trust_hooks()
    codex.api.main = [codex_cli.Reply(calls=[codex_cli.shell("exit 3")]), codex_cli.Reply("Done.")]
    spans = container.run(codex.command("exec", "--skip-git-repo-check", "Go."), codex.env)
    assert tree(spans) == snapshot("""\
invoke_agent codex
  chat gpt-5.5
  execute_tool exec_command [error: tool_error]
  chat gpt-5.5
""")
    assert_the_worker_heard_nothing(installed)
    assert "Delivered" not in cli("import", "--close").err


def test_gemini_cli_from_a_script(gemini, container):
    del gemini.env["GEMINI_CLI_NO_RELAUNCH"]  # Users' CLI starts itself again, in a second process.
    replies = {"main": [gemini_cli.delegate("a"), "Done."], "a": [gemini_cli.shell("exit 3"), gemini_cli.COMPLETE]}
    assert tree(container.run(script(gemini.command("Go.", **replies)), gemini.env)) == snapshot("""\
invoke_agent gemini-cli
  chat gemini-2.5-pro
  execute_tool invoke_agent
    invoke_agent generalist
      chat gemini-2.5-pro
      execute_tool run_shell_command [error: tool_error]
      chat gemini-2.5-pro
      execute_tool complete_task
  chat gemini-2.5-pro
""")


def test_killed_gemini_cli_with_installed_hooks_on_github(home, gemini, container, jaeger):
    installed = Installed(home, "--endpoint", jaeger.url, agent="gemini-cli")
    command = gemini.command("Go.", main=[gemini_cli.shell("true"), gemini_cli.shell(ENDLESS)])
    # With this variable, the CLI keeps nearly all others from its hooks.
    spans = container.run_and_kill(command, gemini.env | {"GITHUB_SHA": "0" * 40}, "gemini")
    assert tree(spans) == snapshot("""\
invoke_agent gemini-cli [unfinished]
  chat gemini-2.5-pro
  execute_tool run_shell_command
  chat gemini-2.5-pro
  execute_tool run_shell_command [unfinished]
""")
    assert "measured" in timings(spans, "tool")
    assert_the_worker_heard_nothing(installed)


def test_opencode_from_a_script(opencode, container):
    opencode.script("Go.", opencode_cli.task("Help."), "Done.")
    opencode.script("Help.", opencode_cli.bash("exit 3"), "It failed.")
    assert tree(container.run(script([opencode.program, "run", "Go."]), opencode.environment())) == snapshot("""\
invoke_agent opencode
  chat mock-model
  execute_tool task
    invoke_agent general
      chat mock-model
      execute_tool bash [error: tool_error]
      chat mock-model
  chat mock-model
""")


def test_killed_opencode_with_an_installed_plugin(home, opencode, container, jaeger):
    installed = Installed(home, "--endpoint", jaeger.url, agent="opencode")
    opencode.script("Go.", opencode_cli.bash("true"), opencode_cli.bash(ENDLESS))
    spans = container.run_and_kill([opencode.program, "run", "Go."], opencode.environment(), "opencode")
    assert tree(spans) == snapshot("""\
invoke_agent opencode [unfinished]
  chat mock-model
  execute_tool bash
  chat mock-model
  execute_tool bash [unfinished]
""")
    assert_the_worker_heard_nothing(installed)
