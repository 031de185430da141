"""The real Codex CLI runs our hooks, and the spans go to the real Jaeger. Nothing here calls `flush`."""

import json
import shutil

import pytest
from inline_snapshot import snapshot

from otel_bridge.sources.codex.live.hook_file import EVENTS
from tests.sources.codex.samples import CODEX
from tests.support.codex_cli import CODE_MODE_MODEL, Codex, Reply, agent_tool, shell, shell_from_script
from tests.support.live import Installed, kill_worker
from tests.support.places import program
from tests.support.running import cli, convert, wait_for
from tests.support.spans import assert_sound, by_id, one, tree
from tests.support.stored import stored_bytes

pytestmark = pytest.mark.real

GUARD = "grep -q forbidden && { echo 'Not that.' >&2; exit 2; }; exit 0"


@pytest.fixture
def codex(home, agent_programs):
    agent_programs.link("codex", program("codex"))
    running = Codex(home)
    yield running
    running.close()


def arrived(jaeger, count):
    def all_spans():
        spans = jaeger.spans("codex")
        return spans if len(spans) >= count else None

    spans = wait_for(all_spans, 60, f"the arrival of {count} spans")
    assert_sound(spans)
    return spans


def assert_import_sends_nothing(jaeger, spans):
    assert f"{len(spans)} of them had been imported before" in cli("import", "--close").err
    assert len(jaeger.spans("codex")) == len(spans)


def test_subagent_failing_command_and_kill(home, codex, jaeger):
    installed = Installed(home, "--endpoint", jaeger.url, agent="codex")
    codex.trust_hooks()
    assert codex.warnings == []
    codex.settings["model"] = CODE_MODE_MODEL
    codex.api.main = [
        Reply(calls=[agent_tool("spawn_agent", task_name="helper", message="Try it.", fork_turns="all")]),
        Reply(calls=[agent_tool("wait_agent", timeout_ms=100_000)]),
        Reply("It failed."),
        Reply(calls=[shell_from_script("touch begun; sleep 100")]),
    ]
    codex.api.subagent = [Reply(calls=[shell_from_script("sleep 2; exit 3")]), Reply("It failed.")]
    codex.exec("Delegate the job.")
    killed = codex.start_exec("resume", "--last", "Run the endless job.")
    wait_for((codex.project / "begun").exists, 60)
    wait_for(lambda: len(jaeger.spans("codex")) == 12, 60, "the model call of the round that still runs")
    codex.kill(killed)

    spans = arrived(jaeger, 14)
    assert tree(spans) == snapshot("""\
invoke_agent codex
  chat gpt-6.2-sol
  execute_tool spawn_agent
    invoke_agent default
      chat gpt-6.2-sol
      execute_tool exec
        execute_tool exec_command [error: tool_error]
      chat gpt-6.2-sol
  chat gpt-6.2-sol
  execute_tool wait_agent
  chat gpt-6.2-sol
invoke_agent codex [unfinished]
  chat gpt-6.2-sol
  execute_tool exec [unfinished]
""")
    assert one(spans, "execute_tool exec_command")["process.exit.code"] == 3
    assert sum(span.get("gen_ai.usage.input_tokens", 0) for span in spans) == sum(codex.api.input_tokens)
    assert {span["otel_bridge.timing"] for span in spans if span.kind == "model"} == {"measured"}
    assert_import_sends_nothing(jaeger, spans)
    assert b"dummy-key" not in stored_bytes(installed.state)


def test_hooks_run_only_once_they_are_trusted(home, codex, jaeger):
    Installed(home, "--endpoint", jaeger.url, agent="codex")
    codex.api.main = [Reply("Unseen."), Reply(calls=[shell("exit 1")]), Reply("Seen.")]
    codex.exec("Say something.")
    status = cli("status")
    assert status.status == 1
    assert "0 of ours trusted" in status.out
    assert "none yet" in status.out

    codex.trust_hooks()
    assert f"{len(EVENTS)} of ours trusted" in cli("status").out
    codex.exec("--ephemeral", "Say something.")
    assert tree(arrived(jaeger, 4)) == snapshot("""\
invoke_agent codex
  chat gpt-5.5
  execute_tool exec_command
  chat gpt-5.5
""")


def test_trusted_guard_guards_when_wrapped_after_uninstall_and_without_us(home, codex, jaeger):
    def is_blocked():
        codex.api.main = [Reply(calls=[shell("touch forbidden")]), Reply("Done.")]
        codex.exec("Try it.")
        return not (codex.project / "forbidden").exists() and "hook: Not that" in json.dumps(codex.api.requests[-1])

    guard = {"type": "command", "command": GUARD, "statusMessage": "Guarding…", "timeout": 30}
    hooks = codex.folder / "hooks.json"
    hooks.write_text(json.dumps({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [guard]}]}}))
    codex.trust_hooks()
    installed = Installed(home, "--endpoint", jaeger.url, "--wrap-existing", agent="codex")
    assert [hook["trustStatus"] for hook in codex.hooks()].count("trusted") == 1

    # Each event gets one more hook after ours, which moves when ours goes.
    values = json.loads(hooks.read_text())
    for groups in values["hooks"].values():
        groups.append({"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]})
    hooks.write_text(json.dumps(values))
    codex.trust_hooks()
    assert is_blocked()
    assert tree(arrived(jaeger, 5)) == snapshot("""\
invoke_agent codex
  chat gpt-5.5
  execute_tool exec_command [denied: blocked_by_hook]
    hook grep [denied]
  chat gpt-5.5
""")

    cli("install", "--agent", "codex", "--wrap-existing")
    assert {hook["trustStatus"] for hook in codex.hooks()} == {"trusted"}
    kill_worker(installed.state)
    shutil.rmtree(installed.state)
    assert is_blocked()

    assert cli("uninstall", "--agent", "codex").status == 0
    assert [hook["trustStatus"] for hook in codex.hooks()] == ["trusted"] * (len(EVENTS) + 1)
    assert is_blocked()


def test_migrated_rollouts_keep_their_span_ids(home, codex):
    recorded = home / "recorded"
    for case in ("v0.46.0_resume", "v0.98.0_resume", "v0.135.0_subagents_v1", "v0.135.0_auto_compact", "legacy_fork"):
        shutil.copytree(CODEX / case / "sessions", recorded, dirs_exist_ok=True)
    shutil.copytree(recorded, codex.folder / "sessions")
    assert codex.start("migrate-rollouts", "--apply").wait(100) == 0
    assert all(b'"paginated"' in path.read_bytes() for path in (codex.folder / "sessions").rglob("*.jsonl"))
    before = convert(recorded)
    after = convert("--agent", "codex")
    assert tree(after) == tree(before)
    assert by_id(after).keys() == by_id(before).keys()
