"""Checks how lines of the plain shape are paired, and which parents they get."""

import json
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.sources.event_log.making import T0_MS, drawn, end, single, start, write
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, one

MINUTE = 60_000


@pytest.fixture
def log(tmp_path):
    return lambda *lines: write(tmp_path / "log.jsonl", lines)


def rules(path):
    return json.loads(cli("check", path, "--close", "--json").out)["counts"]


def test_an_id_pairs_parallel_calls_and_may_be_used_again(log):
    lines = []
    for ms in (0, 1000):
        lines += [
            start(ms, "round", "r", id="1"),
            start(ms + 10, "tool", "t", id="2", parent="1"),
            start(ms + 20, "tool", "t", id="3", parent="1"),
            end(ms + 50, id="3"),
            end(ms + 300, id="2"),
            end(ms + 400, id="1"),
        ]
    assert drawn(log(*lines)) == ["invoke_agent r 400", "  execute_tool t 290", "  execute_tool t 30"] * 2


def test_without_ids_a_stated_duration_picks_the_start(log):
    path = log(
        single(0, 500, "round", "r"),
        start(10, "tool", "t"),
        start(100, "tool", "t"),
        end(150, "tool", "t", duration_ms=50, error="no"),
        end(400, "tool", "t"),
    )
    assert drawn(path)[1:] == ["  execute_tool t 390 guess", "  execute_tool t 50 error guess"]


def test_equal_lines_of_parallel_calls_are_no_repeats_but_a_second_copy_is(log):
    lines = [single(0, 99, "round", "r"), *[start(10, "tool", "t")] * 2, *[end(50, "tool", "t")] * 2]
    assert drawn(log(*lines, *lines)) == ["invoke_agent r 99", *["  execute_tool t 40 guess"] * 2]


@pytest.mark.parametrize("session", [None, "s"])
def test_a_crash_does_not_shift_the_pairs_of_later_rounds(log, session):
    lines = [
        start(0, "round", "r"),
        start(10, "tool", "t"),
        start(1000, "round", "r"),
        start(1010, "tool", "t"),
        end(1050, "tool", "t"),
        end(1100, "round", "r"),
    ]
    path = log(*(line | {"session": session} for line in lines))
    assert drawn(path) == [
        "invoke_agent r ~10 unfinished",
        "  execute_tool t ? unfinished guess",
        "invoke_agent r 100 guess",
        "  execute_tool t 40 guess",
    ]
    assert rules(path) == {"start-without-end": 2}


def test_single_events_nest_by_time_but_parallel_calls_do_not(log):
    path = log(
        single(99, 200, "tool", "rounded"),
        single(120, 180, "tool", "parallel"),
        single(100, 300, "step", "act"),
        single(410, 480, "model", model="m"),
        single(400, 500, "agent", "helper"),
        single(390, 510, "tool", "delegate"),
        single(0, 600, "round", "r"),
    )
    assert drawn(path) == [
        "invoke_agent r 600",
        "  step act 200 guess",
        "    execute_tool rounded 101 guess",
        "    execute_tool parallel 60 guess",
        "  execute_tool delegate 120 guess",
        "    invoke_agent helper 100 guess",
        "      chat m 70 guess",
    ]


def test_calls_that_name_a_parent_which_is_never_logged_share_a_round(log):
    path = log(
        single(0, 10, "tool", "a", parent="request-1"),
        single(5, 20, "tool", "b", parent="request-2"),
        single(30, 40, "tool", "c", parent="request-1"),
    )
    assert drawn(path) == [
        "invoke_agent event-log ~40",
        "  execute_tool a 10",
        "  execute_tool c 10",
        "invoke_agent event-log ~15",
        "  execute_tool b 15",
    ]


def test_a_session_without_rounds_is_cut_at_long_silences(log):
    spans = convert(log(*(single(at * MINUTE, at * MINUTE + 5, "tool", "t", session="s") for at in (0, 4, 20))))
    rounds = sorted((span for span in spans if span.kind == "round"), key=lambda span: span.start)
    assert [(span["otel_bridge.turn"], span.ms, len(span.links)) for span in rounds] == [(1, 240_005, 0), (2, 5, 1)]


