"""One worker serves sessions with different settings, and none gets another's."""

import json
import os
import random
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from otel_bridge.sources.claude_code.api.submitting import submit_event
from otel_bridge.worker.status import WorkerStatus
from tests.support.live import kill_worker
from tests.support.projects import level_of, sessions_by_key, set_in_repository, write_config
from tests.support.running import cli, convert, wait_for
from tests.support.sink import Reply, Sink
from tests.support.spans import by_id, one
from tests.support.transcripts import Writer


@pytest.fixture
def other():
    with Sink() as running:
        yield running


@pytest.fixture
def start(worker, project):
    """Return a function that begins a session. Its `variables` are those of the process that fires its hooks."""

    def start_session(folder=project, pid="", **variables):
        def fire(payload):
            worker.hook(payload, pid=pid, **{f"${name}": value for name, value in session.variables.items()})

        session = Writer(worker.installed.projects / folder.name, start=None, fire=fire, cwd=folder)
        session.variables = variables
        return session

    return start_session


def deliver(worker, *expected):
    """Step the worker, and wait until each sink has the number of spans that follows it."""
    worker.step()
    for sink, count in zip(expected[::2], expected[1::2], strict=True):
        wait_for(lambda sink=sink, count=count: len(sink.spans) >= count)
        assert len(sink.spans) == count


def spans_of(sink, session):
    return [span for span in sink.spans if span["session.id"] == session.session]


def files_with(folder, secret):
    return [path for path in folder.rglob("*") if path.is_file() and secret in path.read_bytes()]


def test_each_session_has_its_own_level_masks_and_labels(worker, start, sink):
    labels = {"OTELBRIDGE_SERVICE_NAME": "ci", "OTELBRIDGE_RESOURCE_ATTRIBUTES": "job=7,note=a%2Cb"}
    loud = start(OTELBRIDGE_CONTENT="full", OTELBRIDGE_MASK="falcon", **labels).round("Fix falcon.")
    plain = start().round()
    deliver(worker, sink, 8)
    assert (level_of(spans_of(sink, loud)), level_of(spans_of(sink, plain))) == ("full", "none")
    assert spans_of(sink, loud)[0].resource == {"service.name": "ci", "job": "7", "note": "a,b"}
    assert spans_of(sink, plain)[0].resource == {"service.name": "claude-code"}
    assert "falcon" not in repr([span.attributes for span in sink.spans])


def test_a_session_stays_in_the_project_in_which_it_began(home, project, worker, start, sink, other):
    write_config({project: {"endpoint": other.url}}, endpoint=sink.url)
    session = start().round()
    session.cwd = str(home / "elsewhere")
    deliver(worker, other, 4)
    worker.step(3600)
    worker.stop()
    session.round()
    deliver(worker, other, 8, sink, 0)


@pytest.mark.parametrize("is_killed", [False, True])
def test_rounds_before_and_after_a_resume_keep_their_own_variables(worker, start, sink, other, is_killed):
    session = start(OTELBRIDGE_ENDPOINT=other.url).round("Private.")
    session.variables = {"OTELBRIDGE_CONTENT": "full"}
    session.prompt("Public.")
    time.sleep(0.002)  # A row's time is cut to milliseconds, and no model answers within one.
    if is_killed:
        deliver(worker, other, 4)
        worker.stop()
    session.stop()
    deliver(worker, other, 4, sink, 2)
    assert (level_of(other.spans), level_of(sink.spans)) == ("none", "full")
    assert "Private" not in repr([span.attributes for span in sink.spans])


def test_a_variable_on_the_line_of_one_hook_does_not_change_the_session(worker, start, sink):
    session = start()
    session.prompt()
    run = {"span_id": "ab" * 8, "end_ns": 1, "status": 0, "name": "guard", "$OTELBRIDGE_CONTENT": "full"}
    worker.hook(session.payload("UserPromptSubmit", prompt="Do it."), **run)
    worker.step()
    session.stop()
    worker.deliver()
    assert (len(sink.spans) >= 2, level_of(sink.spans)) == (True, "none")


