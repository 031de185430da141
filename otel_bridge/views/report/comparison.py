"""The table `comparison` puts groups side by side. Its figures are for one round, however many each has."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import field

from otel_bridge.model.span import Kind, Outcome
from otel_bridge.views.report.figures import Figure, Samples, duration_ms, ratio
from otel_bridge.views.report.gathering import SpanTree
from otel_bridge.views.report.models import ModelStatistics
from otel_bridge.views.report.table import Cell, Column, Group, Row, Table, Unit

# Each of these divides a column of `totals` by the number of rounds.
_PER_ROUND = {
    "calls": Column("calls_per_round", "model calls", Unit.MEAN),
    "tool_calls": Column("tool_calls_per_round", "tool calls", Unit.MEAN),
    "input_tokens": Column("input_tokens_per_round", "input", Unit.AMOUNT),
    "output_tokens": Column("output_tokens_per_round", "output", Unit.AMOUNT),
    "cost_usd": Column("cost_usd_per_round", "cost", Unit.USD),
}
_COLUMNS = [
    Column("rounds", "rounds", Unit.COUNT),
    Column("completion_rate", "completed", Unit.SHARE),
    Column("tool_success_rate", "tool success", Unit.SHARE),
    Column("p50_ms", "p50", Unit.MS),
    *_PER_ROUND.values(),
]


class _Outcomes(msgspec.Struct):
    """These figures say how the rounds and the tool calls of one group ended."""

    ended_rounds: int = 0
    completed_rounds: int = 0
    failed_calls: int = 0
    successful_calls: int = 0
    durations: Samples = field(default_factory=Samples)


class ComparisonStatistics:
    """These statistics count outcomes, and take the usage from those of the table `totals`."""

    def __init__(self, models: ModelStatistics) -> None:
        self._models = models
        self._groups: defaultdict[Group, _Outcomes] = defaultdict(_Outcomes)

    def add(self, tree: SpanTree) -> None:
        outcomes = self._groups[tree.group]
        for call in tree.of_kind(Kind.TOOL):
            if call.failed:
                outcomes.failed_calls += 1
            elif call.outcome in ("", Outcome.OK):
                outcomes.successful_calls += 1

        round_span = tree.round
        if round_span is not None and round_span.outcome not in (Outcome.RUNNING, Outcome.SUSPENDED):
            outcomes.ended_rounds += 1
            outcomes.completed_rounds += round_span.outcome in ("", Outcome.OK) and not round_span.failed
            outcomes.durations.add(duration_ms(round_span))

    def tables(self) -> Iterator[Table]:
        rows = [self._row(totals) for totals in self._models.totals_table().rows if totals.value("rounds")]
        if len(rows) > 1:
            yield Table("comparison", "Comparison: the mean round", _COLUMNS, rows, bar=["cost_usd_per_round"])

    def _row(self, totals: Row) -> Row:
        outcomes = self._groups[totals.group]
        cells: dict[str, Cell] = {
            "rounds": totals.cells["rounds"],
            "completion_rate": ratio(outcomes.completed_rounds, outcomes.ended_rounds),
            "tool_success_rate": ratio(outcomes.successful_calls, outcomes.successful_calls + outcomes.failed_calls),
            "p50_ms": outcomes.durations.percentile(50),
        }
        for name, column in _PER_ROUND.items():
            cells[column.name] = _divided(totals.cells[name], totals.value("rounds"))
        return Row(totals.group, cells)


def _divided(total: Cell, rounds: float) -> Figure | None:
    """Divide a total, which stays a lower bound or an estimate if it was one."""
    if isinstance(total, Figure):
        return total._replace(value=total.value / rounds)
    return Figure(total / rounds) if isinstance(total, int) else None
