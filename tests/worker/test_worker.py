"""The worker turns hook events and growing transcripts into spans. Here it runs a step at a time."""

import json
import os
import shutil
import subprocess
import time

import pytest
from inline_snapshot import snapshot

from otel_bridge.delivery.database import OutboxError
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.hook import spool
from otel_bridge.model import names
from otel_bridge.worker import journal
from otel_bridge.worker.session import LiveSession
from otel_bridge.worker.status import WorkerStatus
from tests.sources.claude_code.samples import recorded_moments
from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, by_id, named, one, tree
from tests.support.stored import stored_bytes
from tests.support.transcripts import Writer

CASES = sorted(path.parent.name for path in (RECORDINGS / "claude-code").glob("*/hooks.jsonl"))
SECRET = "sk-ant-api03-" + "Zq8" * 12
DAY = 86_400


def facts(spans):
    """Return, by span id, what live tracing and an import must agree on."""
    found = {}
    for span in spans:
        start = span.start if span["otel_bridge.timing"] == "measured" else None
        tokens = span.get("gen_ai.usage.output_tokens")
        found[span.id] = (span.name, span.trace, span.parent, span.outcome, start, tokens)
    return found


def prompt_lengths(spans):
    return [attributes[names.PROMPT_LENGTH] for _, _, attributes in one(spans, "invoke_agent claude-code").events]


@pytest.mark.parametrize("case", CASES)
def test_recording_played_live_with_restarts_gives_what_import_gives(worker, sink, case):
    folder = RECORDINGS / "claude-code" / case
    last_ns = 0
    for count, (time_ns, path, item) in enumerate(recorded_moments(folder, worker.installed.projects)):
        if path is None:
            worker.hook(item, time_ns)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab", buffering=0) as file:
                file.write(item[:20])
                if count % 11 == 0:
                    worker.step()  # which meets half a line
                file.write(item[20:])
        if time_ns > last_ns + 100_000_000:
            last_ns = time_ns
            worker.step()
            if count % 3 == 0:
                worker.deliver()  # A stop between a request and its answer would repeat that request.
                worker.stop()
    worker.step()
    worker.deliver(2 * DAY)
    assert_sound(sink.spans)
    assert facts(sink.spans) == facts(convert(folder / "projects", folder / "hooks.jsonl"))
    assert WorkerStatus.read(worker.state).ignored_events == {}


@pytest.mark.parametrize(
    ("case", "event", "parent"),
    [
        ("permission_prompt", "PermissionRequest", "execute_tool"),
        ("subagent", "PostToolUse", "execute_tool"),
        ("subagent", "SubagentStart", "invoke_agent general-purpose"),
        ("subagent", "SubagentStop", "invoke_agent general-purpose"),
        ("auto_compact", "PreCompact", "invoke_agent claude-code"),
        ("subagent", "SessionEnd", "invoke_agent claude-code"),
    ],
)
def test_wrapped_hook_on_a_recorded_event_finds_its_parent(worker, sink, case, event, parent):
    for time_ns, path, item in recorded_moments(RECORDINGS / "claude-code" / case, worker.installed.projects):
        if path is None:
            worker.hook(item, time_ns)
            if item["hook_event_name"] == event:
                worker.hook(item, time_ns + 1000, name="theirs", end_ns=time_ns + 2000, status=0)
            worker.step()
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                file.write(item)
    worker.deliver(2 * DAY)
    places = [
        (by_id(sink.spans)[span.parent].name[: len(parent)], span.get("otel_bridge.match"))
        for span in named(sink.spans, "hook theirs")
    ]
    assert set(places) == {(parent, None)}


def test_end_of_a_round_that_reaches_the_transcript_after_stop(worker, sink):
    session = worker.session()
    session.prompt()
    session.call()
    session.hook("Stop", last_assistant_message="Done.")
    worker.deliver(1)
    session.respond({"type": "text", "text": "Done."})
    worker.step()
    session.row("system", subtype="stop_hook_summary", hookErrors=[])
    worker.deliver()
    assert one(sink.spans, "invoke_agent claude-code")["otel_bridge.usage.output_tokens"] == 20
    assert len(sink.spans) == 4


