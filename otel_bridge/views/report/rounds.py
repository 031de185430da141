"""Four tables describe rounds.

`rounds` says where their time went, and `turns` whether the later rounds of a session get slower. `slowest_rounds` and
`dearest_rounds` list the slowest and the most expensive ones.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import tzinfo

import msgspec
from msgspec import field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Span
from otel_bridge.model.times import to_datetime
from otel_bridge.views.report.figures import (
    Figure,
    Samples,
    Sum,
    duration_ms,
    elapsed_ms,
    has_ended,
    is_inferred,
    stated,
)
from otel_bridge.views.report.gathering import SpanTree
from otel_bridge.views.report.models import cost_of, was_billed
from otel_bridge.views.report.overlaps import divide_time
from otel_bridge.views.report.table import Cell, Column, Group, Row, Table, Unit, largest_first

# Where spans overlap, the first of these parts gets the time. Tools come last, since waits, hooks and a subagent's
# model calls lie within tool calls.
_KINDS_BY_PART: dict[str, tuple[Kind, ...]] = {
    "people_ms": (Kind.WAIT,),
    "hooks_ms": (Kind.HOOK,),
    "model_ms": (Kind.MODEL, Kind.MESSAGE, Kind.COMPACTION),
    "tools_ms": (Kind.TOOL,),
}
_PART_COLUMNS = [
    Column("model_ms", "model", Unit.MS),
    Column("tools_ms", "tools", Unit.MS),
    Column("people_ms", "people", Unit.MS),
    Column("hooks_ms", "hooks", Unit.MS),
    Column("other_ms", "other", Unit.MS),
]
_PARTS = [column.name for column in _PART_COLUMNS]
_LATENCY_COLUMNS = [
    Column("rounds", "rounds", Unit.COUNT),
    Column("timed", "timed", Unit.COUNT),
    Column("mean_ms", "mean", Unit.MS),
    Column("p50_ms", "p50", Unit.MS),
    Column("p95_ms", "p95", Unit.MS),
]
_ROUNDS_COLUMNS = [*_LATENCY_COLUMNS, Column("total_ms", "total", Unit.MS), *_PART_COLUMNS]
_TURNS_COLUMNS = [Column("turn", "turn", Unit.INDEX), *_LATENCY_COLUMNS]
_RANKING_COLUMNS = [
    Column("trace_id", "trace", Unit.ID),
    Column("started", "started", Unit.TIME),
    Column("agent", "agent", Unit.TEXT),
    Column("project", "project", Unit.TEXT),
    Column("duration_ms", "time", Unit.MS),
    Column("people_ms", "people", Unit.MS),
    Column("cost_usd", "cost", Unit.USD),
]


class _LatencyFigures(msgspec.Struct):
    """These figures say how long some rounds took."""

    rounds: int = 0
    durations: Samples = field(default_factory=Samples)

    def add(self, round_span: Span) -> None:
        self.rounds += 1
        self.durations.add(duration_ms(round_span))

    def cells(self) -> dict[str, Cell]:
        return {
            "rounds": self.rounds,
            "timed": len(self.durations),
            "mean_ms": self.durations.mean,
            "p50_ms": self.durations.percentile(50),
            "p95_ms": self.durations.percentile(95),
        }


class _RoundFigures(msgspec.Struct):
    """These are the figures of one group's rounds."""

    latency: _LatencyFigures = field(default_factory=_LatencyFigures)
    parts: defaultdict[str, Sum] = field(default_factory=lambda: defaultdict(Sum))

    def cells(self) -> dict[str, Cell]:
        cells = self.latency.cells()
        cells["total_ms"] = self.latency.durations.total
        for name in _PARTS:
            cells[name] = self.parts[name].figure
        return cells


class _Ranking:
    """A ranking keeps, for each group, the rows with the largest values in one column."""

    def __init__(self, column_name: str, size: int) -> None:
        self._column_name = column_name
        self._size = size
        self._leaders: defaultdict[Group, list[Row]] = defaultdict(list)

    def add(self, row: Row) -> None:
        value = row.value(self._column_name)
        if not value:
            return
        leaders = self._leaders[row.group]
        if len(leaders) < self._size or value >= leaders[-1].value(self._column_name):
            ranked = largest_first([*leaders, row], self._column_name)
            self._leaders[row.group] = ranked[: self._size]

    def table(self, name: str, title: str) -> Table:
        rows: list[Row] = []
        for leaders in self._leaders.values():
            rows += leaders
        return Table(name, title, _RANKING_COLUMNS, rows, bar=[self._column_name])


