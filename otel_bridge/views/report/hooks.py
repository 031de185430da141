"""The table `hooks` says how much time wrapped hooks add, and how often they block."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.views.report.figures import Samples, Sum, duration_ms, elapsed_ms
from otel_bridge.views.report.gathering import SpanTree, subject
from otel_bridge.views.report.table import Cell, Column, Group, Row, Table, Unit, largest_first

_COLUMNS = [
    Column("hook", "hook", Unit.TEXT),
    Column("event", "event", Unit.TEXT),
    Column("runs", "runs", Unit.COUNT),
    Column("blocks", "blocks", Unit.COUNT),
    Column("failed", "failed", Unit.COUNT),
    Column("mean_ms", "mean", Unit.MS),
    Column("p95_ms", "p95", Unit.MS),
    Column("total_ms", "time added", Unit.MS),
]


class _HookFigures(msgspec.Struct):
    """These are the figures of one hook on one event."""

    runs: int = 0
    blocks: int = 0
    failed: int = 0
    durations: Samples = field(default_factory=Samples)
    total: Sum = field(default_factory=Sum)

    def add(self, run: Span) -> None:
        self.runs += 1
        if run.outcome == Outcome.DENIED:
            self.blocks += 1
        if run.failed:
            self.failed += 1
        self.durations.add(duration_ms(run))
        self.total.add(elapsed_ms(run))

    def cells(self) -> dict[str, Cell]:
        return {
            "runs": self.runs,
            "blocks": self.blocks,
            "failed": self.failed,
            "mean_ms": self.durations.mean,
            "p95_ms": self.durations.percentile(95),
            "total_ms": self.total.figure,
        }


class HookStatistics:
    """These statistics count the runs of hooks by the hook's name and its event."""

    def __init__(self) -> None:
        self._hooks: defaultdict[tuple[Group, str, str], _HookFigures] = defaultdict(_HookFigures)

    def add(self, tree: SpanTree) -> None:
        for run in tree.of_kind(Kind.HOOK):
            event = str(run.attributes.get(names.HOOK_EVENT, ""))
            self._hooks[tree.group_of(run), subject(run), event].add(run)

    def tables(self) -> Iterator[Table]:
        rows = []
        for (group, name, event), figures in self._hooks.items():
            rows.append(Row(group, {"hook": name, "event": event or None, **figures.cells()}))
        yield Table("hooks", "Hooks", _COLUMNS, largest_first(rows, "total_ms"), bar=["total_ms"])
