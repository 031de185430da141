"""The real Gemini CLI runs our hooks, and the spans go to the real Jaeger. Nothing here calls `flush`."""

import json
import shutil

import pytest
from inline_snapshot import snapshot

from tests.support.agent_programs import write_program
from tests.support.gemini_cli import COMPLETE, Call, Gemini, delegate, shell
from tests.support.live import Installed, kill_worker
from tests.support.running import cli, wait_for
from tests.support.spans import assert_sound, named, one, tree
from tests.support.stored import stored_bytes

pytestmark = pytest.mark.real


@pytest.fixture
def gemini(home):
    running = Gemini(home, home / "the user's shop")  # The CLI pastes this path into the commands of hooks.
    yield running
    running.close()


def arrived(read_spans, count):
    def all_spans():
        spans = read_spans()
        return spans if len(spans) >= count else None

    spans = wait_for(all_spans, 60, f"the arrival of {count} spans")
    assert_sound(spans)
    return spans


def test_a_subagent_a_failing_command_and_a_kill(home, gemini, jaeger):
    installed = Installed(home, "--endpoint", jaeger.url, agent="gemini-cli")
    write = Call("write_file", {"file_path": "note.txt", "content": "A secret recipe."})
    gemini.run("Delegate.", main=[delegate("chores"), shell("ls missing.txt"), "Done."], chores=[write, COMPLETE])
    gemini.start("Wait.", "--resume", "latest", main=[delegate("wait")], wait=[shell("touch started && sleep 300")])
    wait_for((gemini.project / "started").exists, 200, "the start of the long command")
    gemini.kill()

    spans = arrived(lambda: jaeger.spans("gemini-cli"), 17)
    assert tree(spans) == snapshot("""\
invoke_agent gemini-cli
  chat gemini-2.5-pro
  execute_tool invoke_agent
    invoke_agent generalist
      chat gemini-2.5-pro
      execute_tool write_file
      chat gemini-2.5-pro
      execute_tool complete_task
  chat gemini-2.5-pro
  execute_tool run_shell_command [error: tool_error]
  chat gemini-2.5-pro
invoke_agent gemini-cli [unfinished]
  chat gemini-2.5-pro
  execute_tool invoke_agent [unfinished]
    invoke_agent generalist [unfinished]
      chat gemini-2.5-pro
      execute_tool run_shell_command [unfinished]
""")
    first, second = named(spans, "invoke_agent gemini-cli")
    assert [(trace, span) for trace, span, _ in second.links] == [(first.trace, first.id)]
    assert first["otel_bridge.usage.input_tokens"] == sum(range(1001, 1006))
    assert first["otel_bridge.project"] == "the user's shop"
    calls = [span for span in spans if span.kind == "tool" and span.trace == first.trace]
    assert {call["otel_bridge.timing"] for call in calls} == {"measured"}
    assert named(spans, "execute_tool run_shell_command")[0]["process.exit.code"] == 2

    assert "17 of them had been imported before" in cli("import", "--close").err
    assert len(jaeger.spans("gemini-cli")) == 17
    stored = stored_bytes(installed.state)
    assert gemini.env["GEMINI_API_KEY"].encode() not in stored
    assert b"A secret recipe." not in stored


def test_a_wrapped_guard_guards_with_and_without_otel_bridge(home, gemini, sink):
    write_program(gemini.project / "guard.sh", "if grep -q forbidden; then echo 'Not that.' >&2; exit 2; fi")
    write_program(gemini.project / "disabled.sh", "echo 'This must not run.' >&2; exit 2")
    hooks = [{"type": "command", "command": f"$GEMINI_PROJECT_DIR/{name}.sh"} for name in ("guard", "disabled")]
    settings = {"hooks": {"BeforeTool": [{"hooks": hooks}]}, "hooksConfig": {"disabled": [hooks[1]["command"]]}}
    (home / ".gemini").mkdir()
    (home / ".gemini" / "settings.json").write_text(f"// These are my own hooks.\n{json.dumps(settings, indent=2)}")
    installed = Installed(home, "--endpoint", sink.url, "--wrap-existing", agent="gemini-cli")

    def assert_guarded():
        gemini.run("Try.", main=[shell("touch forbidden"), shell("echo allowed"), "Done."])
        refused, allowed = gemini.told_to_model()
        assert refused == {"error": "Tool execution blocked: Not that."}
        assert "Output: allowed" in allowed["output"]
        assert not (gemini.project / "forbidden").exists()

    assert_guarded()
    spans = arrived(lambda: sink.spans, 8)
    assert tree(spans) == snapshot("""\
invoke_agent gemini-cli
  chat gemini-2.5-pro
  execute_tool run_shell_command [denied: blocked_by_hook]
    hook guard.sh [denied]
  chat gemini-2.5-pro
  execute_tool run_shell_command
    hook guard.sh
  chat gemini-2.5-pro
""")
    assert one(spans, "invoke_agent gemini-cli")["otel_bridge.timing"] == "measured"

    kill_worker(installed.state)
    shutil.rmtree(installed.state)
    assert_guarded()
