"""The table `streaming` says how each agent streams, and `pipeline` how its runs divide into phases."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Span
from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.report.figures import Figure, Samples, Sum, WeightedMean, duration_ms, is_inferred, stated
from otel_bridge.views.report.gathering import SpanTree
from otel_bridge.views.report.table import Cell, Column, Group, Row, Table, Unit, largest_first

_STREAMING_COLUMNS = [
    Column("agent", "agent", Unit.TEXT),
    Column("runs", "runs", Unit.COUNT),
    Column("first_content_p50_ms", "first content", Unit.MS),
    Column("first_content_p95_ms", "p95", Unit.MS),
    Column("characters_per_second", "chars/s", Unit.AMOUNT),
    Column("tokens_per_second", "tokens/s", Unit.AMOUNT),
    Column("gap_mean_ms", "mean gap", Unit.MS),
    Column("gap_p50_ms", "p50 gap", Unit.MS),
    Column("gap_p95_ms", "p95 gap", Unit.MS),
    Column("gap_p99_ms", "p99 gap", Unit.MS),
    Column("stalls", "stalls", Unit.COUNT),
    Column("stalled_ms", "stalled", Unit.MS),
]
_PIPELINE_COLUMNS = [
    Column("agent", "agent", Unit.TEXT),
    Column("runs", "runs", Unit.COUNT),
    Column("deciding_ms", "deciding", Unit.MS),
    Column("executing_ms", "executing", Unit.MS),
    Column("streaming_ms", "streaming", Unit.MS),
    Column("waiting_ms", "people", Unit.MS),
    Column("total_ms", "total", Unit.MS),
]
_ATTRIBUTE_BY_GAP = {"gap_p50_ms": names.GAP_P50_MS, "gap_p95_ms": names.GAP_P95_MS, "gap_p99_ms": names.GAP_P99_MS}
_ATTRIBUTE_BY_PHASE = {
    "deciding_ms": names.DECIDING_MS,
    "executing_ms": names.EXECUTING_MS,
    "streaming_ms": names.STREAMING_MS,
}


class _StreamFigures(msgspec.Struct):
    """These figures say how one agent streams."""

    runs: int = 0
    first_content_times: Samples = field(default_factory=Samples)
    character_rate: WeightedMean = field(default_factory=WeightedMean)
    token_rate: WeightedMean = field(default_factory=WeightedMean)
    gap: WeightedMean = field(default_factory=WeightedMean)
    gap_percentiles: defaultdict[str, Samples] = field(default_factory=lambda: defaultdict(Samples))
    stalls: Sum = field(default_factory=Sum)
    stalled: Sum = field(default_factory=Sum)

    def add_run(self, first_content: Figure | None, streams: list[Span]) -> None:
        self.runs += 1
        self.first_content_times.add(first_content)
        for stream in streams:
            self._add_stream(stream)

    def cells(self) -> dict[str, Cell]:
        return {
            "runs": self.runs,
            "first_content_p50_ms": self.first_content_times.percentile(50),
            "first_content_p95_ms": self.first_content_times.percentile(95),
            "characters_per_second": self.character_rate.figure,
            "tokens_per_second": self.token_rate.figure,
            "gap_mean_ms": self.gap.figure,
            **{name: self.gap_percentiles[name].percentile(50) for name in _ATTRIBUTE_BY_GAP},
            "stalls": self.stalls.figure,
            "stalled_ms": self.stalled.figure,
        }

    def _add_stream(self, span: Span) -> None:
        stream_ms = stated(span, names.STREAM_MS)
        tokens_are_estimated = bool(span.attributes.get(names.TOKENS_ARE_ESTIMATED))
        self.character_rate.add(stated(span, names.CHARACTERS_PER_SECOND), weight=stream_ms)
        self.token_rate.add(stated(span, names.TOKENS_PER_SECOND, estimate=tokens_are_estimated), weight=stream_ms)
        self.gap.add(stated(span, names.GAP_MEAN_MS), weight=stated(span, names.GAPS))

        # A span keeps no single gaps, so a percentile of several streams is estimated as the median of theirs.
        for name, attribute in _ATTRIBUTE_BY_GAP.items():
            samples = self.gap_percentiles[name]
            samples.add(stated(span, attribute, estimate=len(samples) > 0))

        self.stalls.add(stated(span, names.STALLS) or Figure(0))
        self.stalled.add(stated(span, names.STALL_TOTAL_MS) or Figure(0))


class _PhaseFigures(msgspec.Struct):
    """These figures say how long the phases of one agent's runs take."""

    runs: int = 0
    times: defaultdict[str, Samples] = field(default_factory=lambda: defaultdict(Samples))

    def add_run(self, times: dict[str, Figure | None]) -> None:
        self.runs += 1
        for name, figure in times.items():
            self.times[name].add(figure)

    def cells(self) -> dict[str, Cell]:
        means = {name: samples.mean for name, samples in self.times.items()}
        if self.times["waiting_ms"].total == Figure(0):
            means["waiting_ms"] = None
        return {"runs": self.runs, **means}


