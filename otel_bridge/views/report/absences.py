"""This module says why an agent has no row in a table, so that nobody takes a gap in a comparison for a result.

Only runs that come from a stream of events are looked at, since those are what people compare across frameworks.
"""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Timing
from otel_bridge.views.report.gathering import SpanTree
from otel_bridge.views.report.table import Group, Table

# Every stream could have figures for these tables, so they are explained even when they are empty.
_TIMED_TABLES = ("latency", "streaming", "pipeline")
_REASONS = {
    "tools": "no tool was called",
    "models": "the streams state no tokens",
    "steps": "the streams mark no steps",
    "artifacts": "the streams hold no artifacts",
    "latency": "the time of the request is not known, and no tool call has a time",
    "streaming": "no text was streamed",
    "pipeline": "no run has both an end and a time for each of its tool calls",
}
_MOST_NAMED = 6


class _Evidence(msgspec.Struct):
    """Says what at least one run of an agent has."""

    has_events: bool = False
    has_work: bool = False
    has_times: bool = False
    has_precise_times: bool = False

    def reason(self, table: str) -> str:
        if not self.has_events:
            return "no request was answered with any event"
        if table in _TIMED_TABLES and not self.has_precise_times:
            if not self.has_work:
                return "the streams hold no text and no call"
            if not self.has_times:
                return "the events have no real times"
            if table != "streaming":
                return "the events' times are whole seconds"
        return _REASONS[table]


class Absences:
    """Notes what each agent's runs have, to explain the tables afterwards."""

    def __init__(self) -> None:
        self._evidence: defaultdict[tuple[Group, str], _Evidence] = defaultdict(_Evidence)

    def add(self, tree: SpanTree) -> None:
        run = tree.round
        if run is None or names.EVENTS not in run.attributes:
            return
        work = [span for span in tree.spans.values() if span is not run and not span.is_usage_sum]
        evidence = self._evidence[tree.group, tree.agent]
        evidence.has_events |= bool(run.number(names.EVENTS))
        evidence.has_work |= bool(work)
        evidence.has_times |= names.TIME_TO_FIRST_CONTENT_MS in run.attributes or any(span.timed for span in work)
        # A run's own duration may come from its client, and a tool call's is inferred even from exact times.
        evidence.has_precise_times |= names.DECIDING_MS in run.attributes or any(
            span.attributes.get(names.TIMING) == Timing.MEASURED
            or (span.kind == Kind.TOOL and names.ARGUMENTS_MS in span.attributes)
            for span in work
        )

    def explain(self, table: Table, *, is_asked_for: bool) -> Iterator[str]:
        """Yield a sentence for each reason for which agents are missing from a table."""
        if table.name not in _REASONS or not (table.rows or is_asked_for or table.name in _TIMED_TABLES):
            return
        present = {(row.group, row.cells.get("agent")) for row in table.rows}
        missing: defaultdict[str, list[str]] = defaultdict(list)
        for (group, agent), evidence in sorted(self._evidence.items()):
            # A table without a column for the agent has rows for whole groups.
            if (group, agent) not in present and (group, None) not in present:
                missing[evidence.reason(table.name)].append(" ".join(dict.fromkeys(filter(None, (*group, agent)))))
        for reason, agents in missing.items():
            listed = ", ".join(agents)
            if len(agents) > _MOST_NAMED and not is_asked_for:
                listed = f"{', '.join(agents[:_MOST_NAMED])} and {len(agents) - _MOST_NAMED} more"
            yield f"The table {table.name} lacks {listed}: {reason}."
