"""Tokens and cost, by model and in all."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.views.report.figures import Figure, Samples, Sum, ratio, stated
from otel_bridge.views.report.gathering import Work, subject
from otel_bridge.views.report.table import Cell, Group, Row, Table, Unit, columns, largest_first

_USAGE_COLUMNS = [
    *columns(
        Unit.AMOUNT,
        input_tokens="input",
        cache_read_tokens="cache read",
        cache_write_tokens="cache write",
        output_tokens="output",
        reasoning_tokens="reasoning",
    ),
    *columns(Unit.SHARE, cache_hit_rate="cache hits"),
    *columns(Unit.USD, cost_usd="cost"),
]
_MODEL_COLUMNS = [
    *columns(Unit.TEXT, model="model"),
    *columns(Unit.COUNT, calls="calls"),
    *_USAGE_COLUMNS,
    *columns(Unit.MS, first_token_p50_ms="first token"),
]
_TOTAL_COLUMNS = [*columns(Unit.COUNT, rounds="rounds", tool_calls="tool calls", calls="model calls"), *_USAGE_COLUMNS]


@dataclass(slots=True)
class _Usage:
    calls: Sum = field(default_factory=Sum)
    input: Sum = field(default_factory=Sum)
    output: Sum = field(default_factory=Sum)
    cost: Sum = field(default_factory=Sum)
    # Spans state these three only where there are any.
    cache_read: Sum = field(default_factory=Sum)
    cache_write: Sum = field(default_factory=Sum)
    reasoning: Sum = field(default_factory=Sum)

    def add(self, span: Span) -> None:
        # A run that states only its total says nothing of how many calls it made.
        self.calls.add(Figure(1) if span.kind == Kind.MODEL else None)
        if not was_billed(span):
            return
        is_low = names.OUTPUT_IS_LOWER_BOUND in span.attributes
        self.input.add(stated(span, names.INPUT_TOKENS))
        self.output.add(stated(span, names.OUTPUT_TOKENS, lower_bound=is_low))
        self.cost.add(cost_of(span))
        for total, part in (
            (self.cache_read, stated(span, names.CACHE_READ_TOKENS)),
            (self.cache_write, stated(span, names.CACHE_CREATION_TOKENS) or stated(span, names.CACHE_WRITE_TOKENS)),
            (self.reasoning, stated(span, names.REASONING_TOKENS, lower_bound=is_low)),
        ):
            if part or not _has_usage(span):
                total.add(part)

    def cells(self) -> dict[str, Cell]:
        # Writes without reads are a cache that never hit. With neither, the source may just not tell.
        read = Figure(0) if self.cache_write.value and self.cache_read.value is None else self.cache_read.figure
        return {
            "calls": self.calls.figure,
            "input_tokens": self.input.figure,
            "cache_read_tokens": read,
            "cache_write_tokens": self.cache_write.figure,
            "output_tokens": self.output.figure,
            "reasoning_tokens": self.reasoning.figure,
            "cache_hit_rate": ratio(read.value if read else None, self.input.value),
            "cost_usd": self.cost.figure,
        }


@dataclass(slots=True)
class _Total:
    rounds: int = 0
    tool_calls: int = 0
    usage: _Usage = field(default_factory=_Usage)


class Models:
    def __init__(self) -> None:
        self._models: defaultdict[tuple[Group, str], tuple[_Usage, Samples]] = defaultdict(
            lambda: (_Usage(), Samples())
        )
        self._totals: defaultdict[Group, _Total] = defaultdict(_Total)

    def add(self, work: Work) -> None:
        total = self._totals[work.group]
        total.rounds += work.round is not None
        total.tool_calls += len(work.of_kind(Kind.TOOL))
        calls = [span for span in work.spans.values() if span.kind == Kind.MODEL or _has_usage(span)]
        for span in calls:
            usage, first_tokens = self._models[work.group, _model(span)]
            usage.add(span)
            total.usage.add(span)
            if span.timed and (seconds := stated(span, names.TIME_TO_FIRST_CHUNK)):
                first_tokens.add(Figure(seconds.value * 1000, names.FIRST_CHUNK_IS_LOWER_BOUND in span.attributes))
        if not calls and work.round and _hides_its_model(work):
            usage = total.usage
            for each in (usage.calls, usage.input, usage.output, usage.cost):
                each.add(None)

    def tables(self) -> Iterator[Table]:
        totals = (
            Row(group, {"rounds": total.rounds, "tool_calls": total.tool_calls, **total.usage.cells()})
            for group, total in self._totals.items()
        )
        yield Table("totals", "Totals", _TOTAL_COLUMNS, [row for row in totals if any(row.cells.values())])
        rows = (
            Row(group, {"model": name, **usage.cells(), "first_token_p50_ms": first_tokens.percentile(50)})
            for (group, name), (usage, first_tokens) in self._models.items()
        )
        title = "Models: input includes the cache; cost is at list prices"
        yield Table("models", title, _MODEL_COLUMNS, largest_first(rows, "input_tokens"), ["cost_usd"])


def was_billed(span: Span) -> bool:
    """A request that the API refused has no usage, and costs nothing. Any other without usage has an unknown cost."""
    return _has_usage(span) or (span.kind == Kind.MODEL and span.outcome != Outcome.ERROR)


def cost_of(span: Span) -> Figure | None:
    return stated(span, names.COST, lower_bound=names.OUTPUT_IS_LOWER_BOUND in span.attributes)


def _has_usage(span: Span) -> bool:
    return names.INPUT_TOKENS in span.attributes or names.OUTPUT_TOKENS in span.attributes


def _hides_its_model(work: Work) -> bool:
    """Some model wrote these answers and calls, though the input has no record of it."""
    return any(span.kind in (Kind.TOOL, Kind.MESSAGE) for span in work.spans.values())


def _model(span: Span) -> str:
    if span.kind == Kind.MODEL:
        return subject(span, names.RESPONSE_MODEL, names.REQUEST_MODEL)
    return str(span.attributes.get(names.RESPONSE_MODEL) or span.attributes.get(names.REQUEST_MODEL) or "unknown")