def test_escape_that_fires_no_hook(worker, sink):
    session = worker.session()
    session.prompt()
    session.start_call()
    assert worker.step(600)  # it stays for as long as the call is open
    session.row("user", message={"role": "user", "content": "[Request interrupted by user for tool use]"})
    worker.deliver(3)
    assert one(sink.spans, "invoke_agent claude-code").outcome == "interrupted"
    assert not worker.step(61)


def test_two_levels_and_a_later_import_send_nothing_twice(worker, sink):
    def fire_twice(payload):
        worker.hook(payload)
        worker.hook(payload)

    session = Writer(worker.installed.projects / "shop", start=None, fire=fire_twice)
    for event in ("PreCompact", "Stop", "SubagentStop"):
        session.round()
        worker.step()
        session.hook(event)
        worker.deliver(10)
    assert len(sink.spans) == 12
    assert "12 of them had been imported before" in cli("import").err
    assert_sound(sink.spans)


def test_resumed_session_is_sent_from_its_start_but_not_what_import_has_sent(worker, sink):
    before = Writer(worker.installed.projects / "shop").round()
    cli("import")
    before.round()
    before.now = None
    before._fire = worker.hook
    before.round()
    worker.deliver()
    assert len(sink.spans) == 12
    assert_sound(sink.spans)


def test_only_new_bytes_are_read(worker, sink):
    session = worker.session().round()
    worker.deliver()
    worker.stop()
    *earlier, last = session.path.read_bytes().splitlines(keepends=True)
    session.path.write_bytes(b"x" * (len(b"".join(earlier)) - 1) + b"\n" + last)
    session.round()
    worker.deliver()
    assert (len(sink.spans), WorkerStatus.read(worker.state).damaged_rows) == (8, 0)


@pytest.mark.parametrize("damage", [b"", b"\0" * 99, b'{"version": 1, "session": 3}', b'{"version": 99}'])
def test_damaged_or_newer_checkpoint_costs_only_a_second_reading(worker, sink, damage):
    session = worker.session().round()
    worker.deliver()
    worker.stop()
    (worker.state / "sessions" / f"{session.session}.idle").write_bytes(damage)
    session.round()
    worker.deliver()
    assert len(sink.spans) == 8
    assert_sound(sink.spans)


@pytest.mark.parametrize("levels", [1, 2])
def test_hooks_without_a_transcript(worker, sink, home, levels):
    def fire(payload):
        for _ in range(levels):
            worker.hook(payload | {"transcript_path": str(home / "never-written.jsonl")})

    session = Writer(home / "elsewhere", start=None, fire=fire)
    session.prompt()
    session.call()
    worker.step(6)
    worker.stop()
    session.call("Read", "No such file", failed=True, file_path="a")
    session.stop()
    worker.step(6)
    worker.deliver(6)
    session.round()
    worker.deliver(6)
    assert tree(sink.spans) == snapshot("""\
invoke_agent claude-code
  execute_tool Bash
  execute_tool Read [error: tool_error]
invoke_agent claude-code
  execute_tool Bash
""")
    assert_sound(sink.spans)


@pytest.mark.parametrize("level", ["none", "summary", "full"])
def test_hooks_alone_give_the_same_outcomes_and_prompt_lengths_at_every_level(worker, sink, home, level):
    worker.installed.configure(f'content = "{level}"')
    nowhere = {"transcript_path": str(home / "never-written.jsonl")}
    session = Writer(home / "elsewhere", start=None, fire=lambda payload: worker.hook(payload | nowhere))
    prompt = f"Use {SECRET}\n" + "and go on " * 100
    session.prompt(prompt)
    session.hook("UserPromptSubmit", prompt="Also this.")
    for error in ("Permission to use Bash was denied", "Interrupted by user", "InputValidationError: x", "Exit code 2"):
        session.call(result=error, failed=True)
    worker.step()
    assert b"  " not in (worker.state / "sessions" / f"{session.session}.open").read_bytes()
    session.stop()
    worker.step(6)
    worker.deliver(6)
    calls = sorted(named(sink.spans, "execute_tool Bash"), key=lambda span: span.end)
    assert [(call.outcome, call.get("error.type")) for call in calls] == snapshot(
        [
            ("denied", "permission_denied"),
            ("interrupted", "interrupted"),
            ("error", "invalid_input"),
            ("error", "tool_error"),
        ]
    )
    assert prompt_lengths(sink.spans) == [len(prompt), len("Also this.")]


