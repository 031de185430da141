"""These tests show what each figure means, on spans whose right answer can be seen at a glance."""

import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_bridge.model import names
from otel_bridge.model.span import SpanEvent
from tests.views.report.making import NOON, figures, keyed, pick, round_of, span


def usage(tokens_in, tokens_out, cost=None):
    attributes = {names.INPUT_TOKENS: tokens_in, names.OUTPUT_TOKENS: tokens_out}
    if cost is not None:
        attributes[names.COST] = cost
    return attributes


@given(st.lists(st.integers(0, 10**7), min_size=2, max_size=60))
def test_percentiles_agree_with_the_standard_library(times):
    root = round_of()
    (row,) = figures([root, *(span("tool", "Bash", root, 0, ms) for ms in times)])["tools"]
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    assert pick(row, "mean_ms p50_ms p95_ms") == pytest.approx((statistics.mean(times), cuts[49], cuts[94]), abs=1e-3)


def test_execution_time_leaves_out_people_and_hooks():
    root = round_of()
    asked = span("tool", "A", root, 0, 1000)
    told = span("tool", "B", root, 0, 1000, {names.EXECUTION_MS: 7})
    spans = [root, asked, told, span("hook", "guard", asked, 0, 200), span("wait", "permission", asked, 100, 900)]
    tools = keyed(figures(spans)["tools"], "tool")
    assert pick(tools["A"], "mean_ms waiting_ms estimates") == (100, 800, [])
    assert pick(tools["B"], "mean_ms waiting_ms") == (7, None)


def test_calls_without_a_known_execution_time_are_counted_but_not_timed():
    root = round_of()
    after_a_wait = span("tool", "A", root, 0, 900)
    spans = [
        root,
        span("tool", "A", root, 0, 10),
        span("tool", "A", root, 0, 500, timing="unknown"),
        *(span("tool", "A", root, 0, 600, outcome=outcome) for outcome in ("denied", "suspended", "unfinished")),
        after_a_wait,
        span("wait", "permission", after_a_wait, 0, 900, timing="unknown"),
    ]
    (row,) = figures(spans)["tools"]
    assert pick(row, "calls failed success_rate timed p95_ms waiting_ms") == (6, 2, 0.6, 1, 10, None)


def test_inferred_times_are_marked():
    root = round_of()
    (row,) = figures([root, span("tool", "A", root, 0, 10), span("tool", "A", root, 0, 9, timing="inferred")])["tools"]
    assert row["estimates"] == ["mean_ms", "p50_ms", "p95_ms", "total_ms"]


def test_an_unknown_cost_is_not_zero_and_makes_sums_lower_bounds():
    root = round_of(attributes={names.TOTAL_INPUT_TOKENS: 1200, names.TOTAL_COST: 0.5})
    cached = usage(1000, 10, 0.5) | {names.CACHE_READ_TOKENS: 750, names.CACHE_WRITE_TOKENS: 50}
    found = figures([root, span("model", "known", root, 0, 1, cached), span("model", "new", root, 0, 1, usage(200, 5))])
    models = keyed(found["models"], "model")
    assert pick(models["known"], "cache_hit_rate cache_write_tokens cost_usd lower_bounds") == (0.75, 50, 0.5, [])
    assert pick(models["new"], "cache_hit_rate cost_usd") == (None, None)
    assert pick(found["totals"][0], "input_tokens cost_usd lower_bounds") == (1200, 0.5, ["cost_usd"])
    assert pick(found["dearest_rounds"][0], "cost_usd lower_bounds") == (0.5, ["cost_usd"])


@pytest.mark.parametrize(
    ("attributes", "outcome", "lower_bounds"),
    [
        (usage(1, 1, 0.1) | {names.OUTPUT_IS_LOWER_BOUND: True}, "ok", {"output_tokens", "cost_usd"}),
        ({}, "interrupted", {"input_tokens", "output_tokens", "cost_usd"}),
        (usage(-1, float("nan"), "free"), "ok", {"input_tokens", "output_tokens", "cost_usd"}),
        ({}, "error", set()),
    ],
)
def test_calls_with_partial_usage(attributes, outcome, lower_bounds):
    root = round_of()
    calls = [
        span("model", "m", root, 0, 1, usage(1, 1, 0.1)),
        span("model", "m", root, 0, 1, attributes, outcome=outcome),
    ]
    assert set(figures([root, *calls])["models"][0]["lower_bounds"]) == lower_bounds


