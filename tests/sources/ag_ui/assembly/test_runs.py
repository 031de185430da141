"""Checks how a run begins and ends, how it is timed, and what tells it from another run."""

import os
import time

import pytest

from otel_bridge.assembly.assembler import Output
from tests.sources.ag_ui.making import (
    T0_MS,
    assemble,
    call,
    event,
    findings,
    finished,
    request,
    result,
    run_of,
    runs,
    started,
    text,
    timed,
    under,
    untimed,
    user,
)
from tests.support.event_logs import write_lines
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, tree

ERROR = event("RUN_ERROR", 20, message="no luck", code="RATE_LIMIT")
PLAIN = [started(), *text((100, "Good "), (140, "day "), (200, "to you")), finished(250)]


def with_times(events, stamp):
    """Replace each event's time by the fields that `stamp` makes from its index and its milliseconds."""
    times = [each["_received_ms"] - T0_MS for each in events]
    return [each | stamp(index, ms) for index, (each, ms) in enumerate(zip(untimed(events), times, strict=True))]


@pytest.mark.parametrize("ending", [[ERROR], [finished(10), ERROR], [ERROR, finished(30)], [ERROR, ERROR]])
def test_an_error_fails_the_run_whatever_is_around_it(ending):
    run = run_of(started(), ending, level="summary")
    assert (run.failed, run["error.type"], run.message) == (True, "RATE_LIMIT", "no luck")
    assert (run["agui.run.outcome"], run["otel_bridge.errors"]) == ("error", 1)


@pytest.mark.parametrize("error", ["no luck", {"message": "no luck"}])
def test_an_error_may_open_the_stream_and_have_another_shape(error):
    run = run_of(event("RUN_ERROR", error=error, code="a whole sentence of the user's"), level="summary")
    assert (run["error.type"], run.message) == ("error", "no luck")


def test_a_stream_without_an_end_is_unfinished():
    spans = assemble(PLAIN[:-2])
    assert tree(spans, timed) == "invoke_agent ag-ui ~200 [unfinished]\n  message ~100 [unfinished]\n"
    assert runs(spans)[0].failed
    assert not {"agui.run.outcome", "otel_bridge.time_to_completion_ms"} & set(runs(spans)[0].attributes)


def test_a_cancelled_run_is_no_failure():
    spans = assemble(PLAIN[:-2], finished(250, outcome={"type": "cancelled"}))
    assert tree(spans) == "invoke_agent ag-ui [interrupted]\n  message [interrupted]\n"
    assert (runs(spans)[0].failed, runs(spans)[0]["agui.run.outcome"]) == (False, "cancelled")


def test_a_run_announced_twice_is_one_run_and_another_id_is_another_run():
    assert len(runs(assemble(started(), started(5), finished(10, runId="other")))) == 1
    assert [run.outcome for run in runs(assemble(started(), started(5, "r2"), finished(10)))] == ["unfinished", "ok"]


def test_other_spellings_are_read_and_unknown_types_are_counted():
    out = Output()
    spans = assemble(
        event("RunStarted", 0, thread_id="t", run_id="r"),
        event("text_message_chunk", 10, message_id="m", delta="Hi"),
        event("sk-ant-api03-AAAAAAAAAAAA", 20),
        event("EventType.RUN_FINISHED", 30),
        out=out,
    )
    assert tree(spans) == "invoke_agent ag-ui\n  message\n"
    assert under(runs(spans)[0], "agui.events.") == {
        "count": 4,
        **{f"count.{name}": 1 for name in ("run_started", "text_message_chunk", "unknown", "run_finished")},
    }
    assert out.skipped.total() == 1


def test_the_log_of_another_program_is_not_taken_for_ours(tmp_path):
    done = cli("import", write_lines(tmp_path / "a.jsonl", [{"type": "custom"}, {"type": "run_started"}]), "-o", "-")
    assert "in no format" in done.err


