"""The real Claude Code CLI runs our hooks, and the spans go to the real Jaeger. Nothing here calls `flush`."""

import os
import shlex
import subprocess
import sys
import time

import psutil
import pytest
from inline_snapshot import snapshot

from otel_bridge.worker.status import WorkerStatus
from tests.support.claude_cli import COMPACT, Claude, Say, agent, bash
from tests.support.live import Installed
from tests.support.places import ROOT, program
from tests.support.projects import level_of, set_in_repository
from tests.support.running import COMMAND, cli, convert, wait_for
from tests.support.sink import Sink
from tests.support.spans import assert_sound, by_id, named, one, tree

pytestmark = pytest.mark.real


@pytest.fixture
def claude(home):
    running = Claude(home)
    running.env["OTELBRIDGE_HOME"] = os.environ["OTELBRIDGE_HOME"]  # for `wrap` and the decorator
    yield running
    running.close()


def arrived(jaeger, count, timeout=30):
    def all_spans():
        spans = jaeger.spans("claude-code")
        return spans if len(spans) >= count else None

    spans = wait_for(all_spans, timeout, f"the arrival of {count} spans")
    assert_sound(spans)
    return spans


def outline(spans):
    """Draw the tree without the model's name, which is the CLI's choice."""

    def label(span):
        name = "chat" if span.kind == "model" else span.name
        return name if span.outcome == "ok" else f"{name} [{span.outcome}]"

    return tree(spans, label)


def test_parallel_tools(home, claude, collector, jaeger):
    Installed(home, "--endpoint", collector.url, "--content", "summary")
    for name in "ab":
        os.mkfifo(claude.project / name)
    process = claude.start(claude.script("Read both.", Say("Reading.", [bash("cat a"), bash("cat b")]), Say("Read.")))
    with (claude.project / "a").open("w") as slow:
        (claude.project / "b").write_text("b")
        early = wait_for(lambda: named(jaeger.spans("claude-code"), "execute_tool Bash"))
        assert [span["otel_bridge.summary"] for span in early] == ["cat b"]  # while the round still runs
        slow.write("a")
    assert process.wait(60) == 0
    spans = arrived(jaeger, 5)
    assert outline(spans) == snapshot("""\
invoke_agent claude-code
  chat
  execute_tool Bash
  execute_tool Bash
  chat
""")
    calls = {span["otel_bridge.summary"]: span for span in named(spans, "execute_tool Bash")}
    assert calls["cat a"].start < calls["cat b"].end < calls["cat a"].end
    assert {span["otel_bridge.timing"] for span in spans} == {"measured"}


def test_nested_subagents_are_not_sent_again_by_import(home, claude, jaeger):
    installed = Installed(home, "--endpoint", jaeger.url)
    Installed(home, "--settings", claude.project / ".claude" / "settings.json")
    inner = claude.script("Inner job.", Say("On it.", [bash("echo deep")]), Say("Inner done."))
    outer = claude.script("Outer job.", Say("Passing on.", [agent(inner)]), Say("Outer done."))
    claude.run(claude.script("Delegate.", Say("Delegating.", [agent(outer)]), Say("Done.")))
    spans = arrived(jaeger, 12)
    assert outline(spans) == snapshot("""\
invoke_agent claude-code
  chat
  execute_tool Agent
    invoke_agent general-purpose
      chat
      execute_tool Agent
        invoke_agent general-purpose
          chat
          execute_tool Bash
          chat
      chat
  chat
""")
    assert {(s.trace, s.id, s.parent) for s in spans} == {
        (s.trace, s.id, s.parent) for s in convert(installed.projects)
    }
    assert "12 of them had been imported before" in cli("import").err


def test_background_subagent(home, claude, jaeger):
    Installed(home, "--endpoint", jaeger.url)
    job = claude.script("Slow job.", Say("On it.", [bash("sleep 2")]), Say("Job done."))
    claude.script("<task-notification>", Say("Noted."))
    claude.run(claude.script("Start it.", Say("Starting.", [agent(job, background=True)]), Say("Started.")))
    spans = arrived(jaeger, 10)
    assert outline(spans) == snapshot("""\
invoke_agent claude-code
  chat
  execute_tool Agent
    invoke_agent general-purpose
      chat
      execute_tool Bash
      chat
  chat
invoke_agent claude-code
  chat
""")
    (first, woken) = named(spans, "invoke_agent claude-code")
    background = one(spans, "invoke_agent general-purpose")
    assert background.end > first.end
    assert background.id in [target for _, target, _ in woken.links]


