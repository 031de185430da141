"""How each agent streams, and how its runs divide into deciding, executing and streaming."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Span
from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.report.figures import Figure, Samples, Sum, duration, is_inferred, stated
from otel_bridge.views.report.gathering import Work
from otel_bridge.views.report.table import Group, Row, Table, Unit, columns, largest_first

_AGENT = [*columns(Unit.TEXT, agent="agent"), *columns(Unit.COUNT, runs="runs")]
_STREAMING = [
    *_AGENT,
    *columns(Unit.MS, first_content_p50_ms="first content", first_content_p95_ms="p95"),
    *columns(Unit.AMOUNT, characters_per_second="chars/s", tokens_per_second="tokens/s"),
    *columns(Unit.MS, gap_mean_ms="mean gap", gap_p95_ms="p95 gap"),
    *columns(Unit.COUNT, stalls="stalls"),
    *columns(Unit.MS, stalled_ms="stalled"),
]
_PHASES = {"deciding_ms": names.DECIDING_MS, "executing_ms": names.EXECUTING_MS, "streaming_ms": names.STREAMING_MS}
_PIPELINE = [
    *_AGENT,
    *columns(Unit.MS, deciding_ms="deciding", executing_ms="executing", streaming_ms="streaming", total_ms="total"),
]


@dataclass(slots=True)
class _WeightedMean:
    total: float = 0
    weight: float = 0
    estimate: bool = False

    def add(self, sample: Figure | None, weight: Figure | None) -> None:
        if sample and weight:
            self.total += sample.value * weight.value
            self.weight += weight.value
            self.estimate |= sample.estimate

    @property
    def figure(self) -> Figure | None:
        return Figure(self.total / self.weight, estimate=self.estimate) if self.weight else None


@dataclass(slots=True)
class _Streaming:
    runs: int = 0
    first_content: Samples = field(default_factory=Samples)
    characters: _WeightedMean = field(default_factory=_WeightedMean)
    tokens: _WeightedMean = field(default_factory=_WeightedMean)
    gap: _WeightedMean = field(default_factory=_WeightedMean)
    gap_p95s: Samples = field(default_factory=Samples)
    stalls: Sum = field(default_factory=Sum)
    stalled: Sum = field(default_factory=Sum)

    def add(self, span: Span) -> None:
        took = stated(span, names.STREAM_MS)
        is_rough = bool(span.attributes.get(names.TOKENS_ARE_ESTIMATED))
        self.characters.add(stated(span, names.CHARACTERS_PER_SECOND), took)
        self.tokens.add(stated(span, names.TOKENS_PER_SECOND, estimate=is_rough), took)
        self.gap.add(stated(span, names.GAP_MEAN_MS), stated(span, names.GAPS))
        # A span keeps no single gaps, so the p95 of several streams can only be estimated: as the median of theirs.
        self.gap_p95s.add(stated(span, names.GAP_P95_MS, estimate=bool(self.gap_p95s)))
        self.stalls.add(stated(span, names.STALLS) or Figure(0))
        self.stalled.add(stated(span, names.STALL_TOTAL_MS) or Figure(0))


class Streams:
    def __init__(self) -> None:
        self._streaming: defaultdict[tuple[Group, str], _Streaming] = defaultdict(_Streaming)
        self._pipeline: defaultdict[tuple[Group, str], dict[str, Samples]] = defaultdict(lambda: defaultdict(Samples))

    def add(self, work: Work) -> None:
        run = work.round
        key = (work.group, work.agent)
        if run is None or not run.timed:
            return
        streams = _streams(work, run)
        first_content = _first_content(work, run)
        if streams or first_content:
            streaming = self._streaming[key]
            streaming.runs += 1
            streaming.first_content.add(first_content)
            for span in streams:
                streaming.add(span)
        is_rough = any(map(is_inferred, [run, *work.of_kind(Kind.TOOL)]))
        phases = {name: stated(run, attribute, estimate=is_rough) for name, attribute in _PHASES.items()}
        if all(phases.values()) and (total := duration(run)):
            for name, figure in (phases | {"total_ms": total}).items():
                self._pipeline[key][name].add(figure)

    def tables(self) -> Iterator[Table]:
        rows = [
            Row(
                group,
                {
                    "agent": agent,
                    "runs": each.runs,
                    "first_content_p50_ms": each.first_content.percentile(50),
                    "first_content_p95_ms": each.first_content.percentile(95),
                    "characters_per_second": each.characters.figure,
                    "tokens_per_second": each.tokens.figure,
                    "gap_mean_ms": each.gap.figure,
                    "gap_p95_ms": each.gap_p95s.percentile(50),
                    "stalls": each.stalls.figure,
                    "stalled_ms": each.stalled.figure,
                },
            )
            for (group, agent), each in self._streaming.items()
        ]
        yield Table("streaming", "Streaming", _STREAMING, largest_first(rows, "runs"), ["first_content_p50_ms"])
        rows = [
            Row(group, {"agent": agent, "runs": len(phases["total_ms"]), **{n: s.mean for n, s in phases.items()}})
            for (group, agent), phases in self._pipeline.items()
        ]
        yield Table("pipeline", "Pipeline: the mean run", _PIPELINE, largest_first(rows, "runs"), list(_PHASES))


def _streams(work: Work, run: Span) -> list[Span]:
    """A run, its model calls and its messages may each describe the same stream, so only one level counts."""
    for spans in ([run], work.of_kind(Kind.MODEL), work.of_kind(Kind.MESSAGE)):
        if measured := [span for span in spans if span.timed and names.GAP_MEAN_MS in span.attributes]:
            return measured
    return []


def _first_content(work: Work, run: Span) -> Figure | None:
    """From the start of the run, also where only its model calls were measured."""
    if own := stated(run, names.TIME_TO_FIRST_CONTENT_MS, estimate=is_inferred(run)):
        return own
    arrivals = (
        Figure((call.start_ns - run.start_ns) / MILLISECOND + after.value, estimate=is_inferred(call))
        for call in work.of_kind(Kind.MODEL)
        if call.timed and call.start_ns >= run.start_ns and (after := stated(call, names.TIME_TO_FIRST_CONTENT_MS))
    )
    return min(arrivals, default=None)
