"""The worker follows a session through the plugin's events and the database."""

import json
import subprocess
import sys
import time

import pytest

from otel_bridge.worker.status import WorkerStatus
from tests.sources.opencode.making import REFUSAL, Writer, recently_ms
from tests.support.live import Installed, Stepped
from tests.support.running import cli
from tests.support.spans import assert_sound, named, one, tree

ROUND = "invoke_agent opencode"
TRACEPARENT = f"00-{'a' * 32}-{'b' * 16}-01"


@pytest.fixture
def session(database):
    return Writer(database, recently_ms())


@pytest.fixture
def worker(home, sink):
    with Stepped(Installed(home, "--endpoint", sink.url, agent="opencode")) as stepped:
        yield stepped


@pytest.fixture
def report(worker):
    """Return a function that spools an event of a session, at that session's time."""

    def spool(session, name, spooled=None, **fields):
        event = session.event(name, **fields)
        worker.hook(event, event["time_ms"] * 10**6, **(spooled or {}))

    return spool


def ask(session, report, message, request_id="per_1"):
    request = {"request_id": request_id, "message_id": message["id"], "call_id": "call_0", "asked_ms": session.now}
    report(session, "permission.asked", **request)
    return request


def test_a_call_goes_out_while_its_message_is_open(session, worker, report, sink):
    session.prompt()
    report(session, "session.busy")
    message = session.begin()
    quick = session.start_call(message, "read", filePath="a.txt")
    session.start_call(message)
    session.end_call(quick)
    worker.deliver(600)
    assert [span.name for span in sink.spans] == ["execute_tool read"]


@pytest.mark.parametrize("is_late", [False, True])
def test_a_wait_for_permission_is_measured_even_if_its_reply_is_heard_late(session, worker, report, sink, is_late):
    session.prompt()
    message = session.begin()
    call = session.start_call(message)
    request = ask(session, report, message)
    worker.step()
    replied_ms = session.wait(7)
    session.end_call(call, exit=0)
    if is_late:
        worker.step()
    for _ in ("the user's plugin", "the project's plugin"):
        report(session, "permission.replied", **request, reply="once", time_ms=replied_ms)
    session.complete(message)
    session.say()
    worker.deliver(5)

    assert_sound(sink.spans)
    wait = one(sink.spans, "wait permission")
    assert (wait.ms, wait["otel_bridge.timing"], wait.outcome) == (7000, "measured", "ok")
    assert wait.parent == one(sink.spans, "execute_tool bash").id


def test_an_import_adds_no_second_wait_to_a_refusal(session, worker, report, sink):
    session.prompt()
    message = session.begin()
    call = session.start_call(message)
    request = ask(session, report, message)
    session.wait(3)
    report(session, "permission.replied", **request, reply="reject")
    session.end_call(call, error=REFUSAL)
    session.complete(message)
    worker.deliver(5)
    assert "4 of them had been imported before" in cli("import").err
    assert (one(sink.spans, "wait permission").ms, one(sink.spans, "wait permission").outcome) == (3000, "denied")


def test_retries_that_leave_no_record_are_counted(session, worker, report, sink):
    session.prompt()
    message = session.begin()
    for _ in range(2):
        session.wait()
        report(session, "session.retry", next_ms=session.now + 500)
    session.wait()
    session.complete(message, "stop")
    worker.deliver(5)
    chat = one(sink.spans, "chat mock-model")
    assert (chat["otel_bridge.retries"], [name for name, *_ in chat.events]) == (2, ["retry", "retry"])


def test_the_end_of_the_process_ends_its_work_and_not_that_of_an_earlier_one(session, worker, report, sink):
    session.prompt()
    session.start_call(session.begin())
    session.prompt(after=time.time() - session.now / 1000)  # A process that is newer than its event is another.
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        report(session, "session.busy", {"pid": process.pid})
        session.start_call(session.begin())
        worker.step(20)
        process.kill()
    worker.step()
    worker.deliver(3)
    assert [round(span.ms / 1000) for span in named(sink.spans, "execute_tool bash")] == [0, 20]
    assert [span.outcome for span in named(sink.spans, ROUND)] == ["unfinished"] * 2