@pytest.mark.parametrize(
    "stamp",
    [
        lambda _, ms: {"timestamp": T0_MS + ms},
        lambda _, ms: {"timestamp": (T0_MS + ms) / 1000},
        lambda _, ms: {"timestamp": str(T0_MS + ms)},
        lambda _, ms: {"timestamp": f"2026-05-28T20:26:40.{123 + ms}Z"},
        lambda _, ms: {"_timestamp": (T0_MS + ms) / 1000, "timestamp": T0_MS},
        lambda _, ms: {"_offset_ms": ms},
        lambda _, ms: {"_timestamp": 27052.4 + ms / 1000},
        lambda index, ms: {"_offset_ms": index, "_timestamp": 27052.4 + index / 1000, "timestamp": T0_MS + ms},
    ],
)
def test_every_field_with_real_times_gives_the_same_figures(stamp):
    spans = assemble(with_times(PLAIN, stamp))
    assert tree(spans, timed) == "invoke_agent ag-ui 250\n  message 100\n"
    assert under(runs(spans)[0], "otel_bridge.time_to_") == {"first_content_ms": 100, "completion_ms": 250}
    assert runs(spans)[0]["otel_bridge.stream.characters_per_second"] == 100
    assert runs(spans)[0].start == T0_MS * 1_000_000


@pytest.mark.parametrize(
    "stamp",
    [
        lambda index, _: {},
        lambda index, _: {"timestamp": index},
        lambda index, _: {"timestamp": T0_MS + index},
        lambda index, _: {"_offset_ms": float(index), "_timestamp": 27052.413745709 + index / 1000},
        lambda index, _: {"_offset_ms": 700 + index, "_timestamp": T0_MS / 1000 + index / 1000},
    ],
)
def test_invented_times_are_unknown_times(stamp):
    spans = assemble(with_times(PLAIN, stamp))
    assert tree(spans, timed) == "invoke_agent ag-ui ?\n  message ?\n"
    assert under(runs(spans)[0], "otel_bridge.stream.", "otel_bridge.time_to") == {"characters": 15, "chunks": 3}


