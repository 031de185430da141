"""The real OpenCode loads our plugin, and the spans go to the real Jaeger. Nothing here calls `flush`."""

import shutil
import subprocess
from contextlib import closing

import pytest
from inline_snapshot import snapshot

from otel_bridge.hook import spool
from tests.support.live import Installed
from tests.support.opencode_cli import API_KEY, OpenCode, bash, task
from tests.support.running import cli, convert, wait_for
from tests.support.spans import assert_sound, by_id, named, one, tree

pytestmark = pytest.mark.real


@pytest.fixture
def opencode(home):
    with closing(OpenCode(home)) as running:
        yield running


def arrived(jaeger, count):
    def all_spans():
        spans = jaeger.spans("opencode")
        return spans if len(spans) >= count else None

    spans = wait_for(all_spans, 120, f"the arrival of {count} spans")
    assert_sound(spans)
    return spans


def assert_import_sends_nothing(count, *flags):
    said = cli("import", *flags).err
    assert f"Read {count} spans" in said
    assert f"{count} of them had been imported before" in said


@pytest.mark.parametrize("name", ["opencode", "opencode-1.1.53"])
def test_a_subagent_and_a_failing_command(home, jaeger, name):
    Installed(home, "--endpoint", jaeger.url, agent="opencode")
    with closing(OpenCode(home, name)) as opencode:
        job = opencode.script("Look.", bash("echo found"), "Found.")
        opencode.run(opencode.script("Delegate.", task(job), bash("ls missing.txt"), "Done."))
        spans = arrived(jaeger, 10)
        session_id = one(spans, "invoke_agent opencode")["session.id"]
        command = [opencode.program, "export", session_id]
        with (home / "export.json").open("wb") as export:
            subprocess.run(command, env=opencode.environment(), stdout=export, check=True, timeout=120)

    assert tree(spans) == snapshot("""\
invoke_agent opencode
  chat mock-model
  execute_tool task
    invoke_agent general
      chat mock-model
      execute_tool bash
      chat mock-model
  chat mock-model
  execute_tool bash [error: tool_error]
  chat mock-model
""")
    assert one(spans, "invoke_agent opencode")["otel_bridge.usage.input_tokens"] == 5000
    assert [span["process.exit.code"] for span in named(spans, "execute_tool bash")] == [0, 2]
    assert_import_sends_nothing(10)
    exported = convert(home / "export.json")
    assert len(exported) == 6
    assert by_id(exported).keys() <= by_id(spans).keys()


def test_a_retry_a_wait_for_permission_and_a_kill(home, opencode, jaeger):
    Installed(home, "--endpoint", jaeger.url, agent="opencode")
    server = opencode.serve()
    session_id = opencode.ask_server("/session", {})["id"]
    job = opencode.script("Wait.", bash("sleep 300"))
    prompt = opencode.script("Go.", 503, bash("mkdir out"), task(job))
    opencode.ask_server(f"/session/{session_id}/prompt_async", {"parts": [{"type": "text", "text": prompt}]})
    (request,) = wait_for(lambda: opencode.ask_server("/permission"), 180, "the request for permission")
    opencode.ask_server(f"/permission/{request['id']}/reply", {"reply": "once"})
    wait_for(lambda: "sleep 300" in cli("show").out, 120, "the record of the subagent's command")
    arrived_early = wait_for(lambda: named(jaeger.spans("opencode"), "wait permission"), 120, "the wait's span")
    opencode.kill(server)

    spans = arrived(jaeger, 9)
    assert tree(spans) == snapshot("""\
invoke_agent opencode [unfinished]
  chat mock-model
  execute_tool bash
    wait permission
  chat mock-model
  execute_tool task [unfinished]
    invoke_agent general [unfinished]
      chat mock-model
      execute_tool bash [unfinished]
""")
    assert arrived_early[0]["otel_bridge.timing"] == "measured"
    assert named(spans, "chat mock-model")[0]["otel_bridge.retries"] == 1
    assert_import_sends_nothing(8, "--close")  # Only the plugin knows of the wait.


def test_the_plugin_passes_on_no_key_and_no_text_and_does_no_harm_without_otel_bridge(home, opencode, sink):
    # A plugin in another place is loaded for one run, without a change to any file of OpenCode's.
    installed = Installed(home, "--endpoint", sink.url, "--settings", home / "once.js", agent="opencode")
    opencode.config["plugin"] = [(home / "once.js").as_uri()]
    with installed.no_worker():
        opencode.run(opencode.script("Confidential.", bash("mkdir confidential")))
        wait_for(lambda: len(spool.waiting(installed.state)) >= 3)
        spooled = b"".join(path.read_bytes() for path in spool.waiting(installed.state))
    assert b"permission.asked" in spooled
    assert [word for word in (API_KEY.encode(), b"onfidential") if word in spooled] == []

    shutil.rmtree(home / "bridge")
    plugin = (home / "once.js").read_text()
    (home / "once.js").write_text(plugin.replace('const COMMAND = ["', 'const COMMAND = ["/gone'))
    opencode.log.unlink()
    opencode.run(opencode.script("Again.", bash("touch made"), "Made."))
    assert (opencode.project / "made").exists()
    assert "gone" not in opencode.log.read_text()
    assert not (home / "bridge").exists()
