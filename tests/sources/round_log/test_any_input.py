"""Damaged input leaves sound traces, the limits hold, and no secret gets out."""

import gc
import tracemalloc
from datetime import timedelta
from random import Random

from otel_bridge.assembly import sessions
from otel_bridge.privacy.level import Level
from otel_bridge.sources.round_log.assembly import assembler, process
from tests.sources.round_log.making import START, Logger, busy_log, packed, unpacked
from tests.support.event_logs import (
    SECRET_TEXT,
    SECRETS,
    Feeder,
    assert_a_forest,
    disordered,
    with_odd_value,
    write_lines,
)
from tests.support.running import cli
from tests.support.spans import one

SEEDS = range(60)


def assembled(records, level=Level.NONE):
    return Feeder("round-log", level, prices=False).feed(records).close()


def test_lost_repeated_and_moved_lines_leave_sound_traces():
    for random in map(Random, SEEDS):
        assert_a_forest(assembled(disordered(busy_log(random)[0], random)).spans)


def test_repeated_lines_change_nothing():
    for random in map(Random, SEEDS[:20]):
        records, _ = busy_log(random)
        repeated = []
        for count, record in enumerate(records, 1):
            repeated += [record, random.choice(records[:count])]
        run = assembled(repeated)
        assert run.spans == assembled(records).spans
        assert sum(rule == "duplicate" for _, rule in run.findings) == len(records)


def test_a_round_that_is_repeated_much_later_makes_no_second_span(monkeypatch):
    monkeypatch.setattr(assembler, "_LINES_PER_SWEEP", 4)
    records = Logger().round().round().records
    run = assembled(records + records)
    assert run.spans == assembled(records).spans
    assert (33, "duplicate") in run.findings


def test_odd_values_in_any_field_leave_sound_traces():
    for random in map(Random, SEEDS):
        records = busy_log(random)[0]
        share = random.choice((0.05, 0.5))
        records = [packed(with_odd_value(unpacked(r), random)) if random.random() < share else r for r in records]
        assert_a_forest(assembled(records, Level.FULL).spans)


def test_a_damaged_line_costs_only_itself():
    logger = Logger().prompt()
    logger.begin().open().delta("lost").delta("half an emoji \ud83d").close().end()
    logger.records[3]["line"] = logger.records[3]["line"][:-20]
    run = logger.stop().assembled(Level.FULL)
    assert run.findings == [(4, "damaged")]
    assert "half an emoji \ufffd" in one(run.spans, "chat claude-sonnet-4-5")["gen_ai.output.messages"]


def test_too_many_open_calls(monkeypatch):
    monkeypatch.setattr(process, "MAX_OPEN_CALLS", 3)
    logger = Logger().prompt()
    calls = [logger.ask() for _ in range(4)]
    run = Feeder("round-log", prices=False).feed(logger.records)
    assert one(run.spans, "execute_tool Bash")["gen_ai.tool.call.id"] == calls[0]
    assert run.findings == [(24, "over-limit")]


def test_too_many_open_responses(monkeypatch):
    monkeypatch.setattr(process, "MAX_OPEN_CALLS", 3)
    logger = Logger().prompt()
    for _ in range(4):
        logger.begin()
    run = Feeder("round-log", prices=False).feed(logger.records)
    assert len(run.spans) == 3
    assert (5, "over-limit") in run.findings


def test_too_many_open_processes(monkeypatch):
    monkeypatch.setattr(sessions, "MAX_ACTIVE_SESSIONS", 3)
    run = Feeder("round-log").feed(Logger(pid=pid).prompt().records[0] for pid in range(1, 5))
    assert [span["process.pid"] for span in run.spans] == [1]
    assert (4, "over-limit") in run.findings


def test_memory_follows_open_work(monkeypatch):
    monkeypatch.setattr(sessions, "RESTING_SESSIONS_KEPT", 20)
    for name in ("_LINES_PER_SWEEP", "_SPAN_IDS_REMEMBERED", "RESTING_SESSIONS_KEPT"):
        monkeypatch.setattr(assembler, name, 20)
    run = Feeder("round-log", Level.FULL, prices=False)
    steady = Logger()
    held = []
    tracemalloc.start()
    try:
        for number in range(1, 241):
            killed = Logger(f"s{number}", start=START + timedelta(hours=number)).prompt()
            killed.begin().open().delta("Let me ")
            steady.now = killed.now
            steady.records = []
            run.feed(killed.records + steady.round().records).out.take()
            if number % 80 == 0:  # The tables are equally full at these points.
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] < held[0] * 1.3


def test_secrets_reach_no_output(tmp_path):
    logger = Logger().prompt(SECRET_TEXT)
    logger.result(logger.ask("Bash", command=f"TOKEN={SECRETS[2]} curl {SECRET_TEXT}"), SECRET_TEXT)
    logger.result(logger.ask("WebFetch", url=SECRET_TEXT, api_key=SECRETS[2]), SECRET_TEXT, is_error=True)
    logger.result(SECRETS[0])
    stream = logger.begin().open()
    for start in range(0, len(SECRET_TEXT), 5):  # no delta holds a whole secret
        stream.delta(SECRET_TEXT[start : start + 5])
    stream.close().end()
    path = write_lines(tmp_path / "sse_lines.jsonl", logger.stop().records)
    exports = {level: cli("import", path, "--content", level, "--output", "-") for level in Level}
    assert "example.com" not in exports[Level.NONE].out
    assert "example.com" in exports[Level.SUMMARY].out
    for result in (*exports.values(), cli("show", path), cli("check", path), cli("report", path)):
        assert result.out
        assert [secret for secret in SECRETS if secret in result.out + result.err] == []