def test_whole_seconds_give_rough_times_and_no_rates():
    events = [started(), *call("c", "quick", 10, 20), result("c", 30), *text((2000, "a"), (4000, "b")), finished(5000)]
    spans = assemble(with_times(events, lambda _, ms: {"timestamp": (T0_MS + ms) // 1000}))
    assert tree(spans, timed) == "invoke_agent ag-ui ~5000\n  execute_tool quick ?\n  message ~2000\n"
    assert under(runs(spans)[0], "otel_bridge.stream.") == {"characters": 2, "chunks": 2}


def test_offsets_say_when_the_request_was_sent():
    events = [*PLAIN, started(300, "r2"), finished(400)]
    first, second = runs(
        assemble(with_times(events, lambda _, ms: {"_received_ms": T0_MS + ms, "_offset_ms": ms + 80}))
    )
    assert under(first, "otel_bridge.time_to_") == {"first_event_ms": 80, "first_content_ms": 180, "completion_ms": 330}
    assert under(second, "otel_bridge.time_to_") == {"completion_ms": 100}


def test_the_order_of_arrival_wins_over_a_time_that_runs_backwards():
    events = [started(), *text((100, "a"), (40, "b")), finished(250)]
    assert tree(assemble(events), timed) == "invoke_agent ag-ui 250\n  message ?\n"
    assert findings(events)[0] == "4 out-of-order: the event's time is before that of the event above it"


def test_identical_untimed_recordings_are_separate_traces_with_stable_ids(tmp_path):
    paths = [write_lines(tmp_path / name / "agent" / "test" / "response.jsonl", untimed(PLAIN)) for name in "ab"]
    before = convert(tmp_path)
    assert len(runs(before)) == 2
    assert_sound(before)
    os.utime(paths[0], (1_700_000_000, 1_700_000_000))
    (alone,) = runs(convert(paths[0]))
    assert alone.id in {run.id for run in runs(before)}
    assert alone.start // 10**9 == 1_700_000_000


def test_a_copy_of_a_timed_recording_counts_once_and_a_twin_in_the_same_millisecond_does_not(tmp_path):
    write_lines(tmp_path / "a.jsonl", PLAIN)
    write_lines(tmp_path / "b.jsonl", PLAIN)
    write_lines(tmp_path / "c.jsonl", [started(), finished(70)])
    assert sorted(run.ms for run in runs(convert(tmp_path))) == [70, 250]
    assert "b.jsonl:1: duplicate: this run is a copy" in cli("check", tmp_path).out


def test_files_without_times_are_read_in_the_order_of_their_numbers(tmp_path):
    for number in (1, 2, 10):
        write_lines(tmp_path / f"run{number}.jsonl", untimed([started(run=f"r{number}"), finished(1)]))
    assert {run["agui.run_id"]: run["otel_bridge.turn"] for run in convert(tmp_path)} == {"r1": 1, "r2": 2, "r10": 3}


def test_the_turn_follows_the_history_and_a_repeated_request_is_the_same_turn():
    history = [user("u1"), user("u2"), user("u3")]
    records = [
        [request(*messages, run=f"r{index}"), started(index * 100, f"r{index}"), finished(index * 100 + 50)]
        for index, messages in enumerate((history, history, [user("u4")]))
    ]
    assert [run["otel_bridge.turn"] for run in runs(assemble(*records))] == [3, 3, 4]


def test_a_request_belongs_only_to_its_own_run_and_may_be_echoed():
    assert "otel_bridge.prompt.length" not in run_of(request(user(), run="other"), PLAIN).attributes
    assert run_of(started(input=request(user(content="Hi"))), finished(9))["otel_bridge.prompt.length"] == 2


def test_a_recording_that_is_still_written_is_held_back(tmp_path, sink):
    fresh = with_times(PLAIN, lambda _, ms: {"_received_ms": time.time() * 1000 - 5000 + ms})
    write_lines(tmp_path / "a.jsonl", fresh[:-1])
    write_lines(tmp_path / "old.jsonl", [started(run="old", thread="t2")])
    assert "run r1 at " in cli("import", tmp_path, "--endpoint", sink.url).err
    assert [span["agui.run_id"] for span in sink.spans] == ["old"]
    write_lines(tmp_path / "a.jsonl", fresh)
    cli("import", tmp_path, "--endpoint", sink.url)
    assert tree(sink.spans[1:]) == "invoke_agent ag-ui\n  message\n"


def test_a_recording_of_a_newer_version_is_refused_with_its_location():
    assert findings(started(_recording=2), finished(5)) == [
        "1 damaged: a newer otel-bridge recorded this run. Upgrade to read it."
    ]


def test_findings_name_each_broken_rule_and_its_line():
    assert findings(
        event("STEP_FINISHED", 0, stepName="a"),
        event("STEP_STARTED", 10, stepName="b"),
        event("STEP_STARTED", 20, stepName="b"),
        event("TEXT_MESSAGE_END", 30, messageId="m"),
        result("c", 40),
        result("c", 50),
        finished(60),
        event("CUSTOM", 70),
        started(80, "r2"),
    ) == [
        "1 end-without-start: STEP_FINISHED comes before any RUN_STARTED",
        "1 end-without-start: step a finishes but is not open",
        "3 duplicate: step b starts while it is open",
        "4 end-without-start: message m ends but is not open",
        "5 end-without-start: tool call c has a result but no start",
        "6 duplicate: tool call c has a second result",
        "2 start-without-end: step b is still open at the end of its run",
        "8 out-of-order: CUSTOM comes after the end of the run",
        "9 start-without-end: run r2 has no RUN_FINISHED or RUN_ERROR",
    ]