class StreamStatistics:
    """These statistics describe the timed runs of each agent."""

    def __init__(self) -> None:
        self._streams: defaultdict[tuple[Group, str], _StreamFigures] = defaultdict(_StreamFigures)
        self._phases: defaultdict[tuple[Group, str], _PhaseFigures] = defaultdict(_PhaseFigures)

    def add(self, tree: SpanTree) -> None:
        run = tree.round
        if run is None or not run.timed:
            return

        streams = _measured_streams(tree, run)
        first_content = _first_content_ms(tree, run)
        if streams or first_content is not None:
            self._streams[tree.group, tree.agent].add_run(first_content, streams)

        # The means of the phases add up to the total only if they are taken over the same runs.
        times = _phase_times(tree, run)
        if None not in times.values():
            self._phases[tree.group, tree.agent].add_run(times)

    def tables(self) -> Iterator[Table]:
        yield self._streaming_table()
        yield self._pipeline_table()

    def _streaming_table(self) -> Table:
        rows = []
        for (group, agent), figures in self._streams.items():
            rows.append(Row(group, {"agent": agent, **figures.cells()}))
        rows = largest_first(rows, "runs")
        return Table("streaming", "Streaming", _STREAMING_COLUMNS, rows, bar=["first_content_p50_ms"])

    def _pipeline_table(self) -> Table:
        rows = []
        for (group, agent), figures in self._phases.items():
            rows.append(Row(group, {"agent": agent, **figures.cells()}))
        rows = largest_first(rows, "runs")
        phases = [*_ATTRIBUTE_BY_PHASE, "waiting_ms"]
        return Table("pipeline", "Pipeline: the mean run", _PIPELINE_COLUMNS, rows, bar=phases)


def _measured_streams(tree: SpanTree, run: Span) -> list[Span]:
    """Return the spans that describe the run's streams.

    A run, its model calls and its messages may each describe the same stream, so only the highest level counts.
    """
    for level in ([run], tree.of_kind(Kind.MODEL), tree.of_kind(Kind.MESSAGE)):
        measured = [span for span in level if span.timed and names.GAP_MEAN_MS in span.attributes]
        if measured:
            return measured
    return []


def _first_content_ms(tree: SpanTree, run: Span) -> Figure | None:
    """Return the time from the start of the run to its first content, also where only model calls were measured."""
    own = stated(run, names.TIME_TO_FIRST_CONTENT_MS, estimate=is_inferred(run))
    if own is not None:
        return own

    arrivals = []
    for call in tree.of_kind(Kind.MODEL):
        within_call = stated(call, names.TIME_TO_FIRST_CONTENT_MS)
        if within_call is not None and call.timed and call.start_ns >= run.start_ns:
            before_call_ms = (call.start_ns - run.start_ns) / MILLISECOND
            arrivals.append(Figure(before_call_ms + within_call.value, estimate=is_inferred(call)))
    return min(arrivals, default=None)


def _phase_times(tree: SpanTree, run: Span) -> dict[str, Figure | None]:
    """Return the run's phases and its total. The phases are only as sure as the tool calls that divide them."""
    is_estimate = is_inferred(run) or any(is_inferred(call) for call in tree.of_kind(Kind.TOOL))
    # A run states a wait only if it has one.
    times = {"total_ms": duration_ms(run), "waiting_ms": stated(run, names.WAITING_MS) or Figure(0)}
    for name, attribute in _ATTRIBUTE_BY_PHASE.items():
        times[name] = stated(run, attribute, estimate=is_estimate)
    return times