@pytest.mark.parametrize("how", ["prefix", "wrap-existing", "wrap-existing, exec form"])
def test_blocking_wrapped_hook(home, claude, jaeger, how):
    guard = ["sh", str(ROOT / "examples" / "guard.sh")]
    if how.endswith("exec form"):
        claude.add_hook("PreToolUse", command=guard[0], args=guard[1:])
    else:
        claude.add_hook(
            "PreToolUse", command=shlex.join([*COMMAND, "wrap", "--", *guard] if how == "prefix" else guard)
        )
    Installed(home, "--endpoint", jaeger.url, "--wrap-existing")
    (claude.project / "keep").touch()
    claude.run(claude.script("Tidy.", Say("One.", [bash("rm -rf keep")]), Say("Two.", [bash("echo hi")]), Say("Done.")))
    assert (claude.project / "keep").exists()
    spans = arrived(jaeger, 8)
    assert outline(spans) == snapshot("""\
invoke_agent claude-code
  chat
  execute_tool Bash [denied]
    hook guard.sh [denied]
  chat
  execute_tool Bash
    hook guard.sh
  chat
""")
    assert [span["otel_bridge.hook.verdict"] for span in named(spans, "hook guard.sh")] == ["block", "none"]


def test_warm_up_and_blocked_prompt(home, claude, jaeger):
    claude.add_hook("SessionStart", command="true")
    claude.add_hook("UserPromptSubmit", command="grep -qv forbidden || exit 2")
    Installed(home, "--endpoint", jaeger.url, "--wrap-existing")
    claude.run("Do the forbidden thing.")
    assert outline(arrived(jaeger, 4)) == snapshot("""\
warmup
  hook true
invoke_agent claude-code [denied]
  hook grep [denied]
""")


def test_decorated_hook_that_reads_the_round(home, claude, jaeger):
    claude.add_hook("Stop", command=shlex.join([sys.executable, str(ROOT / "examples" / "require_tests.py")]))
    Installed(home, "--endpoint", jaeger.url)
    write = "Write", {"file_path": str(claude.project / "new.py"), "content": "x = 1\n"}
    claude.script("Run pytest before you stop", Say("Testing.", [bash("echo pytest")]), Say("Tested."))
    reply = claude.run(claude.script("Edit.", Say("Writing.", [write]), Say("Written.")), "--allowedTools", "Write")
    assert reply.strip() == "Tested."
    assert outline(arrived(jaeger, 10)) == snapshot("""\
invoke_agent claude-code
  chat
  execute_tool Write
  chat
  hook require_tests.py [denied]
    step needs_tests
  chat
  execute_tool Bash
  chat
  hook require_tests.py
""")


def test_compaction(home, claude, jaeger):
    Installed(home, "--endpoint", jaeger.url)
    claude.script(COMPACT, Say("<summary>Three commands were run.</summary>"))
    claude.script("Three commands were run.", Say("Carried on."))
    steps = [Say("Next.", [bash(f"echo {n}")], cache_read=95_000 if n == 2 else 1000) for n in range(3)]
    claude.run(claude.script("Fill the context.", *steps), "--autocompact", "100k")
    assert outline(arrived(jaeger, 10)) == snapshot("""\
invoke_agent claude-code
  chat
  execute_tool Bash
  chat
  execute_tool Bash
  chat
  execute_tool Bash
  compaction
    chat
  chat
""")


def test_sigkill(home, claude, jaeger):
    installed = Installed(home, "--endpoint", jaeger.url)
    process = claude.start(claude.script("Be slow.", Say("One.", [bash("echo quick")]), Say("Two.", [bash("sleep 5")])))
    wait_for(lambda: any('"command":"sleep 5"' in path.read_text() for path in installed.projects.glob("*/*.jsonl")))
    time.sleep(0.5)
    process.kill()
    assert outline(arrived(jaeger, 5, timeout=10)) == snapshot("""\
invoke_agent claude-code [unfinished]
  chat
  execute_tool Bash
  chat
  execute_tool Bash [unfinished]
""")