def test_a_prompt_that_opencode_gives_up_on_ends_soon(session, worker, report, sink):
    session.prompt()
    report(session, "session.busy")
    worker.deliver(600)
    assert sink.spans == []
    session.wait()
    report(session, "session.idle")
    worker.deliver(11)
    assert tree(sink.spans) == f"{ROUND} [unfinished]\n"


def test_another_session_in_the_database_keeps_no_round_open(database, session, worker, report, sink):
    session.round()
    report(session, "session.busy")
    other = Writer(database)
    for _ in range(4):
        other.round()
        worker.deliver(0.4)
    assert {span["session.id"] for span in sink.spans} == {session.id}
    assert len(sink.spans) == 4


def test_a_restart_goes_on_with_the_turns_and_reads_nothing_twice(session, worker, report, sink):
    session.round()
    report(session, "session.busy")
    worker.deliver(5)
    worker.stop()
    session.store.connection.execute("UPDATE part SET data = 'damaged'")
    session.round()
    report(session, "session.busy")
    worker.deliver(5)
    first, second = named(sink.spans, ROUND)
    assert (second["otel_bridge.turn"], second.links[0][1]) == (2, first.id)
    assert WorkerStatus.read(worker.state).damaged_rows == 0


def test_a_subagent_waits_for_a_plugins_tool_to_name_it(session, worker, report, sink):
    session.prompt()
    report(session, "session.busy")
    message = session.begin()
    calls = [session.start_call(message, "delegate") for _ in range(2)]
    subagent = session.subagent()
    subagent.prompt(after=0.1)
    subagent.say()
    worker.deliver(5)
    assert sink.spans == []

    session.end_call(calls[0])
    session.end_call(calls[1], sessionId=subagent.id)
    session.complete(message)
    session.say()
    worker.deliver(5)
    run = one(sink.spans, "invoke_agent build")
    assert (run.parent, run.get("otel_bridge.match")) == (named(sink.spans, "execute_tool delegate")[1].id, None)
    assert one(sink.spans, ROUND)["otel_bridge.usage.input_tokens"] == 300


def test_only_the_rounds_of_this_process_join_its_callers_trace(session, worker, report, sink):
    worker.installed.configure("inherit_traceparent = true")
    session.round()
    session.prompt()
    report(session, "session.busy", {"traceparent": TRACEPARENT})
    session.say()
    worker.deliver(5)
    assert [(span.trace == "a" * 32, span.parent) for span in named(sink.spans, ROUND)] == [
        (False, ""),
        (True, "b" * 16),
    ]


def test_a_database_that_cannot_be_read_is_reported_once_and_stops_no_session(home, session, worker, report, sink):
    (home / "broken").mkdir()
    (home / "broken" / "opencode.db").write_text("no database" * 100)
    report(Writer(session.store), "session.busy", data_folder=str(home / "broken"))
    session.round()
    report(session, "session.busy")
    worker.deliver(5)
    assert len(sink.spans) == 4
    assert WorkerStatus.read(worker.state).damaged_rows == 1


def test_the_payload_of_another_agent_is_counted(worker):
    worker.hook({"session_id": "1", "hook_event_name": "Stop"})
    worker.step()
    assert "1 event ignored: not from our plugin" in cli("status").out


@pytest.mark.parametrize(("tool", "state"), [("bash", "permission"), ("question", "input"), ("read", "tool")])
def test_sessions_says_what_a_running_session_waits_for(session, worker, report, tool, state):
    session.prompt()
    report(session, "session.busy")
    message = session.begin()
    session.start_call(message, tool)
    if state == "permission":
        ask(session, report, message)
    worker.step()
    (listed,) = json.loads(cli("sessions", "--json").out)["sessions"]
    assert (listed["session"], listed["running"]["state"], listed["running"]["name"]) == (session.id, state, tool)