class RoundStatistics:
    """These statistics time the rounds of each group, and keep its `top` slowest and most expensive ones."""

    def __init__(self, top: int, zone: tzinfo | None) -> None:
        self._zone = zone
        self._groups: defaultdict[Group, _RoundFigures] = defaultdict(_RoundFigures)
        self._turns: defaultdict[tuple[Group, int], _LatencyFigures] = defaultdict(_LatencyFigures)
        self._slowest = _Ranking("duration_ms", top)
        self._most_expensive = _Ranking("cost_usd", top)

    def add(self, tree: SpanTree) -> None:
        round_span = tree.round
        if round_span is None:
            return

        figures = self._groups[tree.group]
        figures.latency.add(round_span)
        parts = parts_of(tree, round_span, elapsed_ms(round_span))
        if has_ended(round_span):
            for name, part in parts.items():
                figures.parts[name].add(part)

        turn = stated(round_span, names.TURN)
        if turn is not None:
            self._turns[tree.group, int(turn.value)].add(round_span)

        row = self._ranking_row(tree, round_span, parts.get("people_ms"))
        self._slowest.add(row)
        self._most_expensive.add(row)

    def tables(self) -> Iterator[Table]:
        yield self._rounds_table()
        yield self._slowest.table("slowest_rounds", "Slowest rounds")
        yield self._most_expensive.table("dearest_rounds", "Most expensive rounds")
        yield self._turns_table()

    def _rounds_table(self) -> Table:
        rows = []
        for group, figures in self._groups.items():
            if figures.latency.durations:
                rows.append(Row(group, figures.cells()))
        return Table("rounds", "Rounds: where the time went", _ROUNDS_COLUMNS, rows, bar=_PARTS)

    def _turns_table(self) -> Table:
        rows = []
        for (group, turn), latency in sorted(self._turns.items()):
            if latency.durations:
                rows.append(Row(group, {"turn": turn, **latency.cells()}))
        return Table("turns", "Latency by turn", _TURNS_COLUMNS, rows, bar=["p50_ms"])

    def _ranking_row(self, tree: SpanTree, round_span: Span, people_ms: Figure | None) -> Row:
        cost = Sum()
        for span in tree.spans.values():
            if was_billed(span) and not span.is_remainder:
                cost.add(cost_of(span))

        started = None
        if round_span.timed:
            started = to_datetime(round_span.start_ns).astimezone(self._zone).isoformat(timespec="seconds")

        cells: dict[str, Cell] = {
            "trace_id": round_span.trace_id.hex(),
            "started": started,
            "agent": tree.agent,
            "project": tree.project or None,
            "duration_ms": elapsed_ms(round_span),
            "people_ms": people_ms,
            "cost_usd": cost.figure,
        }
        return Row(tree.group, cells)


def parts_of(tree: SpanTree, round_span: Span, whole: Figure | None) -> dict[str, Figure | None]:
    """Divide a round's duration into parts. A part is left out if it has no spans, and None if none is timed."""
    if whole is None:
        return {}

    spans_by_part = _spans_by_part(tree, round_span)
    timed_by_part = {}
    for name, spans in spans_by_part.items():
        timed_by_part[name] = [span for span in spans if span.timed]
    # Idle time is taken from the spans around it, and so ends up as other time.
    idle = [wait for wait in tree.of_kind(Kind.WAIT) if wait.is_idle]
    _, *shares = divide_time(round_span, [idle, *timed_by_part.values()])

    # Each part gets what the earlier ones leave. So after an inferred or an untimed span, all later ones are estimates.
    is_estimate = whole.estimate or bool(idle)
    parts: dict[str, Figure | None] = {}
    for (name, timed), share in zip(timed_by_part.items(), shares, strict=True):
        has_untimed = len(timed) < len(spans_by_part[name])
        is_estimate |= any(is_inferred(span) for span in timed)
        if timed:
            parts[name] = Figure(share, lower_bound=has_untimed, estimate=is_estimate)
        elif has_untimed:
            parts[name] = None
        is_estimate |= has_untimed

    parts["other_ms"] = Figure(max(whole.value - sum(shares), 0), estimate=is_estimate)
    return parts


def _takes_no_time(span: Span, tree: SpanTree) -> bool:
    """Tell whether a span only holds usage: a sum, or an advisor, whose time is in the call that consulted it."""
    if span.kind != Kind.MODEL or span.timed:
        return False
    parent = tree.spans.get(span.parent_id)
    return span.is_usage_sum or (parent is not None and parent.kind == Kind.MODEL)


def _spans_by_part(tree: SpanTree, round_span: Span) -> dict[str, list[Span]]:
    """Sort the spans that the round waited for into its parts. It does not wait for its background agents."""
    in_background = tree.enclosing(lambda span: span.kind == Kind.AGENT and names.BACKGROUND in span.attributes)
    by_kind: defaultdict[str, list[Span]] = defaultdict(list)
    for span in tree.spans.values():
        # An approval is given between two runs, and its wait is a span of the second.
        precedes_round = span.start_ns < round_span.start_ns and span.end_ns <= round_span.start_ns
        if span.span_id not in in_background and not precedes_round and not _takes_no_time(span, tree):
            by_kind[span.kind].append(span)
    by_kind[Kind.WAIT] = [wait for wait in by_kind[Kind.WAIT] if not wait.is_idle]

    by_part: dict[str, list[Span]] = {}
    for name, kinds in _KINDS_BY_PART.items():
        by_part[name] = []
        for kind in kinds:
            by_part[name] += by_kind[kind]
    return by_part
