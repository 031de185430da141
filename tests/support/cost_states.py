"""This module compares the cost of spans with the totals that Claude Code states, without the product's help."""

import json

import pytest

from tests.support.running import convert


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def statements_in(path):
    return [row for row in rows_of(path) if row["type"] == "cost-state"]


def total(spans, name="otel_bridge.cost_usd"):
    return sum(span.get(name, 0) for span in spans)


def remainders(spans):
    return [span for span in spans if span.get("otel_bridge.purpose") == "remainder"]


def usage_by_id(spans):
    """Return what live tracing and an import must agree on for each model call, and all of each remainder."""
    calls = {span.id: (span.get("otel_bridge.cost_usd"), span.get("otel_bridge.cost_source")) for span in spans}
    calls = {span_id: cost for span_id, cost in calls.items() if cost[0] is not None}
    return calls | {span.id: (span.trace, span.parent, span.start, span.attributes) for span in remainders(spans)}


def assert_equals_statement(spans, statement, originals=()):
    """Assert that a session's spans cost within 1% of a statement. `originals` are the statements of other sessions."""
    start_ns = statement["startTime"] * 1_000_000
    covered = [span for span in spans if span.get("session.id") == statement["sessionId"] and span.end >= start_ns]
    inherited = [
        other["totalCostUSD"]
        for other in originals
        if other["startTime"] == statement["startTime"] and other["totalDuration"] < statement["totalDuration"]
    ]
    assert total(covered) + max(inherited, default=0) == pytest.approx(statement["totalCostUSD"], rel=0.01)


def assert_live_equals_import(sent, projects):
    assert len({span.id for span in sent}) == len(sent)
    assert usage_by_id(sent) == usage_by_id(convert(projects))