def test_a_first_token_that_was_timed_from_the_response_is_a_lower_bound():
    root = round_of()
    late = {names.TIME_TO_FIRST_CHUNK: 0.2, names.FIRST_CHUNK_IS_LOWER_BOUND: True}
    (row,) = figures([root, span("model", "m", root, 0, 500, late)])["models"]
    assert pick(row, "first_token_p50_ms lower_bounds") == (200, ["first_token_p50_ms"])


def test_a_wait_between_two_runs_is_no_part_of_either():
    root = round_of(0, 100)
    found = figures([root, span("wait", "approval", root, -5000, 0)])
    assert (found["rounds"][0]["people_ms"], found["approvals"][0]["total_ms"]) == (None, 5000)


def test_rounds_without_times_make_no_table_of_times():
    assert figures([round_of(timing="unknown")]).keys() == {"version", "totals"}


def test_usage_that_only_a_run_states_has_no_count_of_calls():
    (row,) = figures([round_of(attributes=usage(30, 4))])["models"]
    assert pick(row, "model calls input_tokens") == ("unknown", None, 30)


def test_overlaps_count_once_and_background_agents_not_at_all():
    root = round_of(0, 1000)
    task = span("tool", "Agent", root, 100, 700)
    other = span("tool", "Bash", root, 200, 800)
    agent = span("agent", "Explore", task, 100, 700)
    background = span("agent", "Watch", other, 200, 5000, {names.BACKGROUND: True})
    spans = [
        span("model", "m", root, -50, 100),
        span("model", "m", agent, 300, 500),
        span("wait", "permission", other, 450, 600),
        agent,
        task,
        other,
        root,
        span("hook", "stop", root, 950, 1100),
        span("model", "m", background, 800, 5000, usage(1, 1, 2.0)),
        background,
    ]
    found = figures(spans)
    assert pick(found["rounds"][0], "model_ms tools_ms people_ms hooks_ms other_ms") == (250, 400, 150, 50, 150)
    assert found["dearest_rounds"][0]["cost_usd"] == 2.0


@given(st.lists(st.tuples(st.sampled_from(["wait", "hook", "model", "tool"]), st.integers(-5, 45), st.integers(0, 20))))
def test_the_parts_of_a_round_agree_with_a_count_of_each_millisecond(parts):
    root = round_of(0, 40)
    (row,) = figures([root, *(span(kind, "x", root, start, start + ms) for kind, start, ms in parts)])["rounds"]
    columns = {"wait": "people_ms", "hook": "hooks_ms", "model": "model_ms", "tool": "tools_ms"}
    owners = []
    for moment in range(40):
        busy = {kind for kind, start, ms in parts if start <= moment < start + ms}
        owners.append(next((column for kind, column in columns.items() if kind in busy), "other_ms"))
    for column in (*columns.values(), "other_ms"):
        assert (row[column] or 0) == owners.count(column)


def test_slowest_rounds_and_latency_by_turn():
    rounds = [round_of(0, ms, {names.TURN: turn}) for turn, ms in ((1, 100), (1, 300), (2, 900), (10, 50))]
    rounds += [round_of(0, 9000, {names.TURN: 2}, timing="unknown"), round_of(0, 500, outcome="unfinished")]
    found = figures(rounds, top=2)
    assert [pick(row, "trace_id duration_ms lower_bounds") for row in found["slowest_rounds"]] == [
        (rounds[2].trace_id.hex(), 900, []),
        (rounds[5].trace_id.hex(), 500, ["duration_ms"]),
    ]
    assert [pick(row, "turn rounds p50_ms") for row in found["turns"]] == [(1, 2, 200), (2, 2, 900), (10, 1, 50)]
    assert pick(found["rounds"][0], "rounds timed total_ms") == (6, 4, 1350)
    assert "dearest_rounds" not in found