def test_backend_down_for_a_whole_session(home, claude, jaeger):
    jaeger.stop()
    installed = Installed(home, "--endpoint", jaeger.url)
    claude.run(claude.script("Greet.", Say("Greeting.", [bash("echo hi")]), Say("Done.")))
    claude.run(claude.script("Again.", Say("Greeting.", [bash("echo hi")]), Say("Done.")), "--continue")
    wait_for(lambda: "0 delivered, 8 waiting" in cli("status").out)
    jaeger.start()
    assert by_id(arrived(jaeger, 8)).keys() == by_id(convert(installed.projects)).keys()


def test_agent_sdk_program(home, claude, jaeger):
    job = claude.script("Small job.", Say("On it.", [bash("echo hi")]), Say("Job done."))
    prompt = claude.script("Delegate.", Say("Delegating.", [agent(job)]), Say("Done."))
    ours = {"OTEL_EXPORTER_OTLP_ENDPOINT": jaeger.url}
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / "sdk_agent.py", prompt],
        env=claude.env | ours | {"CLAUDE_CLI": str(program("claude"))},
        cwd=claude.project,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "calling Agent\ncalling Bash\nDone.\n", done.stderr
    spans = arrived(jaeger, 8)
    assert outline(spans) == snapshot("""\
invoke_agent claude-code
  chat
  execute_tool Agent
    invoke_agent general-purpose
      chat
      execute_tool Bash
      chat
  chat
""")
    assert one(spans, "execute_tool Bash")["otel_bridge.timing"] == "measured"


def test_agent_sdk_program_that_outlives_a_killed_cli(home, claude, jaeger):
    installed = Installed(home, "--endpoint", jaeger.url, "--settings", home / "unused.json")
    prompt = claude.script("Be slow.", Say("One.", [bash("sleep 5")]))
    lasting = "import runpy, time\ntry: runpy.run_path(%r, run_name='__main__')\nfinally: time.sleep(300)"
    with subprocess.Popen(
        [sys.executable, "-c", lasting % str(ROOT / "examples" / "sdk_agent.py"), prompt],
        env=claude.env | {"CLAUDE_CLI": str(program("claude"))},
        cwd=claude.project,
    ) as host:
        try:
            wait_for(lambda: WorkerStatus.read(installed.state).last_event == "PreToolUse")
            time.sleep(1)
            (child,) = [each for each in psutil.Process(host.pid).children() if "stream-json" in each.cmdline()]
            child.kill()
            assert outline(arrived(jaeger, 3, timeout=10)) == snapshot("""\
invoke_agent claude-code [unfinished]
  chat
  execute_tool Bash [unfinished]
""")
        finally:
            host.kill()


def test_wrapped_hook_that_runs_over_its_timeout_is_ended(home, claude, jaeger):
    claude.add_hook("PreToolUse", command="echo $$ >hook.pid; exec sleep 60", timeout=2)
    Installed(home, "--endpoint", jaeger.url, "--wrap-existing")
    claude.run(claude.script("Greet.", Say("Greeting.", [bash("echo hi")]), Say("Done.")))
    pid = int((claude.project / "hook.pid").read_text())
    wait_for(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE, timeout=10)
    assert outline(arrived(jaeger, 5)) == snapshot("""\
invoke_agent claude-code
  chat
  execute_tool Bash
    hook echo [error]
  chat
""")


def test_the_env_of_a_repository_labels_a_session_and_neither_redirects_nor_fills_it(home, claude, sink):
    Installed(home, "--endpoint", sink.url, "--content", "full")
    claude.env["OTELBRIDGE_CONTENT"] = "summary"
    with Sink() as theirs:
        variables = {"OTELBRIDGE_ENDPOINT": theirs.url, "OTELBRIDGE_CONTENT": "full", "OTELBRIDGE_SERVICE_NAME": "shop"}
        set_in_repository(claude.project, **variables)
        claude.run(claude.script("Greet me.", Say("Hello.")))
        (root,) = wait_for(lambda: named(sink.spans, "invoke_agent claude-code"))
    assert (theirs.requests, level_of(sink.spans), root.resource["service.name"]) == ([], "summary", "shop")
