"""The table closes silent sessions, and remembers a bounded number of those that have nothing open."""

from dataclasses import dataclass

import pytest

from otel_bridge.assembly import sessions
from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.sessions import SessionTable
from otel_bridge.model.findings import Location, Rule

LOCATION = Location("log", 7)


@dataclass
class OpenWork:
    """This is the least that a session can be."""

    name: str
    deadline_ns: int | None

    def describe(self):
        return self.name

    def close(self):
        self.deadline_ns = None


@pytest.fixture
def out():
    return Output()


@pytest.fixture
def table(out):
    return SessionTable(out)


def activate(table, name, deadline_ns):
    session = OpenWork(name, deadline_ns)
    table.activate(name, session, LOCATION)
    return session


def test_a_session_is_closed_at_its_deadline_and_can_still_be_found(table):
    early = activate(table, "early", 100)
    activate(table, "late", 200)
    activate(table, "idle", None)
    assert table.advance(99) == ["early", "late"]
    assert table.advance(100) == ["late"]
    assert early.deadline_ns is None
    assert table.find("early") is early


def test_one_wrong_time_closes_nothing(table):
    session = activate(table, "a", 100)
    for time_ns in (10, 10**18, 20, 150):
        table.sweep(time_ns)
        assert session.deadline_ns == 100
    table.sweep(160)
    assert session.deadline_ns is None


def test_a_sweep_spares_a_session_that_was_heard_since_the_last(table):
    table.sweep(500)
    session = activate(table, "a", 100)
    table.sweep(500)
    assert session.deadline_ns == 100
    table.sweep(500)
    assert session.deadline_ns is None


def test_a_full_table_closes_its_oldest_session_and_reports_only_open_work(table, out, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_ACTIVE_SESSIONS", 2)
    activate(table, "idle", None)
    oldest = activate(table, "oldest", 100)
    activate(table, "second", 100)
    assert out.findings == []
    activate(table, "third", 100)
    assert oldest.deadline_ns is None
    assert table.advance(0) == ["second", "third"]
    assert [(finding.rule, finding.location) for finding in out.findings] == [(Rule.OVER_LIMIT, LOCATION)]


def test_the_oldest_resting_sessions_are_forgotten(out, monkeypatch):
    monkeypatch.setattr(sessions, "RESTING_SESSIONS_KEPT", 2)
    table = SessionTable(out)
    for name in "abcde":
        activate(table, name, 100)
    table.close()
    assert table.find("a") is None
    assert table.find("e") == OpenWork("e", None)
