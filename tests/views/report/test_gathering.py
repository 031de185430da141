"""Each span counts once and in the right group, whenever it comes."""

import tracemalloc
from datetime import timedelta, timezone

from hypothesis import given
from hypothesis import strategies as st

from otel_bridge.model import names
from otel_bridge.views.report import gathering
from otel_bridge.views.report.report import Report
from tests.views.report.making import figures, keyed, pick, round_of, span


def a_round(project="p", calls=2):
    root = round_of(attributes={names.PROJECT: project})
    task = span("tool", "Agent", root, 0, 900)
    agent = span("agent", "Explore", task, 0, 900, {names.AGENT_NAME: "Explore"})
    return [*(span("tool", "Read", agent, 10, 20 + n) for n in range(calls)), agent, task, root]


SPANS = a_round("a") + a_round("b")


@given(st.permutations(SPANS + SPANS[2:8]))
def test_order_and_repeats_change_nothing(spans):
    assert figures(spans, by=["project", "agent"]) == figures(SPANS, by=["project", "agent"])


def test_a_repeat_or_a_late_child_long_after_its_round(monkeypatch):
    monkeypatch.setattr(gathering, "_SPANS_HELD", 10)
    early = a_round("early")
    *_, agent, _task, _root = early
    between = [each for _ in range(20) for each in a_round("other")]
    late = span("tool", "Late", agent, 0, 5)
    totals = keyed(figures([*early, *between, late, *early], by=["project"])["totals"], "project")
    assert {name: pick(row, "rounds tool_calls") for name, row in totals.items()} == {
        "early": (1, 4),
        "other": (20, 60),
    }


def test_rounds_that_share_their_callers_trace_stay_apart():
    first = a_round("a")
    second = a_round("b", calls=5)
    for each in first + second:
        each.trace_id = b"t" * 16
        each.parent_id = each.parent_id or b"a caller"
    totals = figures(first[:-1] + second + first[-1:], by=["project"])["totals"]
    assert [pick(row, "project tool_calls") for row in totals] == [("a", 3), ("b", 6)]


def test_spans_without_a_root_still_count():
    orphans = a_round()[:-1]
    (first, second, *_) = a_round()
    first.parent_id = second.span_id
    second.parent_id = first.span_id
    (row,) = figures([*orphans, first, second], by=["project"])["totals"]
    assert pick(row, "project rounds tool_calls") == (None, 0, 5)


def test_a_day_is_that_of_the_zone_and_unknown_without_times():
    rounds = [round_of(), round_of(timing="unknown")]
    totals = figures(rounds, by=["day"], zone=timezone(timedelta(hours=13)))["totals"]
    assert [row["day"] for row in totals] == [None, "2026-01-16"]


def test_spans_are_not_kept_once_they_are_counted(monkeypatch):
    monkeypatch.setattr(gathering, "_SPANS_HELD", 100)
    report = Report()
    tracemalloc.start()
    spans = [each for _ in range(40) for each in a_round(calls=97)]
    with_spans, _ = tracemalloc.get_traced_memory()
    report.add(spans)
    spans.clear()
    without_spans, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert without_spans < with_spans / 3
