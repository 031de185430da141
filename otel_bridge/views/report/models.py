"""The tables `models` and `totals` give tokens and cost, for each model and in all."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from msgspec import field

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.model.usage import CostSource
from otel_bridge.views.report.figures import Figure, Samples, Sum, ratio, stated
from otel_bridge.views.report.gathering import SpanTree, subject
from otel_bridge.views.report.table import Cell, Column, Group, Row, Table, Unit, largest_first

_USAGE_COLUMNS = [
    Column("input_tokens", "input", Unit.AMOUNT),
    Column("cache_read_tokens", "cache read", Unit.AMOUNT),
    Column("cache_write_tokens", "cache write", Unit.AMOUNT),
    Column("output_tokens", "output", Unit.AMOUNT),
    Column("reasoning_tokens", "reasoning", Unit.AMOUNT),
    Column("cache_hit_rate", "cache hits", Unit.SHARE),
    Column("cost_usd", "cost", Unit.USD),
]
_MODEL_COLUMNS = [
    Column("model", "model", Unit.TEXT),
    Column("calls", "calls", Unit.COUNT),
    *_USAGE_COLUMNS,
    Column("first_token_p50_ms", "first token", Unit.MS),
]
_TOTAL_COLUMNS = [
    Column("rounds", "rounds", Unit.COUNT),
    Column("tool_calls", "tool calls", Unit.COUNT),
    Column("calls", "model calls", Unit.COUNT),
    *_USAGE_COLUMNS,
]


class _UsageFigures(msgspec.Struct):
    """These are the sums of tokens and cost over some model calls."""

    calls: Sum = field(default_factory=Sum)
    input: Sum = field(default_factory=Sum)
    output: Sum = field(default_factory=Sum)
    cost: Sum = field(default_factory=Sum)
    cache_read: Sum = field(default_factory=Sum)
    cache_write: Sum = field(default_factory=Sum)
    reasoning: Sum = field(default_factory=Sum)
    unpriced_calls: float = 0  # This leaves out those whose cost a remainder includes.

    def add(self, span: Span) -> None:
        if span.is_remainder:
            self.unpriced_calls -= span.number(names.COVERED_CALLS) or 0
        else:
            # A run that states only its total says nothing of how many calls it made.
            self.calls.add(Figure(1) if span.kind == Kind.MODEL and not span.is_usage_sum else None)
        if not was_billed(span):
            return

        is_lower_bound = names.OUTPUT_IS_LOWER_BOUND in span.attributes
        self.input.add(stated(span, names.INPUT_TOKENS))
        self.output.add(stated(span, names.OUTPUT_TOKENS, lower_bound=is_lower_bound))
        if cost := cost_of(span):
            self.cost.add(cost)
        else:
            self.unpriced_calls += 1

        # Spans state these three only where there are any. So they are unknown only if all usage is.
        cache_read = stated(span, names.CACHE_READ_TOKENS)
        cache_write = stated(span, names.CACHE_CREATION_TOKENS) or stated(span, names.CACHE_WRITE_TOKENS)
        reasoning = stated(span, names.REASONING_TOKENS, lower_bound=is_lower_bound)
        usage_is_unknown = not _has_usage(span)
        if cache_read is not None or usage_is_unknown:
            self.cache_read.add(cache_read)
        if cache_write is not None or usage_is_unknown:
            self.cache_write.add(cache_write)
        if reasoning is not None or usage_is_unknown:
            self.reasoning.add(reasoning)

    def add_unrecorded_calls(self) -> None:
        """Make the sums lower bounds, because some model calls are missing from the input."""
        self.calls.add(None)
        self.input.add(None)
        self.output.add(None)
        self.cost.add(None)

    def cells(self) -> dict[str, Cell]:
        cache_read = self.cache_read.figure
        # Writes without reads mean that the cache never hit. With neither, the source may just not tell.
        if cache_read is None and self.cache_write.value:
            cache_read = Figure(0)
        hit_rate = None if cache_read is None else ratio(cache_read.value, self.input.value)
        cost = self.cost.figure
        if cost is not None and self.unpriced_calls > 0:
            cost = cost._replace(lower_bound=True)
        return {
            "calls": self.calls.figure,
            "input_tokens": self.input.figure,
            "cache_read_tokens": cache_read,
            "cache_write_tokens": self.cache_write.figure,
            "output_tokens": self.output.figure,
            "reasoning_tokens": self.reasoning.figure,
            "cache_hit_rate": hit_rate,
            "cost_usd": cost,
        }


class _ModelFigures(msgspec.Struct):
    """These are the figures of one model."""

    usage: _UsageFigures = field(default_factory=_UsageFigures)
    first_token_times: Samples = field(default_factory=Samples)

    def add(self, span: Span) -> None:
        self.usage.add(span)
        seconds = stated(span, names.TIME_TO_FIRST_CHUNK)
        if seconds is not None and span.timed:
            is_lower_bound = names.FIRST_CHUNK_IS_LOWER_BOUND in span.attributes
            self.first_token_times.add(Figure(seconds.value * 1000, is_lower_bound))

    def cells(self) -> dict[str, Cell]:
        return {**self.usage.cells(), "first_token_p50_ms": self.first_token_times.percentile(50)}


class _GroupTotals(msgspec.Struct):
    """These are the totals of one group."""

    rounds: int = 0
    tool_calls: int = 0
    usage: _UsageFigures = field(default_factory=_UsageFigures)

    def cells(self) -> dict[str, Cell]:
        return {"rounds": self.rounds, "tool_calls": self.tool_calls, **self.usage.cells()}


class ModelStatistics:
    """These statistics add up usage for each model and for each group."""

    def __init__(self) -> None:
        self._models: defaultdict[tuple[Group, str], _ModelFigures] = defaultdict(_ModelFigures)
        self._totals: defaultdict[Group, _GroupTotals] = defaultdict(_GroupTotals)

    def add(self, tree: SpanTree) -> None:
        for tool_call in tree.of_kind(Kind.TOOL):
            self._totals[tree.group_of(tool_call)].tool_calls += 1

        calls = [span for span in tree.spans.values() if span.kind == Kind.MODEL or _has_usage(span)]
        for span in calls:
            group = tree.group_of(span)
            self._models[group, _model_name(span)].add(span)
            self._totals[group].usage.add(span)

        if tree.round is not None:
            totals = self._totals[tree.group]
            totals.rounds += 1
            if not calls and _has_model_output(tree):
                totals.usage.add_unrecorded_calls()

    def tables(self) -> Iterator[Table]:
        yield self.totals_table()
        yield self._models_table()

    def totals_table(self) -> Table:
        rows = []
        for group, totals in self._totals.items():
            cells = totals.cells()
            if any(cells.values()):
                rows.append(Row(group, cells))
        return Table("totals", "Totals", _TOTAL_COLUMNS, rows)

    def _models_table(self) -> Table:
        rows = []
        for (group, name), figures in self._models.items():
            rows.append(Row(group, {"model": name, **figures.cells()}))
        title = "Models: input includes the cache; cost is at list prices"
        return Table("models", title, _MODEL_COLUMNS, largest_first(rows, "input_tokens"), bar=["cost_usd"])


def was_billed(span: Span) -> bool:
    """Tell whether a span cost anything.

    A request that the API refused has no usage and is free. Any other model call without usage has an unknown cost.
    """
    return _has_usage(span) or (span.kind == Kind.MODEL and span.outcome != Outcome.ERROR)


def cost_of(span: Span) -> Figure | None:
    """Return a span's cost, which is a lower bound if its output was not counted to the end."""
    cost = stated(span, names.COST, lower_bound=names.OUTPUT_IS_LOWER_BOUND in span.attributes)
    if cost is not None and span.attributes.get(names.COST_SOURCE) == CostSource.AGENT_ESTIMATE:
        return cost._replace(estimate=True)
    return cost


def _has_usage(span: Span) -> bool:
    return names.INPUT_TOKENS in span.attributes or names.OUTPUT_TOKENS in span.attributes


def _has_model_output(tree: SpanTree) -> bool:
    """Tell whether the tree has answers or tool calls, which some model must have written."""
    return any(span.kind in (Kind.TOOL, Kind.MESSAGE) for span in tree.spans.values())


def _model_name(span: Span) -> str:
    if span.kind == Kind.MODEL:
        return subject(span, names.RESPONSE_MODEL, names.REQUEST_MODEL)
    # The name of any other span holds an agent's name, not a model's.
    return str(span.attributes.get(names.RESPONSE_MODEL) or span.attributes.get(names.REQUEST_MODEL) or "unknown")
