"""A report takes spans in and gives tables out."""

from collections.abc import Collection, Iterable, Sequence
from datetime import tzinfo
from typing import Protocol

import msgspec
from msgspec.structs import replace

from otel_bridge.model.span import Span
from otel_bridge.views.report.absences import Absences
from otel_bridge.views.report.approvals import ApprovalStatistics
from otel_bridge.views.report.changes import compare
from otel_bridge.views.report.comparison import ComparisonStatistics
from otel_bridge.views.report.errors import ErrorStatistics
from otel_bridge.views.report.gathering import SpanTree, TreeGatherer
from otel_bridge.views.report.grouping import PERIODS, Grouping
from otel_bridge.views.report.hooks import HookStatistics
from otel_bridge.views.report.models import ModelStatistics
from otel_bridge.views.report.rounds import RoundStatistics
from otel_bridge.views.report.run_figures import RunStatistics
from otel_bridge.views.report.steps import StepStatistics
from otel_bridge.views.report.streams import StreamStatistics
from otel_bridge.views.report.table import Column, Row, Table, Unit
from otel_bridge.views.report.tools import ToolStatistics

# The tables are printed in this order.
TABLES = (
    "totals",
    "comparison",
    "tools",
    "models",
    "rounds",
    "slowest_rounds",
    "dearest_rounds",
    "turns",
    "hooks",
    "steps",
    "latency",
    "streaming",
    "pipeline",
    "state",
    "artifacts",
    "errors",
    "approvals",
)
DEFAULT_TOP = 5


class _CountsTrees(Protocol):
    """Takes the trees of a report."""

    def add(self, tree: SpanTree) -> None:
        """Count one tree."""


class _Counting(msgspec.Struct):
    """Hands each tree to all statistics. Unlike a method of the report, it can be saved."""

    statistics: Sequence[_CountsTrees]

    def __call__(self, tree: SpanTree) -> None:
        for statistics in self.statistics:
            statistics.add(tree)


class Report:
    """A report sums up the spans that are added to it.

    `by` names the groupings that split every table. `top` is how many of the slowest and of the most expensive rounds
    are listed for each group. With `compared_from_ns`, the rounds before that time are set beside the others.
    """

    def __init__(
        self, by: Sequence[str] = (), top: int = DEFAULT_TOP, zone: tzinfo | None = None, compared_from_ns: int = 0
    ) -> None:
        self._by = by
        self._compares = bool(compared_from_ns)
        self._grouping = Grouping(by, zone, compared_from_ns)
        models = ModelStatistics()
        self._statistics = (
            ToolStatistics(),
            models,
            ComparisonStatistics(models),
            RoundStatistics(top, zone),
            HookStatistics(),
            StepStatistics(),
            StreamStatistics(),
            RunStatistics(),
            ErrorStatistics(),
            ApprovalStatistics(),
        )
        self._absences = Absences()
        self._gatherer = TreeGatherer(self._grouping, _Counting((*self._statistics, self._absences)))

    @property
    def repeats(self) -> int:
        """This many spans came again, and were not counted again."""
        return self._gatherer.repeats

    def begin_input(self, name: str) -> None:
        """Let the spans from here on belong to this value of the grouping `input`."""
        self._gatherer.begin_input(name)

    def add(self, spans: Iterable[Span]) -> None:
        for span in spans:
            self._gatherer.add(span)

    def seal(self) -> None:
        """Count the spans so far, so that the report can be saved. Later spans must belong to other traces."""
        self._gatherer.seal()

    def finish(self, wanted: Collection[str] = TABLES) -> list[Table]:
        """Return the wanted tables that have rows, each with the groupings as its first columns.

        Raise BridgeError if no span had an attribute that is to group them.
        """
        self._gatherer.close()
        self._grouping.check_attributes()
        tables = {}
        for statistics in self._statistics:
            for table in statistics.tables():
                if table.name in wanted and table.rows:
                    tables[table.name] = self._with_group_columns(compare(table) if self._compares else table)
        return [tables[name] for name in TABLES if name in tables and tables[name].rows]

    def unpriced_models(self, tables: Sequence[Table]) -> list[str]:
        """List the models that the costs in these tables leave out, because they have no known price."""
        if not any(table.has_costs for table in tables):
            return []

        models = set()
        for table in self.finish(["models"]):
            for row in table.rows:
                for tokens, cost in (("input_tokens", "cost_usd"), ("input_tokens_before", "cost_usd_before")):
                    if row.cells.get(tokens) is not None and row.cells[cost] is None:
                        models.add(str(row.cells["model"]))
        return sorted(models)

    def absences(self, wanted: Collection[str], *, is_asked_for: bool) -> list[str]:
        """Say why agents are missing from the wanted tables. `is_asked_for` means that the user named those."""
        sentences: list[str] = []
        for statistics in self._statistics:
            for table in statistics.tables():
                if table.name in wanted:
                    sentences += self._absences.explain(table, is_asked_for=is_asked_for)
        return sentences

    def _with_group_columns(self, table: Table) -> Table:
        group_columns = [Column(name, name, Unit.ID if name in PERIODS else Unit.TEXT) for name in self._by]
        own_columns = [column for column in table.columns if column.name not in self._by]

        rows = []
        # The sort is stable, so the rows of a group keep the table's own order.
        for row in sorted(table.rows, key=lambda row: row.group):
            cells = dict(row.cells)
            for name, value in zip(self._by, row.group, strict=True):
                cells[name] = value or None
            rows.append(Row(row.group, cells))
        return replace(table, columns=group_columns + own_columns, rows=rows)
