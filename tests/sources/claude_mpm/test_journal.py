"""`serve` keeps open rounds on disk, and goes on from there. These tests take the steps of its thread themselves."""

import json
import sqlite3
import time
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

from otel_bridge.delivery.database import OutboxError
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.times import HOUR
from otel_bridge.pipeline.destination import Destination
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import load_settings
from otel_bridge.sources.claude_mpm.server.journal import EventJournal, EventJournalError
from otel_bridge.sources.claude_mpm.server.processor import JournalProcessor
from otel_bridge.sources.claude_mpm.server.receiver import EventReceiver, InvalidEventError
from tests.sources.claude_mpm.making import EventBus, PythonHook, ShellHook, busy_log, session_with_secrets
from tests.support.event_logs import SECRETS, Feeder, with_odd_value
from tests.support.spans import assert_sound, by_id, named, one

ROUND = "invoke_agent claude-mpm"


class ServerParts:
    """Holds the parts of `serve` without its threads and its HTTP server. Each `with` is one run."""

    def __init__(self, sink, state, level=Level.SUMMARY):
        self.settings = replace(load_settings(endpoint=sink.url, content=level.value), state=state)
        self.warnings = []
        self._sink = sink

    def __enter__(self):
        self.journal = EventJournal(self.settings.state, self.settings.max_disk_mb, self.warnings.append)
        self.destination = Destination(self.settings)
        self.processor = JournalProcessor(self.settings, self.journal, self.destination, self.warnings.append)
        self.receiver = EventReceiver(self.settings, self.journal, lambda: None, self.warnings.append)
        return self

    def __exit__(self, *_):
        """Nothing is processed or saved on the way out, as in a crash."""
        self.delivered()
        self.destination.close()
        self.journal.close()

    def receive(self, records):
        for record in records:
            self.receiver.receive(json.dumps(record).encode())
        return self

    def step(self, hours_later=0):
        self.processor.step(time.time_ns() + hours_later * HOUR)
        return self

    def delivered(self):
        assert self.destination.sender.drain(60)
        return self._sink.spans

    def on_disk(self):
        return b"".join(path.read_bytes() for path in self.journal.path.parent.iterdir())


@pytest.fixture
def parts(sink, tmp_path):
    return ServerParts(sink, tmp_path / "state")


