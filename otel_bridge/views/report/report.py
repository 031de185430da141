"""Spans in, tables out."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import tzinfo

from otel_bridge.model.span import Span
from otel_bridge.views.report.approvals import Approvals
from otel_bridge.views.report.errors import Errors
from otel_bridge.views.report.gathering import Gatherer, Work
from otel_bridge.views.report.hooks import Hooks
from otel_bridge.views.report.models import Models
from otel_bridge.views.report.rounds import Rounds
from otel_bridge.views.report.streams import Streams
from otel_bridge.views.report.table import Column, Row, Table, Unit
from otel_bridge.views.report.tools import Tools

TABLES = (
    "totals",
    "tools",
    "models",
    "rounds",
    "slowest_rounds",
    "dearest_rounds",
    "turns",
    "hooks",
    "streaming",
    "pipeline",
    "errors",
    "approvals",
)
DEFAULT_TOP = 5


class Report:
    def __init__(self, by: Sequence[str] = (), top: int = DEFAULT_TOP, zone: tzinfo | None = None) -> None:
        self._by = by
        self._parts = (Tools(), Models(), Rounds(top, zone), Hooks(), Streams(), Errors(), Approvals())
        self._gatherer = Gatherer(by, zone, self._take)

    @property
    def repeats(self) -> int:
        """Spans that came again, and were not counted again."""
        return self._gatherer.repeats

    def begin_input(self, name: str) -> None:
        """The spans from here on belong to this value of the grouping `input`."""
        self._gatherer.begin_input(name)

    def add(self, spans: Iterable[Span]) -> None:
        for span in spans:
            self._gatherer.add(span)

    def finish(self, wanted: Collection[str] = TABLES) -> list[Table]:
        """Return the wanted tables that have rows, each with the groupings as its first columns."""
        self._gatherer.close()
        made = {table.name: table for part in self._parts for table in part.tables()}
        return [self._grouped(made[name]) for name in TABLES if name in wanted and made[name].rows]

    def unpriced_models(self, tables: Sequence[Table]) -> list[str]:
        """List the models that the costs in these tables leave out, because they have no known price."""
        if not any(column.unit is Unit.USD for table in tables for column in table.columns):
            return []
        rows = [row.cells for table in self.finish(["models"]) for row in table.rows]
        return sorted({str(row["model"]) for row in rows if row["input_tokens"] and row["cost_usd"] is None})

    def _take(self, work: Work) -> None:
        for part in self._parts:
            part.add(work)

    def _grouped(self, table: Table) -> Table:
        leading = [Column(name, name, Unit.ID if name == "day" else Unit.TEXT) for name in self._by]
        rows = [
            Row(group, {**cells, **{name: value or None for name, value in zip(self._by, group, strict=True)}})
            for group, cells in sorted(table.rows, key=lambda row: row.group)
        ]
        return replace(table, columns=leading + [c for c in table.columns if c.name not in self._by], rows=rows)
