"""The real agents load the plugin, and a project's hooks that were written in another home."""

import json
import shutil
import subprocess
from contextlib import closing

import pytest
from inline_snapshot import snapshot

from otel_bridge.hook import spool
from tests.support import claude_cli, codex_cli, gemini_cli, opencode_cli
from tests.support.agent_programs import write_program
from tests.support.claude_cli import Say
from tests.support.live import kill_worker, spooled_in
from tests.support.places import ROOT, program
from tests.support.running import cli, wait_for
from tests.support.spans import assert_sound, tree

pytestmark = pytest.mark.real

GUARD = "if grep -q forbidden; then echo 'Not that.' >&2; exit 2; fi"
LONG_TEXT = "word " * 100_000  # more than a pipe holds


def arrived(read_spans, count):
    wait_for(lambda: len(read_spans()) >= count, 90, f"the arrival of {count} spans")
    spans = read_spans()
    assert_sound(spans)
    return spans


def run_as(colleague, *command, env=None):
    environment = env or colleague.env
    done = subprocess.run(command, env=environment, cwd=colleague.project, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def share(project, colleague, sink, agent):
    """Install for the project in the first home, and check it out in the second. The first home then goes."""
    assert cli("install", "--agent", agent, "--project", "--wrap-existing", "--endpoint", sink.url).status == 0
    colleague.check_out(project)
    shutil.rmtree(project.parent / "bridge")


def write_guard(project, file, event, settings=None):
    write_program(project / "guard.sh", GUARD)
    hooks = {"hooks": {event: [{"hooks": [{"type": "command", "command": "./guard.sh"}]}]}}
    (project / file).parent.mkdir()
    (project / file).write_text(json.dumps(hooks | (settings or {})))


def hook_complaints(home):
    """Return what Claude Code has noted of hooks in its transcripts, apart from the runs of Stop hooks."""
    rows = [json.loads(line) for path in home.glob(".claude/projects/*/*.jsonl") for line in path.open()]
    assert rows
    notes = [row["attachment"] for row in rows if row.get("attachment", {}).get("type", "").startswith("hook_")]
    return notes + [error for row in rows for error in row.get("hookErrors", [])]


def test_claude_code_installs_the_plugin_from_this_checkout(colleague, jaeger):
    with closing(claude_cli.Claude(colleague.home)) as claude:
        colleague.add_to_path(claude.env)
        for words in (["validate", ROOT], ["marketplace", "add", ROOT], ["install", "otel-bridge@otel-bridge"]):
            run_as(colleague, program("claude"), "plugin", *words, env=claude.env)

        assert claude.run(claude.script("Alone.", Say(LONG_TEXT))).strip() == LONG_TEXT.strip()
        assert hook_complaints(colleague.home) == []
        assert not colleague.state.exists()

        colleague.get_otel_bridge(jaeger.url)
        claude.run(claude.script("First.", Say("Next.", [claude_cli.bash("echo one")]), Say("Done.")))
        arrived(lambda: jaeger.spans("claude-code"), 4)
        assert "through the plugin otel-bridge@otel-bridge" in run_as(colleague, "otel-bridge", "status")

        run_as(colleague, "otel-bridge", "install")
        claude.run(claude.script("Second.", Say("Next.", [claude_cli.bash("echo two")]), Say("Done.")))
        spans = arrived(lambda: jaeger.spans("claude-code"), 8)

    run_as(colleague, "otel-bridge", "flush")
    assert ": 8 delivered, 0 waiting" in run_as(colleague, "otel-bridge", "status")
    assert [span["otel_bridge.timing"] for span in spans if span.kind == "tool"] == ["measured"] * 2
    assert hook_complaints(colleague.home) == []


def test_claude_code_in_a_second_home(project, colleague, sink):
    write_guard(project, ".claude/settings.json", "PreToolUse")
    share(project, colleague, sink, "claude-code")
    with closing(claude_cli.Claude(colleague.home)) as claude:
        colleague.add_to_path(claude.env)

        def assert_guarded():
            calls = [Say("Next.", [claude_cli.bash(f"echo {word}")]) for word in ("forbidden", "allowed")]
            claude.run(claude.script("Try.", *calls, Say(LONG_TEXT)))
            refused, allowed = claude.tool_results()
            assert "Not that." in refused
            assert allowed.startswith("allowed")
            assert hook_complaints(colleague.home) == []

        assert_guarded()
        assert not colleague.state.exists()
        colleague.get_otel_bridge(sink.url)
        assert_guarded()
    assert tree(arrived(lambda: sink.spans, 8)) == snapshot("""\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash [denied: blocked_by_hook]
    hook guard.sh [denied]
  chat claude-opus-5-6
  execute_tool Bash
    hook guard.sh
  chat claude-opus-5-6
""")


def test_codex_in_a_second_home(project, colleague, sink):
    write_guard(project, ".codex/hooks.json", "PreToolUse")
    colleague.check_out(project)
    with closing(codex_cli.Codex(colleague.home)) as codex:
        colleague.add_to_path(codex.env)
        (codex.folder / "config.toml").write_text(f'[projects."{codex.project}"]\ntrust_level = "trusted"\n')
        codex.trust_hooks()
        share(project, colleague, sink, "codex")

        def assert_guarded():
            codex.api.main = [codex_cli.Reply(calls=[codex_cli.shell("touch forbidden")]), codex_cli.Reply(LONG_TEXT)]
            assert '"type":"error"' not in codex.exec("Try it.")
            assert "hook: Not that" in json.dumps(codex.api.requests[-1])

        assert_guarded()
        codex.trust_hooks()
        assert_guarded()
        assert not colleague.state.exists()
        colleague.get_otel_bridge(sink.url)
        # The first hook would do this, but on a very busy machine it needs more than the three seconds that it has.
        run_as(colleague, "otel-bridge", "launcher")
        assert_guarded()
    assert tree(arrived(lambda: sink.spans, 4)) == snapshot("""\
invoke_agent codex
  chat gpt-5.5
  execute_tool exec_command [denied: blocked_by_hook]
  chat gpt-5.5
""")


def test_gemini_cli_in_a_second_home(project, colleague, sink):
    write_guard(project, ".gemini/settings.json", "BeforeTool", gemini_cli.SETTINGS)
    with closing(gemini_cli.Gemini(colleague.home)) as gemini:
        colleague.add_to_path(gemini.env)
        share(project, colleague, sink, "gemini-cli")

        def assert_guarded():
            gemini.run("Try.", main=[gemini_cli.shell("touch forbidden"), gemini_cli.shell("echo allowed"), "Done."])
            refused, allowed = gemini.told_to_model()
            assert refused == {"error": "Tool execution blocked: Not that."}
            assert "Output: allowed" in allowed["output"]

        assert_guarded()
        assert not colleague.state.exists()
        colleague.get_otel_bridge(sink.url)
        assert_guarded()
        assert tree(arrived(lambda: sink.spans, 8)) == snapshot("""\
invoke_agent gemini-cli
  chat gemini-2.5-pro
  execute_tool run_shell_command [denied: blocked_by_hook]
    hook guard.sh [denied]
  chat gemini-2.5-pro
  execute_tool run_shell_command
    hook guard.sh
  chat gemini-2.5-pro
""")

        run_as(colleague, "otel-bridge", "install", "--agent", "gemini-cli")
        assert_guarded()
    calls = [span for span in arrived(lambda: sink.spans, 16) if span.kind == "tool"]
    assert [call.attributes.keys() for call in calls[2:]] == [call.attributes.keys() for call in calls[:2]]
    assert [call["otel_bridge.timing"] for call in calls[2:]] == [call["otel_bridge.timing"] for call in calls[:2]]


def test_opencode_in_a_second_home(project, colleague, sink):
    share(project, colleague, sink, "opencode")
    with closing(opencode_cli.OpenCode(colleague.home)) as opencode:
        colleague.add_to_path(opencode.env)
        # OpenCode would fetch its plugin package for each folder of settings.
        shutil.copytree(colleague.home / ".config" / "opencode", colleague.project / ".opencode", dirs_exist_ok=True)
        opencode.run(opencode.script("Alone.", "Done."))
        assert not colleague.state.exists()

        colleague.get_otel_bridge(sink.url)
        opencode.run(opencode.script("First.", opencode_cli.bash("echo one"), "Done."))
        assert tree(arrived(lambda: sink.spans, 4)) == snapshot("""\
invoke_agent opencode
  chat mock-model
  execute_tool bash
  chat mock-model
""")

        run_as(colleague, "otel-bridge", "install", "--agent", "opencode")
        kill_worker(colleague.state)
        with spooled_in(colleague.state) as events:
            opencode.run(opencode.script("Second.", "Done."))
            wait_for(lambda: len(spool.waiting(colleague.state)) == 4)
    # The worker knows the two reports of an event by their equal payloads.
    shared = sorted(json.dumps(event["payload"]) for event in events if "shared" in event)
    assert sorted(json.dumps(event["payload"]) for event in events if "shared" not in event) == shared