def failing(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize("seed", range(12))
def test_crashes_at_any_point_change_no_span(parts, sink, seed):
    random = Random(seed)
    records = busy_log(random)
    cuts = sorted(random.choices(range(len(records)), k=8))
    for start, end in pairwise([0, *cuts, len(records)]):
        with parts:
            middle = random.randint(start, end)
            parts.receive(records[start:middle]).step().receive(records[middle:end])
            if random.random() < 0.5:  # the spans are stored, and their events not yet deleted
                parts.journal.save_checkpoints = lambda *_: None
                parts.step()
    with parts:
        parts.step(hours_later=25)
        assert parts.journal.events_after(0) == []
    assert_sound(sink.spans)
    assert by_id(sink.spans) == by_id(Feeder("claude-mpm", Level.SUMMARY).feed(records).close().spans)
    assert parts.warnings == []


def test_an_event_is_on_disk_before_the_answer_and_gone_after_its_round(parts):
    prompt, stop = PythonHook().prompt("Count the parcels").stop().records
    with parts:
        assert b"Count the parcels" in parts.receive([prompt]).on_disk()
        assert b"Count the parcels" not in parts.step().receive([stop]).step().on_disk()


@pytest.mark.parametrize("level", Level)
def test_secrets_reach_neither_the_disk_nor_the_backend(sink, tmp_path, level):
    sender = session_with_secrets(ShellHook)
    with ServerParts(sink, tmp_path, level) as parts:
        stored = parts.receive(sender.records).on_disk()
        sent = repr(parts.receive(sender.stop().records[-1:]).step().delivered()).encode()
    for data in (stored, sent):
        assert b"WebFetch" in data
        assert (b"example.com" in data) == (level is not Level.NONE)
        assert [secret for secret in SECRETS if secret.encode() in data] == []


def test_odd_values_are_stored_and_read_back(sink, tmp_path):
    with ServerParts(sink, tmp_path, Level.FULL) as parts:
        for seed in range(10):
            random = Random(seed)
            for record in busy_log(random):
                try:
                    parts.receive([with_odd_value(record, random)])
                except InvalidEventError as error:
                    assert "no claude-mpm hook event" in str(error)
        assert_sound(parts.step(hours_later=25).delivered())
    assert [warning for warning in parts.warnings if "unknown type" not in warning] == []


def test_an_event_without_a_time_takes_that_of_its_arrival(parts):
    records = EventBus().prompt().call().stop().records
    for record in records:
        del record["data"]["timestamp"]
    with parts:
        before = time.time_ns()
        spans = parts.receive(records).step().delivered()
    assert [(span["otel_bridge.timing"], span.start >= before) for span in spans] == [("inferred", True)] * 2


def test_a_silent_round_is_closed_by_the_time_of_arrival(parts):
    with parts:
        assert parts.receive(PythonHook().prompt().records).step().delivered() == []
        assert one(parts.step(hours_later=1).delivered(), ROUND).outcome == "unfinished"


@pytest.mark.parametrize("broken", ["outbox", "journal"])
def test_a_failing_disk_loses_nothing(parts, monkeypatch, broken):
    with parts:
        parts.receive(PythonHook().prompt().call().stop().records)
        with monkeypatch.context() as patch:
            if broken == "outbox":
                patch.setattr(parts.destination.outbox, "add", failing(OutboxError("disk full")))
            else:
                patch.setattr(parts.journal, "save_checkpoints", failing(EventJournalError("disk full")))
            with pytest.raises(BridgeError, match="disk full"):
                parts.step()
        assert len(parts.journal.events_after(0)) == 4
        assert [span.name for span in parts.step().delivered()] == ["execute_tool Bash", ROUND]
        assert parts.journal.events_after(0) == []


def test_a_stored_event_has_the_released_keys(parts):
    sender = ShellHook()
    sender.start("Read", agent_id="a1")
    with parts:
        (stored,) = parts.receive(sender.records).journal.events_after(0)
    event = json.loads(stored.body)
    assert event["step"] == "pre_tool"
    assert event.keys() >= {"session", "key", "time_ns", "arrived_ns", "fingerprint", "id", "alias", "agent"}


def change(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def test_a_damaged_file_is_set_aside(parts):
    with parts:
        path = parts.journal.path
    path.write_bytes(b"not a database" * 100)
    with parts:
        assert one(parts.receive(PythonHook().prompt().stop().records).step().delivered(), ROUND)
    assert "is damaged" in parts.warnings[0]
    assert path.with_suffix(".damaged").read_bytes().startswith(b"not a database")


@pytest.mark.parametrize("state", ["{", "[1]", '{"turn": "x", "last_ns": null}'])
def test_damaged_rows_cost_only_themselves(parts, state):
    records = PythonHook().prompt().stop().prompt().call().stop().records
    with parts:
        parts.receive(records[:2]).step().receive(records[2:])
    change(parts.journal.path, f"UPDATE sessions SET state = '{state}'")
    change(parts.journal.path, "UPDATE events SET body = x'7b' WHERE line = 4")
    with parts:
        assert [span.outcome for span in named(parts.step().delivered(), ROUND)] == ["ok", "ok"]
    assert ["is damaged" in warning for warning in parts.warnings] == [True, True]


def test_a_newer_format_is_left_alone(parts):
    with parts:
        parts.receive(PythonHook().prompt().records)
    change(parts.journal.path, "PRAGMA user_version = 2")
    before = parts.journal.path.read_bytes()
    with pytest.raises(BridgeError, match="newer otel-bridge"):
        parts.__enter__()
    assert parts.journal.path.read_bytes() == before