def test_streams_are_weighted_by_their_length_and_counted_at_one_level():
    def measured(gaps, gap_ms, rate, stalls):
        return {
            names.GAPS: gaps,
            names.GAP_MEAN_MS: gap_ms,
            names.GAP_P95_MS: gap_ms * 2,
            names.STREAM_MS: gaps * gap_ms,
            names.CHARACTERS_PER_SECOND: rate,
            names.TOKENS_PER_SECOND: rate / 4,
            names.TOKENS_ARE_ESTIMATED: True,
            names.STALLS: stalls,
        }

    first = round_of(attributes=measured(30, 10, 400, 0) | {names.TIME_TO_FIRST_CONTENT_MS: 100})
    second = round_of()
    spans = [
        first,
        span("message", "", first, 100, 400, measured(30, 10, 400, 0)),
        second,
        span("model", "m", second, 50, 950, measured(10, 70, 100, 1) | {names.TIME_TO_FIRST_CONTENT_MS: 250}),
    ]
    (row,) = figures(spans)["streaming"]
    assert pick(row, "runs first_content_p50_ms characters_per_second gap_mean_ms stalls") == (2, 200, 190, 25, 1)
    assert row["estimates"] == ["tokens_per_second", "gap_p95_ms"]


@pytest.mark.parametrize("timing", ["measured", "inferred"])
def test_the_pipeline_is_the_mean_run_and_as_sure_as_its_tool_calls(timing):
    def run(deciding, executing, streaming):
        phases = {names.DECIDING_MS: deciding, names.EXECUTING_MS: executing, names.STREAMING_MS: streaming}
        return round_of(0, deciding + executing + streaming, phases)

    first = run(100, 50, 0)
    second = run(300, 0, 20)
    (row,) = figures([first, span("tool", "A", first, 100, 150, timing=timing), second])["pipeline"]
    assert pick(row, "runs deciding_ms executing_ms streaming_ms total_ms") == (2, 200, 25, 10, 235)
    assert row["estimates"] == (["deciding_ms", "executing_ms", "streaming_ms"] if timing == "inferred" else [])


def test_the_next_call_of_a_failed_tool_is_an_estimated_retry():
    root = round_of()
    spans = [
        root,
        span("tool", "Edit", root, 0, 100, outcome="error", error_type="tool_error"),
        span("tool", "Edit", root, 50, 60),  # beside the failure, so no answer to it
        span("tool", "Read", root, 100, 150),
        span("tool", "Edit", root, 200, 300, outcome="error", error_type="tool_error"),
        span("tool", "Edit", root, 400, 450),
    ]
    (row,) = figures(spans)["errors"]
    assert pick(row, "kind type errors rate retries recovered") == ("tool", "tool_error", 2, 0.4, 2, 1)
    assert pick(row, "recovery_mean_ms estimates") == (350, ["retries", "recovered", "recovery_mean_ms"])


def test_model_calls_that_worked_after_retries():
    root = round_of()
    call = span("model", "m", root, 0, 900, {names.RETRIES: 2})
    call.events = [SpanEvent("retry", NOON + ms * 10**6, {}) for ms in (100, 400)]
    (row,) = figures([root, call, span("model", "m", root, 900, 950)])["errors"]
    assert pick(row, "type rate retries recovery_mean_ms estimates") == ("retried", 0.5, 2, 800, [])


def test_the_approval_rate_is_of_those_who_said_yes_or_no():
    root = round_of()
    answers = ({names.APPROVAL_GRANTED: True}, {names.APPROVAL_GRANTED: False}, {})
    spans = [span("wait", "approval", root, 0, 100, answer) for answer in answers]
    spans += [span("wait", "permission", root, 0, 100, outcome=each) for each in ("ok", "ok", "denied", "unfinished")]
    rows = keyed(figures([root, *spans])["approvals"], "wait")
    assert pick(rows["approval"], "asked granted denied approval_rate") == (3, 1, 1, 0.5)
    assert pick(rows["permission"], "asked approval_rate total_ms lower_bounds") == (4, 0.666667, 400, ["total_ms"])
