"""The worker runs as a process of its own, which real hooks start."""

import os
import random
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from otel_bridge.hook import spool
from otel_bridge.worker.status import WorkerStatus, is_running
from tests.support.live import Installed, kill_worker, separate_install
from tests.support.running import cli, convert, wait_for
from tests.support.sink import HANG, Sink
from tests.support.spans import assert_sound, by_id, named, one, tree


@pytest.fixture
def agent():
    """Run a process that stands for the agent."""
    with subprocess.Popen(["sleep", "300"]) as process:
        yield process
        process.kill()


def shape(spans):
    return {(span.trace, span.id, span.parent, span.name, span.outcome) for span in spans}


def test_call_arrives_while_its_round_runs_and_the_worker_leaves_when_idle(installed, sink):
    installed.configure("idle_seconds = 0.3")
    session = installed.session()
    session.prompt()
    session.call()
    wait_for(lambda: named(sink.spans, "execute_tool Bash"))
    assert not named(sink.spans, "invoke_agent claude-code")
    session.stop()
    wait_for(lambda: len(sink.spans) == 4 and not is_running(installed.state))
    session.round()
    wait_for(lambda: len(sink.spans) == 8 and not is_running(installed.state))
    assert shape(sink.spans) == shape(convert(installed.projects))
    first, second = named(sink.spans, "invoke_agent claude-code")
    assert [target for _, target, _ in second.links] == [first.id]
    assert os.listdir(installed.state / "spool") == os.listdir(installed.state / "traces") == []
    assert os.listdir(installed.state / "sessions") == [f"{session.session}.idle"]


def test_killed_agent_gets_its_open_spans_and_its_root(installed, sink, agent):
    session = installed.session(CLAUDE_PID=str(agent.pid))
    session.prompt()
    session.start_call()
    wait_for(lambda: WorkerStatus.read(installed.state).last_event == "PreToolUse")
    agent.kill()
    wait_for(lambda: len(sink.spans) == 3)
    assert_sound(sink.spans)
    assert one(sink.spans, "execute_tool Bash").outcome == "unfinished"
    assert one(sink.spans, "invoke_agent claude-code").outcome == "unfinished"


def test_goes_on_after_kill_9_in_the_middle_of_a_call(installed, sink):
    session = installed.session()
    session.prompt()
    call = session.start_call()
    wait_for(lambda: WorkerStatus.read(installed.state).last_event == "PreToolUse")
    assert kill_worker(installed.state)
    session.end_call(call)
    session.stop()
    wait_for(lambda: named(sink.spans, "invoke_agent claude-code"))
    assert shape(sink.spans) == shape(convert(installed.projects))
    assert one(sink.spans, "execute_tool Bash")["otel_bridge.timing"] == "measured"  # from the hook before the kill


def test_upgrade_in_the_middle_of_a_round(home, sink):
    python, package = separate_install(home / "venv")
    installed = Installed(home, "--endpoint", sink.url, python=python)
    session = installed.session()
    session.prompt()
    session.call()
    wait_for(lambda: named(sink.spans, "execute_tool Bash"))
    old = WorkerStatus.read(installed.state).pid
    aside = package.rename(home / "aside")  # as pip does, which takes the old one away first
    for path in (aside / "__init__.py", aside / "hook" / "launcher" / "spooling.py"):
        path.write_text(path.read_text() + "# newer\n")
    session.stop()
    aside.rename(package)
    wait_for(lambda: len(sink.spans) >= 4 and WorkerStatus.read(installed.state).pid != old)  # with no further hook
    wait_for(lambda: (installed.state / "launcher" / "spooling.py").read_text().endswith("# newer\n"))
    assert_sound(sink.spans)
    assert shape(sink.spans) == shape(convert(installed.projects))


def test_new_settings_take_effect_without_a_restart_by_hand(installed, sink):
    session = installed.session().round()
    wait_for(lambda: len(sink.spans) == 4)
    with Sink() as other:
        cli("install", "--endpoint", other.url, "--content", "summary")
        wait_for(lambda: other.url in WorkerStatus.read(installed.state).endpoint)
        session.round("Second.")
        wait_for(lambda: len(other.spans) == 4)
    assert one(other.spans, "invoke_agent claude-code")["otel_bridge.summary"] == "Second."
    assert len(sink.spans) == 4


def test_broken_settings_lose_nothing(installed, sink):
    sound = installed.config.read_text()
    installed.configure("colour = 3")
    installed.session().round()
    assert "unknown setting, 'colour'" in wait_for(lambda: WorkerStatus.read(installed.state).error)
    assert len(spool.waiting(installed.state)) == 4
    installed.config.write_text(sound)
    wait_for(lambda: len(sink.spans) == 4)
    assert WorkerStatus.read(installed.state).error == ""