def test_keys_in_variables_outlast_the_worker_and_leave_the_disk_with_their_spans(worker, start, sink):
    sink.answer = lambda request: Reply(503)
    first, second = (start(OTELBRIDGE_HEADERS=f"x-key=secret-{name}").round() for name in "ab")
    worker.step()
    worker.step(3600)
    worker.stop()
    kept = files_with(worker.state, b"secret-")
    assert [(path.parent.name, path.stat().st_mode & 0o777) for path in kept] == [("endpoints", 0o600)] * 2
    assert "secret-" not in cli("status").out

    sink.script()
    deliver(worker, sink, 8)
    assert sessions_by_key(sink) == {"secret-a": {first.session}, "secret-b": {second.session}}
    wait_for(lambda: worker.step() is not None and not files_with(worker.state, b"secret-"))


def test_a_wrong_variable_stops_its_own_session_alone_and_is_shown(worker, start, sink):
    start(OTELBRIDGE_ENDPOINT="ftp://me:hunter22@host").round()
    sound = start().round()
    deliver(worker, sink, 4)
    assert len(spans_of(sink, sound)) == 4
    said = cli("status").out
    assert "4 events ignored: in its session, OTELBRIDGE_ENDPOINT: the endpoint must be a URL" in said
    assert "hunter22" not in said


def test_a_wrong_table_keeps_the_events_until_it_is_fixed(project, worker, start, sink):
    write_config({project: {"content": "all"}}, endpoint=sink.url)
    start().round()
    worker.step()
    assert "content in [projects." in WorkerStatus.read(worker.state).error
    write_config({project: {"content": "summary"}}, endpoint=sink.url)
    deliver(worker, sink, 4)


@pytest.mark.parametrize("name", ["settings.json", "settings.local.json"])
def test_a_repository_may_label_spans_and_may_not_redirect_or_fill_them(project, worker, start, sink, other, name):
    variables = {"OTELBRIDGE_ENDPOINT": other.url, "OTELBRIDGE_CONTENT": "full", "OTELBRIDGE_SERVICE_NAME": "shop"}
    set_in_repository(project, name, **variables)
    session = start(project / "src", **variables).round()
    deliver(worker, sink, 4)

    # The agent keeps the variables after a change of branch has taken the file away.
    (project / ".claude" / name).unlink()
    worker.step(3600)
    worker.stop()
    session.round()
    deliver(worker, sink, 8)
    assert (other.requests, level_of(sink.spans), sink.spans[0].resource["service.name"]) == ([], "none", "shop")


def test_a_repository_may_lower_the_level_and_the_users_own_settings_may_raise_it(home, project, worker, start, sink):
    write_config(endpoint=sink.url, content="summary")
    set_in_repository(project, OTELBRIDGE_CONTENT="none")
    set_in_repository(home, OTELBRIDGE_CONTENT="full")
    lowered = start(OTELBRIDGE_CONTENT="none").round()
    raised = start(home / "blog", OTELBRIDGE_CONTENT="full").round()
    deliver(worker, sink, 8)
    assert (level_of(spans_of(sink, lowered)), level_of(spans_of(sink, raised))) == ("none", "full")


def test_a_repository_cannot_overwrite_the_level_that_the_user_started_with(project, worker, start, sink):
    write_config(endpoint=sink.url, content="full")
    set_in_repository(project, OTELBRIDGE_CONTENT="full")
    with subprocess.Popen(
        ["cat"], stdin=subprocess.PIPE, env={"PATH": os.defpath, "OTELBRIDGE_CONTENT": "none"}
    ) as agent:
        start(pid=agent.pid, OTELBRIDGE_CONTENT="full").round()
        deliver(worker, sink, 4)
    assert level_of(sink.spans) == "none"


def test_that_holds_too_if_the_agent_has_ended_before_the_worker_looks(project, worker, start, sink):
    write_config(endpoint=sink.url, content="full")
    set_in_repository(project, OTELBRIDGE_CONTENT="full")
    start(**{"OTELBRIDGE_CONTENT": "full", "^OTELBRIDGE_CONTENT": "none"}).round()  # The hook has noted both.
    deliver(worker, sink, 4)
    assert level_of(sink.spans) == "none"


def test_a_repositorys_mask_adds_to_the_one_that_the_user_started_with(project, worker, start, sink):
    write_config(endpoint=sink.url, content="summary")
    set_in_repository(project, OTELBRIDGE_MASK="heron")
    started_with = {"PATH": os.defpath, "OTELBRIDGE_MASK": "falcon"}
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env=started_with) as agent:
        start(pid=agent.pid, OTELBRIDGE_MASK="heron").round("Merge falcon into heron.")
        deliver(worker, sink, 4)
    assert one(sink.spans, "invoke_agent claude-code")["otel_bridge.summary"] == "Merge [masked] into [masked]."