def test_released_journal_has_a_prompts_length_as_padding(worker, sink):
    payloads = [{"hook_event_name": "UserPromptSubmit", "prompt": " " * 42}, {"hook_event_name": "Stop"}]
    events = [{"received_ns": time.time_ns(), "payload": payload | {"session_id": "s"}} for payload in payloads]
    (worker.state / "sessions").mkdir()
    (worker.state / "sessions" / "s.open").write_text("\n".join(map(json.dumps, events)))
    worker.step(6)
    worker.deliver(6)
    assert prompt_lengths(sink.spans) == [42]


def test_fork_leaves_copied_rounds_to_its_original(worker, sink):
    folder = RECORDINGS / "claude-code" / "fork_session"
    shutil.copytree(folder / "projects", worker.installed.projects)
    events = [json.loads(line) for line in (folder / "hooks.jsonl").read_text().splitlines()]
    fork = events[-1]["payload"]["session_id"]
    (path,) = worker.installed.projects.glob(f"*/{fork}.jsonl")
    for event in events:
        if event["payload"]["session_id"] == fork:
            worker.hook(event["payload"] | {"transcript_path": str(path)}, event["received_ns"])
    worker.deliver(10)
    everything = convert(folder / "projects")
    assert set() < {span.id for span in sink.spans} == {span.id for span in everything if span["session.id"] == fork}
    cli("import")
    assert sorted(span.id for span in sink.spans) == sorted(span.id for span in everything)


def test_session_that_goes_on_in_an_unseen_process_is_not_closed_with_the_old_one(worker, sink):
    with subprocess.Popen(["true"]) as gone:
        pass
    session = worker.session(pid=gone.pid).round()
    worker.step()
    session._fire = worker.hook
    session.prompt()
    call = session.start_call()
    worker.step(30)
    session.end_call(call)
    session.stop()
    worker.deliver()
    assert [span.outcome for span in sink.spans] == ["ok"] * 8


@pytest.mark.parametrize("level", ["none", "summary", "full"])
def test_secrets_reach_neither_journal_nor_log_nor_backend(worker, sink, caplog, level):
    worker.installed.configure(f'content = "{level}"')
    text = f"private words {SECRET}"
    session = worker.session()
    session.prompt(text)
    session.call(result=text, command=f"KEY={SECRET} deploy private words")
    session.call("WebFetch", text, failed=True, url=f"https://me:{SECRET}@example.test/private")
    session.hook("PostToolBatch", tool_calls=[{"tool_input": {"command": f"echo {text}"}, "tool_response": text}])
    session.hook("PostCompact", compact_summary=text)
    run = {"span_id": "ab" * 8, "end_ns": time.time_ns(), "status": 0, "command": f"guard\n--key\n{SECRET}"}
    worker.hook(session.payload("Stop"), stdout=json.dumps({"decision": "block", "reason": text}), **run)
    worker.hook(text)
    with session.path.open("a") as file:
        file.write(f'{{"type": "user", "message": "{text}\n')
    worker.step()
    kept = (worker.state / "sessions" / f"{session.session}.open").read_bytes()
    session.stop(text)
    worker.deliver()
    assert len(sink.spans) == 7
    # The archive has masked summaries at every level.
    kept += stored_bytes(worker.state, with_archive=False)
    assert WorkerStatus.read(worker.state).damaged_rows == 1
    assert f"{session.path}:" in caplog.text
    assert "private" not in caplog.text
    assert SECRET[13:].encode() not in kept + repr(sink.spans).encode() + caplog.text.encode()
    assert SECRET[13:].encode() not in stored_bytes(worker.state)
    assert (b"private words" in kept) == (level != "none")


def test_journal_stops_growing_at_its_cap(worker, sink, monkeypatch):
    monkeypatch.setattr(journal, "_MAX_BYTES", 2000)
    session = worker.session()
    session.prompt()
    for _ in range(20):
        session.call()
    worker.step()
    assert 2000 < (worker.state / "sessions" / f"{session.session}.open").stat().st_size < 3000
    session.stop()
    worker.deliver()
    assert [span["otel_bridge.timing"] for span in named(sink.spans, "execute_tool Bash")] == ["measured"] * 20


