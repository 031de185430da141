"""The table `tools` says which tools are slow, which fail, and which wait for a person."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.views.report.figures import Figure, Samples, Sum, duration_ms, elapsed_ms, is_inferred, ratio, stated
from otel_bridge.views.report.gathering import SpanTree, subject
from otel_bridge.views.report.overlaps import divide_time
from otel_bridge.views.report.table import Cell, Column, Group, Row, Table, Unit, largest_first

_COLUMNS = [
    Column("tool", "tool", Unit.TEXT),
    Column("calls", "calls", Unit.COUNT),
    Column("failed", "failed", Unit.COUNT),
    Column("success_rate", "success", Unit.SHARE),
    Column("timed", "timed", Unit.COUNT),
    Column("mean_ms", "mean", Unit.MS),
    Column("p50_ms", "p50", Unit.MS),
    Column("p95_ms", "p95", Unit.MS),
    Column("total_ms", "total", Unit.MS),
    Column("waiting_ms", "waiting", Unit.MS),
]

# After these outcomes and errors, the tool itself has not run.
_OUTCOMES_WITHOUT_EXECUTION = (Outcome.DENIED, Outcome.SUSPENDED)
_ERRORS_WITHOUT_EXECUTION = ("invalid_input", "unknown_tool")


class _ToolFigures(msgspec.Struct):
    """These are the figures of one tool."""

    calls: int = 0
    succeeded: int = 0
    failed: int = 0
    execution_times: Samples = field(default_factory=Samples)
    waiting: Sum = field(default_factory=Sum)

    def add(self, call: Span, delays: list[Span]) -> None:
        self.calls += 1
        if call.failed:
            self.failed += 1
        elif call.outcome in ("", Outcome.OK):
            self.succeeded += 1
        self.execution_times.add(execution_ms(call, delays))

    def cells(self) -> dict[str, Cell]:
        return {
            "calls": self.calls,
            "failed": self.failed,
            "success_rate": ratio(self.succeeded, self.succeeded + self.failed),
            "timed": len(self.execution_times),
            "mean_ms": self.execution_times.mean,
            "p50_ms": self.execution_times.percentile(50),
            "p95_ms": self.execution_times.percentile(95),
            "total_ms": self.execution_times.total,
            "waiting_ms": self.waiting.figure,
        }


class ToolStatistics:
    """These statistics count and time tool calls by the name of the tool."""

    def __init__(self) -> None:
        self._tools: defaultdict[tuple[Group, str], _ToolFigures] = defaultdict(_ToolFigures)

    def add(self, tree: SpanTree) -> None:
        waits = tree.of_kind(Kind.WAIT)
        delays_by_parent: defaultdict[bytes, list[Span]] = defaultdict(list)
        for delay in waits + tree.of_kind(Kind.HOOK):
            delays_by_parent[delay.parent_id].append(delay)
        # The call that started a subagent is held up for as long as the subagent waits. Children come first here.
        for span in reversed(tree.spans.values()):
            if span.kind in (Kind.TOOL, Kind.AGENT) and names.BACKGROUND not in span.attributes:
                below = delays_by_parent[span.span_id]
                delays_by_parent[span.parent_id] += [each for each in below if each.kind == Kind.WAIT and each.timed]

        for call in tree.of_kind(Kind.TOOL):
            tool = subject(call, names.TOOL_NAME)
            self._tools[tree.group_of(call), tool].add(call, delays_by_parent[call.span_id])

        for wait in waits:
            if not wait.is_idle and (tool := _tool_that_waited(tree, wait)):
                call = tree.spans.get(wait.parent_id, wait)
                self._tools[tree.group_of(call), tool].waiting.add(elapsed_ms(wait))

    def tables(self) -> Iterator[Table]:
        rows = []
        for (group, name), figures in self._tools.items():
            rows.append(Row(group, {"tool": name, **figures.cells()}))
        yield Table("tools", "Tools: execution time", _COLUMNS, largest_first(rows, "calls"), bar=["total_ms"])


def _tool_that_waited(tree: SpanTree, wait: Span) -> str:
    """Name the tool that a wait was for, if any. A wait lies within its call, or between two runs and names it."""
    parent = tree.spans.get(wait.parent_id)
    if parent is not None and parent.kind == Kind.TOOL:
        return subject(parent, names.TOOL_NAME)
    if names.TOOL_NAME in wait.attributes:
        return subject(wait, names.TOOL_NAME)
    return ""


def execution_ms(call: Span, delays: list[Span]) -> Figure | None:
    """Return how long the tool itself ran, without the waits and hooks that delayed it."""
    error_type = call.attributes.get(names.ERROR_TYPE)
    if call.outcome in _OUTCOMES_WITHOUT_EXECUTION or error_type in _ERRORS_WITHOUT_EXECUTION:
        return None

    measured = stated(call, names.EXECUTION_MS)
    # The agent's own clock runs on while the machine sleeps.
    if measured is not None and not any(delay.is_idle for delay in delays):
        return measured

    whole = duration_ms(call)
    if whole is None or not all(delay.timed for delay in delays):
        return None
    (delayed_ms,) = divide_time(call, [delays])
    is_estimate = whole.estimate or any(is_inferred(delay) for delay in delays)
    return Figure(whole.value - delayed_ms, estimate=is_estimate)
