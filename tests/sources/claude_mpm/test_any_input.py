"""Damaged input leaves sound traces, the limits hold, and no secret gets out."""

import gc
import tracemalloc
from datetime import timedelta
from random import Random

import pytest

from otel_bridge.assembly import sessions
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_mpm.assembly import assembler, subagents, tools
from tests.sources.claude_mpm.making import (
    SENDERS,
    START,
    EarlyPythonHook,
    EventBus,
    PythonHook,
    ShellHook,
    busy_log,
    session_with_secrets,
)
from tests.support.event_logs import SECRETS, Feeder, assert_a_forest, disordered, with_odd_value, write_lines
from tests.support.running import cli
from tests.support.spans import assert_sound

SEEDS = range(100)


def test_every_start_is_one_span():
    for seed in SEEDS:
        records = busy_log(Random(seed))
        spans = Feeder("claude-mpm").feed(records).close().spans
        assert_a_forest(spans)
        subtypes = [record["data"].get("subtype") or record["data"]["type"] for record in records]
        begun = [span for span in spans if span.kind == "tool" and (span.ms or span.outcome == "unfinished")]
        assert len(begun) == subtypes.count("pre_tool"), seed
        assert sum(span.get("otel_bridge.trigger") == "prompt" for span in spans) == subtypes.count("user_prompt")


def test_lost_repeated_and_moved_events_leave_sound_traces():
    for random in map(Random, SEEDS):
        assert_a_forest(Feeder("claude-mpm").feed(disordered(busy_log(random), random)).close().spans)


def test_repeated_events_change_nothing():
    for random in map(Random, SEEDS[:30]):
        records = busy_log(random)
        repeated = []
        for count, record in enumerate(records, 1):
            repeated += [record, random.choice(records[:count])]
        run = Feeder("claude-mpm").feed(repeated).close()
        assert run.spans == Feeder("claude-mpm").feed(records).close().spans
        assert sum(rule == "duplicate" for _, rule in run.findings) == len(records)


def test_odd_values_in_any_field_leave_sound_traces():
    for random in map(Random, SEEDS):
        records = [with_odd_value(record, random) if random.random() < 0.5 else record for record in busy_log(random)]
        assert_a_forest(Feeder("claude-mpm", Level.FULL).feed(records).close().spans)


def test_too_many_open_calls():
    sender = EventBus().prompt()
    for _ in range(10_001):
        sender.start("Bash")
    run = Feeder("claude-mpm").feed(sender.records)
    assert run.findings == [(10_002, "over-limit")]
    assert [span.outcome for span in run.spans] == ["unfinished"]


def test_too_many_open_subagents(monkeypatch):
    monkeypatch.setattr(subagents, "MAX_OPEN_SUBAGENTS", 3)
    sender = EventBus().prompt()
    for number in range(5):
        sender.post("subagent_start", agent_type="qa", agent_id=f"a{number}")
    run = sender.stop().assembled()
    assert_sound(run.spans)
    assert len(run.spans) == 6
    assert [rule for _, rule in run.findings].count("over-limit") == 2


def test_too_many_open_sessions(monkeypatch):
    monkeypatch.setattr(sessions, "MAX_ACTIVE_SESSIONS", 3)
    run = Feeder("claude-mpm").feed(PythonHook(f"s{number}").prompt().records[0] for number in range(4))
    assert [span["session.id"] for span in run.spans] == ["s0"]
    assert (4, "over-limit") in run.findings


def test_ends_do_not_wait_without_bound(monkeypatch):
    monkeypatch.setattr(tools, "_MAX_WAITING_ENDS", 5)
    sender = EarlyPythonHook().prompt()
    sender.start("Bash", command="fails")
    for _ in range(12):
        sender.call("Bash")
    assert [span.ms for span in Feeder("claude-mpm").feed(sender.records).spans] == [1000] * 10


def test_memory_follows_open_work(monkeypatch):
    monkeypatch.setattr(sessions, "RESTING_SESSIONS_KEPT", 20)
    monkeypatch.setattr(assembler, "_EVENTS_REMEMBERED", 20)
    monkeypatch.setattr(assembler, "_EVENTS_PER_SWEEP", 20)
    run = Feeder("claude-mpm")
    held = []
    tracemalloc.start()
    try:
        for number in range(1, 361):
            sender = ShellHook(f"s{number}", START + timedelta(hours=number)).prompt().call()
            if number % 2:
                sender.stop()
            run.feed(sender.records).out.take()
            if number % 120 == 0:  # The tables are equally full at these points.
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] < held[0] * 1.3


@pytest.mark.parametrize("Sender", SENDERS[::2])
def test_secrets_reach_no_output(Sender, tmp_path):
    path = write_lines(tmp_path / "events.jsonl", session_with_secrets(Sender).stop().records)
    exports = {level: cli("import", path, "--content", level, "--output", "-") for level in Level}
    assert "example.com" not in exports[Level.NONE].out
    assert "example.com" in exports[Level.SUMMARY].out
    for result in (*exports.values(), cli("show", path), cli("check", path), cli("report", path)):
        assert result.out
        assert [secret for secret in SECRETS if secret in result.out + result.err] == []
