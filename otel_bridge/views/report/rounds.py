"""Where the time of rounds went, which were slowest and dearest, and whether later turns get slower."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import tzinfo

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Span
from otel_bridge.model.times import to_datetime
from otel_bridge.views.report.figures import Figure, Samples, Sum, duration, elapsed, is_inferred, stated
from otel_bridge.views.report.gathering import Work
from otel_bridge.views.report.models import cost_of, was_billed
from otel_bridge.views.report.overlaps import share_out
from otel_bridge.views.report.table import Cell, Group, Row, Table, Unit, columns, largest_first

# Where spans overlap, the first of these has the time. Waits, hooks and a subagent's model calls lie within tool calls.
_CLAIMS: dict[str, tuple[Kind, ...]] = {
    "people_ms": (Kind.WAIT,),
    "hooks_ms": (Kind.HOOK,),
    "model_ms": (Kind.MODEL, Kind.MESSAGE, Kind.COMPACTION),
    "tools_ms": (Kind.TOOL,),
}
_PARTS = columns(Unit.MS, model_ms="model", tools_ms="tools", people_ms="people", hooks_ms="hooks", other_ms="other")
_LATENCY = [
    *columns(Unit.COUNT, rounds="rounds", timed="timed"),
    *columns(Unit.MS, mean_ms="mean", p50_ms="p50", p95_ms="p95"),
]
_ONE_ROUND = [
    *columns(Unit.ID, trace_id="trace", started="started"),
    *columns(Unit.TEXT, agent="agent", project="project"),
    *columns(Unit.MS, duration_ms="time"),
    *columns(Unit.USD, cost_usd="cost"),
]


@dataclass(slots=True)
class _Latency:
    rounds: int = 0
    times: Samples = field(default_factory=Samples)

    def add(self, round_: Span) -> None:
        self.rounds += 1
        self.times.add(duration(round_))

    def cells(self) -> dict[str, Cell]:
        return {
            "rounds": self.rounds,
            "timed": len(self.times),
            "mean_ms": self.times.mean,
            "p50_ms": self.times.percentile(50),
            "p95_ms": self.times.percentile(95),
        }


@dataclass(slots=True)
class _Rounds:
    latency: _Latency = field(default_factory=_Latency)
    parts: dict[str, Sum] = field(default_factory=lambda: {column.name: Sum() for column in _PARTS})
    slowest: list[Row] = field(default_factory=list)
    dearest: list[Row] = field(default_factory=list)


class Rounds:
    def __init__(self, top: int, zone: tzinfo | None) -> None:
        self._top = top
        self._zone = zone
        self._groups: defaultdict[Group, _Rounds] = defaultdict(_Rounds)
        self._turns: defaultdict[tuple[Group, int], _Latency] = defaultdict(_Latency)

    def add(self, work: Work) -> None:
        round_ = work.round
        if round_ is None:
            return
        rounds = self._groups[work.group]
        rounds.latency.add(round_)
        if turn := stated(round_, names.TURN):
            self._turns[work.group, int(turn.value)].add(round_)
        if whole := duration(round_):
            for name, part in _parts(work, round_, whole):
                rounds.parts[name].add(part)
        row = self._row(work, round_)
        for ranking, name in ((rounds.slowest, "duration_ms"), (rounds.dearest, "cost_usd")):
            if row.value(name) and (len(ranking) < self._top or row.value(name) >= ranking[-1].value(name)):
                ranking[:] = largest_first([*ranking, row], name)[: self._top]

    def tables(self) -> Iterator[Table]:
        rows = [
            Row(
                group,
                each.latency.cells()
                | {"total_ms": each.latency.times.total}
                | {name: part.figure for name, part in each.parts.items()},
            )
            for group, each in self._groups.items()
            if each.latency.times
        ]
        shown = [*_LATENCY, *columns(Unit.MS, total_ms="total"), *_PARTS]
        yield Table("rounds", "Rounds: where the time went", shown, rows, [column.name for column in _PARTS])
        slowest = [row for each in self._groups.values() for row in each.slowest]
        yield Table("slowest_rounds", "Slowest rounds", _ONE_ROUND, slowest, ["duration_ms"])
        dearest = [row for each in self._groups.values() for row in each.dearest]
        yield Table("dearest_rounds", "Dearest rounds", _ONE_ROUND, dearest, ["cost_usd"])
        turns = [
            Row(group, {"turn": turn, **latency.cells()})
            for (group, turn), latency in sorted(self._turns.items())
            if latency.times
        ]
        yield Table("turns", "Latency by turn", [*columns(Unit.COUNT, turn="turn"), *_LATENCY], turns, ["p50_ms"])

    def _row(self, work: Work, round_: Span) -> Row:
        cost = Sum()
        for span in filter(was_billed, work.spans.values()):
            cost.add(cost_of(span))
        started = to_datetime(round_.start_ns).astimezone(self._zone).isoformat(timespec="seconds")
        cells: dict[str, Cell] = {
            "trace_id": round_.trace_id.hex(),
            "started": started if round_.timed else None,
            "agent": work.agent,
            "project": work.project or None,
            "duration_ms": elapsed(round_),
            "cost_usd": cost.figure,
        }
        return Row(work.group, cells)


def _precedes(span: Span, round_: Span) -> bool:
    """An approval is given between two runs, and its wait is a span of the second."""
    return span.start_ns < round_.start_ns and span.end_ns <= round_.start_ns


def _parts(work: Work, round_: Span, whole: Figure) -> Iterator[tuple[str, Figure | None]]:
    """Only the parts of which the round has spans. A round does not wait for its background agents."""
    background = work.inherited(lambda span: span.kind == Kind.AGENT and names.BACKGROUND in span.attributes)
    kinds = [(span.kind, span) for key, span in work.spans.items() if not (background[key] or _precedes(span, round_))]
    claimants = [[span for kind, span in kinds if kind in wanted] for wanted in _CLAIMS.values()]
    timed = [[span for span in spans if span.timed] for spans in claimants]
    shares = share_out(round_.start_ns, round_.end_ns, timed)
    is_rough = whole.estimate
    for name, spans, known, share in zip(_CLAIMS, claimants, timed, shares, strict=True):
        is_rough |= any(map(is_inferred, known))  # and so is what it leaves to the later parts
        if spans:
            yield name, Figure(share, len(known) < len(spans), is_rough) if known else None
        is_rough |= len(known) < len(spans)
    yield "other_ms", Figure(max(whole.value - sum(shares), 0), estimate=is_rough)