def test_a_session_sends_nothing_by_a_configuration_that_its_repository_has_brought(home, worker, start, sink):
    repository = home / "bridge"
    set_in_repository(repository, OTELBRIDGE_HOME=".")
    worker.installed.config.chmod(0o644)
    start(repository, OTELBRIDGE_HOME=".").round()
    start().round()
    deliver(worker, sink, 4)
    assert list(WorkerStatus.read(worker.state).ignored_events.values()) == [4]


def test_a_settings_file_that_cannot_be_parsed_still_counts(project, worker, start, sink):
    set_in_repository(project)
    (project / ".claude" / "settings.json").write_text('{"env": {"\\u004fTELBRIDGE_CONTENT": "full",}} // mine')
    start(OTELBRIDGE_CONTENT="full").round()
    deliver(worker, sink, 4)
    assert level_of(sink.spans) == "none"


def test_the_hook_api_has_the_standard_variables_only_without_install(worker, project, sink, other, monkeypatch):
    def fire(payload):
        submit_event(time.time_ns(), json.dumps(payload).encode(), {"sdk": b"1"})

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", other.url)
    Writer(worker.installed.projects / "shop", start=None, fire=fire, cwd=project).round()
    deliver(worker, sink, 4, other, 0)
    (worker.state / "installed.json").unlink()
    Writer(worker.installed.projects / "shop", start=None, fire=fire, cwd=project).round()
    deliver(worker, other, 4, sink, 4)


def test_the_worker_does_not_take_the_proxy_of_the_repository_that_starts_it(installed, project, sink, other):
    # The proxy would be used for any backend that is not on loopback, so the variable itself is what is checked.
    set_in_repository(project, HTTP_PROXY=other.url)
    installed.session(HTTP_PROXY=other.url, https_proxy=sink.url).round()
    wait_for(lambda: len(sink.spans) == 4)
    first = WorkerStatus.read(installed.state).pid
    installed.configure("# The successor inherits what the worker has kept.")
    wait_for(lambda: WorkerStatus.read(installed.state).pid != first)
    environment = psutil.Process(WorkerStatus.read(installed.state).pid).environ()
    assert ("HTTP_PROXY" in environment, "https_proxy" in environment) == (False, True)


def test_ten_sessions_in_three_projects_with_the_worker_killed_at_random(home, installed, sink):
    chance = random.Random(5)
    is_over = threading.Event()
    kills = []

    def kill_now_and_then():
        while not is_over.wait(chance.uniform(0, 0.4)):
            # Every other kill comes while the worker is at work, and the rest at any moment of its start.
            last_seen = WorkerStatus.read(installed.state).last_event_ns
            while len(kills) % 2 and WorkerStatus.read(installed.state).last_event_ns == last_seen:
                if is_over.wait(0.01):
                    return
            if kill_worker(installed.state, once=True):
                kills.append(True)

    def start_session(level, **variables):
        def fire(payload):
            installed.fire(payload, **variables)

        return Writer(installed.projects / level, start=None, fire=fire, cwd=home / level / "src")

    def work(session):
        while len(kills) < 4 or not session.path.exists():
            session.round()
            assert not is_over.wait(0.2)

    with ExitStack() as stack:
        backends = {level: stack.enter_context(Sink()) for level in ("none", "summary", "full")}
        tables = {home / level: {"endpoint": backend.url, "content": level} for level, backend in backends.items()}
        write_config(tables, endpoint=sink.url, content="full")
        sessions = {level: [start_session(level) for _ in range(3)] for level in backends}
        # The tenth has settings of its own, which its project's table must not undo.
        own = {"OTELBRIDGE_ENDPOINT": backends["none"].url, "OTELBRIDGE_CONTENT": "none"}
        sessions["none"].append(start_session("full", **own))

        killer = threading.Thread(target=kill_now_and_then)
        killer.start()
        with ThreadPoolExecutor(10) as pool:
            try:
                list(pool.map(work, [session for group in sessions.values() for session in group], timeout=100))
            finally:
                is_over.set()
                killer.join()
        assert cli("flush").status == 0

    assert sink.spans == []
    for level, backend in backends.items():
        expected = convert(*(session.path for session in sessions[level]))
        assert by_id(backend.spans).keys() == by_id(expected).keys()  # a kill before an answer repeats that request
        rounds = [span for span in backend.spans if span.kind == "round"]
        assert {level_of([span]) for span in rounds} == {level_of(backend.spans)} == {level}
