"""The table `steps` says which named parts of an agent's runs are slow, and which fail."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Span
from otel_bridge.views.report.figures import Samples, duration_ms, stated
from otel_bridge.views.report.gathering import SpanTree, subject
from otel_bridge.views.report.table import Cell, Column, Group, Row, Table, Unit, largest_first

_COLUMNS = [
    Column("agent", "agent", Unit.TEXT),
    Column("step", "step", Unit.TEXT),
    Column("runs", "runs", Unit.COUNT),
    Column("failed", "failed", Unit.COUNT),
    Column("timed", "timed", Unit.COUNT),
    Column("mean_ms", "mean", Unit.MS),
    Column("p50_ms", "p50", Unit.MS),
    Column("p95_ms", "p95", Unit.MS),
    Column("total_ms", "total", Unit.MS),
    Column("state_changes", "state changes", Unit.COUNT),
]


class _StepFigures(msgspec.Struct):
    """These are the figures of one step of one agent."""

    runs: int = 0
    failed: int = 0
    times: Samples = field(default_factory=Samples)
    state_changes: Samples = field(default_factory=Samples)

    def add(self, step: Span) -> None:
        self.runs += 1
        self.failed += step.failed
        self.times.add(duration_ms(step))
        self.state_changes.add(stated(step, names.STATE_CHANGES))

    def cells(self) -> dict[str, Cell]:
        return {
            "runs": self.runs,
            "failed": self.failed,
            "timed": len(self.times),
            "mean_ms": self.times.mean,
            "p50_ms": self.times.percentile(50),
            "p95_ms": self.times.percentile(95),
            "total_ms": self.times.total,
            "state_changes": self.state_changes.total,
        }


class StepStatistics:
    """These statistics count and time steps by their agent and their name."""

    def __init__(self) -> None:
        self._steps: defaultdict[tuple[Group, str, str], _StepFigures] = defaultdict(_StepFigures)

    def add(self, tree: SpanTree) -> None:
        for step in tree.of_kind(Kind.STEP):
            self._steps[tree.group_of(step), tree.agent, subject(step, names.STEP_NAME)].add(step)

    def tables(self) -> Iterator[Table]:
        rows = []
        for (group, agent, step), figures in self._steps.items():
            rows.append(Row(group, {"agent": agent, "step": step, **figures.cells()}))
        yield Table("steps", "Steps", _COLUMNS, largest_first(rows, "runs"), bar=["total_ms"])