def test_full_disk_under_the_outbox_loses_nothing(worker, sink, monkeypatch):
    def fail(*_, **__):
        raise OutboxError("the disk is full")

    with monkeypatch.context() as full:
        full.setattr(Outbox, "add", fail)
        worker.session().round()
        assert worker.step(600)
        assert WorkerStatus.read(worker.state).error == "the disk is full"
        worker.session().round()
        worker.step()
        worker.stop()
    worker.deliver()
    assert (len(sink.spans), WorkerStatus.read(worker.state).error) == (8, "")


def test_fault_in_one_session_stops_no_other_and_is_shown(worker, sink, monkeypatch, caplog):
    faulty = worker.session().round()
    work = LiveSession.work

    def failing(session):
        if session.id == faulty.session:
            raise RuntimeError(SECRET)
        return work(session)

    worker.session().round()
    with monkeypatch.context() as patch:
        patch.setattr(LiveSession, "work", failing)
        worker.deliver()
    assert len(sink.spans) == 4
    assert "a fault in otel-bridge stopped a session's tracing" in cli("status").out
    assert "RuntimeError at" in caplog.text
    assert SECRET not in caplog.text
    faulty.round()
    worker.deliver()
    assert len(sink.spans) == 12


def test_module_that_an_upgrade_has_taken_away_costs_no_session(worker, sink, monkeypatch):
    worker.session().round()
    with monkeypatch.context() as patch:
        patch.setattr(LiveSession, "work", lambda _: __import__("otel_bridge.being_replaced"))
        with pytest.raises(ImportError):
            worker.step()
    worker.stop()
    worker.deliver()
    assert len(sink.spans) == 4


def test_sdk_program_that_outlives_its_cli(worker, sink):
    with subprocess.Popen(["sh", "-c", "read line", "stream-json"], stdin=subprocess.PIPE) as cli_process:
        session = worker.session(pid=os.getpid(), sdk=1)
        session.prompt()
        session.start_call()
        worker.deliver(30)
        assert not named(sink.spans, "invoke_agent claude-code")
        cli_process.kill()
    worker.deliver(3)
    assert one(sink.spans, "invoke_agent claude-code").outcome == "unfinished"


def test_odd_values_in_every_field_stop_nothing(worker, sink):
    session = worker.session()
    call = {"tool_use_id": "t", "tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_response": {}}
    fields = session.payload(
        "", **call, agent_id="a", agent_type="x", prompt="p", duration_ms=1, error="", tool_calls=[]
    )
    odd = [None, -1, 1e308, 10**30, True, "", "../../x", "\0", "\ud83d", "x" * 5000, [], [None], {"": {}}]
    for event in ("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolBatch", "SubagentStop"):
        for key in fields:
            for value in odd:
                worker.hook(fields | {"hook_event_name": event, key: value})
    worker.step(10)
    worker.deliver(2 * DAY)
    assert spool.waiting(worker.state) == []
    report = WorkerStatus.read(worker.state)
    assert report.error == ""
    assert list(report.ignored_events) == ["no session_id or no hook_event_name"]
    assert_sound(sink.spans)
    assert {path.suffix for path in (worker.state / "sessions").iterdir()} == {".idle"}


def test_stale_state_is_cleaned_up(worker):
    ages = {
        "sessions/old.idle": 31,
        "cursors/old": 31,
        "traces/old": 3,
        "spool/.torn": 1,
        "dropped-events": 31,
        "sessions/recent.idle": 29,
        "cursors/recent": 29,
        "traces/recent": 1,
        "spool/.being-written": 0,
    }
    for name, days in ages.items():
        (worker.state / name).parent.mkdir(exist_ok=True)
        (worker.state / name).touch()
        changed = time.time() - days * DAY
        os.utime(worker.state / name, (changed, changed))
    worker.step()
    left = [name for name in ages if (worker.state / name).exists()]
    assert left == ["sessions/recent.idle", "cursors/recent", "traces/recent", "spool/.being-written"]


def test_worker_retries_for_an_hour_and_the_next_one_goes_on(worker, sink):
    sink.stop()
    worker.session().round()
    assert worker.step(3500)
    assert not worker.step(200)
    worker.stop()
    sink.start()
    worker.deliver()
    assert len(sink.spans) == 4