def test_an_end_without_a_start_and_one_before_its_start_lose_nothing(log):
    path = log(
        single(0, 900, "round", "r", id="r"),
        end(100, "tool", "lost", id="a", parent="r"),
        end(200, "tool", "stated", id="b", parent="r", duration_ms=50),
        start(300, "tool", "skewed", id="c", parent="r"),
        end(290, id="c", error="failed"),
    )
    assert drawn(path)[1:] == ["  execute_tool lost ?", "  execute_tool stated 50", "  execute_tool skewed ? error"]
    assert rules(path) == {"end-without-start": 1, "out-of-order": 1}


def test_whole_seconds_are_no_measurement(log):
    def lasting(name, seconds):
        return {"kind": "tool", "name": name, "parent": "r", "start_time": 1773500940, "end_time": 1773500940 + seconds}

    assert sorted(drawn(log(lasting("a", 0), lasting("b", 2)))[1:]) == ["  execute_tool a ?", "  execute_tool b ~2000"]


def test_the_tokens_of_a_round_count_only_if_its_calls_have_none(log):
    whole = single(0, 100, "round", "r", id="r", model="m", input_tokens=30, output_tokens=3)
    call = single(10, 20, "model", parent="r", model="m", input_tokens=30, output_tokens=3)
    for lines, purpose in (([whole], "run_total"), ([whole, call], None)):
        spans = convert(log(*lines))
        assert one(spans, "chat m").get("otel_bridge.purpose") == purpose
        assert one(spans, "invoke_agent r")["otel_bridge.usage.input_tokens"] == 30


def test_input_tokens_may_come_with_the_start_and_a_cost_without_tokens_is_kept(log):
    spans = convert(
        log(
            start(0, "model", id="a", model="m", input_tokens=30),
            end(9, id="a", output_tokens=3),
            single(10, 20, "model", model="other", cost_usd=0.5),
        )
    )
    assert [one(spans, "chat m")[f"gen_ai.usage.{name}_tokens"] for name in ("input", "output")] == [30, 3]
    assert one(spans, "chat other")["otel_bridge.cost_usd"] == 0.5


def test_secrets_in_arguments_are_masked_by_their_keys(log):
    path = log(single(0, 9, "tool", "t", input=json.dumps({"password": "correct horse"})))
    for level in ("summary", "full"):
        assert "correct horse" not in cli("import", path, "--output", "-", "--content", level).out


def test_a_growing_log_sends_each_round_once_it_has_ended(log, sink):
    now = time.time_ns() // 1_000_000 - T0_MS
    lines = [single(now, now + 5, "tool", "t", session="s")]
    cli("import", log(*lines), "--endpoint", sink.url)
    assert sink.spans == []

    cli("import", log(*lines, single(now - 5, now + 9, "round", "r", session="s")), "--endpoint", sink.url)
    assert sorted(span.name for span in sink.spans) == ["execute_tool t", "invoke_agent r"]


FEW_IDS = st.sampled_from([None, "a", "b", "c"])
LINES = st.fixed_dictionaries(
    {
        "event": st.sampled_from(["start", "end", None]),
        "kind": st.sampled_from(["round", "agent", "model", "tool", "step", "wait"]),
        "time": st.integers(T0_MS, T0_MS + 40),
        "duration_ms": st.none() | st.integers(-1, 40) | st.just(10**11),
        "id": FEW_IDS,
        "parent": FEW_IDS,
        "name": FEW_IDS,
        "session": st.sampled_from([None, "s", "t"]),
        "input_tokens": st.sampled_from([None, 1, "x", [1]]),
        "error": st.sampled_from([None, True, "text", {"code": 1}]),
    }
)


@settings(max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(LINES, min_size=1, max_size=12, unique_by=str))
def test_any_lines_give_whole_trees_with_a_span_for_each_start(log, lines):
    spans = convert(log(*lines))
    assert_sound(spans)
    assert len(spans) >= sum(line["event"] != "end" for line in lines)