def test_backend_down_for_a_whole_session(installed, sink):
    installed.configure("idle_seconds = 0.1")
    sink.stop()
    installed.session().round().round(calls=2).hook("SessionEnd")
    wait_for(lambda: "0 delivered, 10 waiting" in cli("status").out)
    sink.start()
    wait_for(lambda: not is_running(installed.state))  # which has stayed for them
    assert len(sink.spans) == 10
    assert shape(sink.spans) == shape(convert(installed.projects))


def test_hanging_backend_holds_up_no_reading(installed, sink):
    sink.answer = lambda request: HANG if request.spans else None
    session = installed.session().round()
    wait_for(lambda: any(request.spans for request in sink.requests))
    session.round()
    wait_for(lambda: "0 delivered, 8 waiting" in cli("status").out)


def test_flush_starts_a_worker_for_what_is_in_the_spool(installed, sink):
    with installed.no_worker():
        installed.session().round()
    assert cli("flush").status == 0
    assert len(sink.spans) == 4


def test_fifty_hooks_at_once_with_the_worker_killed_at_random(installed, sink):
    chance = random.Random(3)
    is_over = threading.Event()
    kills = []
    together = threading.Barrier(50)

    def at_once(pool, action, calls):
        def act(call):
            together.wait()
            action(*call)

        list(pool.map(act, calls))

    def wait_until_the_worker_reads_an_event():
        last_seen = WorkerStatus.read(installed.state).last_event_ns
        while WorkerStatus.read(installed.state).last_event_ns == last_seen:
            if is_over.wait(0.01):
                return

    def kill_now_and_then():
        while not is_over.wait(chance.uniform(0, 0.4)):
            # Every other kill comes while the worker is at work, and the rest at any moment of its start.
            if len(kills) % 2:
                wait_until_the_worker_reads_an_event()
            if kill_worker(installed.state, once=True):
                kills.append(True)

    sessions = [installed.session() for _ in range(10)]
    killer = threading.Thread(target=kill_now_and_then)
    killer.start()
    try:
        with ThreadPoolExecutor(50) as pool:
            rounds = 0
            while rounds < 2 or (len(kills) < 4 and rounds < 20):
                rounds += 1
                calls = []
                for session in sessions:
                    session.prompt()
                    uses = [{"type": "tool_use", "id": f"{session.prompt_id}-{n}", "name": "Read"} for n in range(5)]
                    session.respond(*uses, stop="tool_use")
                    calls += [(session, {"tool_use_id": use["id"], "tool_name": "Read"}) for use in uses]
                at_once(pool, lambda session, call: session.hook("PreToolUse", **call), calls)
                at_once(pool, lambda session, call: session.hook("PostToolUse", **call, duration_ms=1), calls)
                for session, call in calls:
                    result = {"type": "tool_result", "tool_use_id": call["tool_use_id"], "content": "done"}
                    session.row("user", message={"role": "user", "content": [result]})
                for session in sessions:
                    session.stop()
    finally:
        is_over.set()
        killer.join()
    assert len(kills) >= 4
    assert cli("flush").status == 0
    spans = list(by_id(sink.spans).values())  # a kill between a request and its answer repeats that request
    # On a busy machine, fifty hooks take so long that a read looks as if it had waited for permission.
    spans = [span for span in spans if span.name != "wait permission"]
    imported = [span for span in convert(installed.projects) if span.name != "wait permission"]
    assert len(spans) == 10 * rounds * 8, tree(spans)
    assert shape(spans) == shape(imported)
    assert {span["otel_bridge.timing"] for span in named(spans, "execute_tool Read")} == {"measured"}
    assert (spool.dropped_events(installed.state)[0], WorkerStatus.read(installed.state).ignored_events) == (0, {})


def test_sigterm_ends_the_worker(installed, sink):
    installed.session().round()
    wait_for(lambda: len(sink.spans) == 4)
    os.kill(WorkerStatus.read(installed.state).pid, signal.SIGTERM)
    wait_for(lambda: not is_running(installed.state), timeout=20)


def test_the_variables_of_a_program_that_starts_the_worker_do_not_redirect_it(installed, sink):
    with Sink() as its_own:
        installed.session(OTEL_EXPORTER_OTLP_ENDPOINT=its_own.url, OTEL_SERVICE_NAME="its-own").round()
        wait_for(lambda: len(sink.spans + its_own.spans) == 4)
    assert [span.resource["service.name"] for span in sink.spans] == ["claude-code"] * 4
