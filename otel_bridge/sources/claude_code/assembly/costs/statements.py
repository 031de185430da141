"""A statement is what a `cost-state` row says that a session has spent so far."""

import msgspec

from otel_bridge.model.prices import parse_model_name
from otel_bridge.model.times import MILLISECOND
from otel_bridge.model.usage import Cost, Usage
from otel_bridge.sources.claude_code.assembly.rows import StatedUsage, TranscriptRow


class Spending(msgspec.Struct, gc=False, omit_defaults=True):
    """This is a sum of tokens and dollars. The counts mean what they do in `Usage`. Checkpoints hold these fields."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    reasoning: int = 0
    web_searches: int = 0
    usd: float = 0
    unpriced_calls: int = 0

    def add_call(self, usage: Usage, cost: Cost | None) -> None:
        self._add_counts(usage)
        if cost is None:
            self.unpriced_calls += 1
        else:
            self.usd += cost.usd

    def add(self, other: "Spending") -> None:
        self._add_counts(other)
        self.usd += other.usd
        self.unpriced_calls += other.unpriced_calls

    def usage_beyond(self, other: "Spending") -> Usage:
        """Return the counts by which this sum exceeds another. None is below zero, and no part exceeds its whole."""
        all_input = max(self.input - other.input, 0)
        output = max(self.output - other.output, 0)
        cache_read = _clamp(self.cache_read - other.cache_read, all_input)
        cache_write = _clamp(self.cache_write - other.cache_write, all_input - cache_read)
        return Usage(
            all_input,
            output,
            cache_read,
            cache_write,
            cache_write_1h=_clamp(self.cache_write_1h - other.cache_write_1h, cache_write),
            reasoning=_clamp(self.reasoning - other.reasoning, output),
            web_searches=max(self.web_searches - other.web_searches, 0),
            is_sum=True,
        )

    def _add_counts(self, other: "Usage | Spending") -> None:
        self.input += other.input
        self.output += other.output
        self.cache_read += other.cache_read
        self.cache_write += other.cache_write
        self.cache_write_1h += other.cache_write_1h
        self.reasoning += other.reasoning
        self.web_searches += other.web_searches


class Statement(msgspec.Struct):
    """This is one `cost-state` row. Checkpoints hold these fields."""

    period_start_ns: int
    duration_ms: float  # This grows from each statement of a period to the next.
    written_after_ns: int  # This is the latest time on the rows before it.
    by_model: dict[str, Spending]  # The keys come from `model_key`.
    model_names: dict[str, str]  # These are the row's own names for those keys.
    is_estimate: bool  # Claude Code did not know the price of some model.

    @property
    def usd(self) -> float:
        return sum(spending.usd for spending in self.by_model.values())

    def is_older_than(self, other: "Statement") -> bool:
        return (self.period_start_ns, self.duration_ms) < (other.period_start_ns, other.duration_ms)

    def has_totals_of(self, other: "Statement") -> bool:
        return self.period_start_ns == other.period_start_ns and self.by_model == other.by_model


# Sessions that share history share this table of each one's statements, since a fork does not copy the one it inherits.
FamilyStatements = dict[str, list[Statement]]


def model_key(model: str) -> str:
    """Return the name by which a statement's model and a response's model are matched."""
    return parse_model_name(model).plain


def read_statement(row: TranscriptRow, clock_ns: int) -> Statement | None:
    """Read a `cost-state` row. Return None if it has no totals, or does not say what time they cover."""
    if row.model_usage is None or row.start_time is None:
        return None
    is_estimate = bool(row.has_unknown_model_cost)
    statement = Statement(int(row.start_time) * MILLISECOND, row.total_duration or 0, clock_ns, {}, {}, is_estimate)
    for model, stated in row.model_usage.items():
        key = model_key(model)
        statement.by_model.setdefault(key, Spending()).add(_spending(stated))
        statement.model_names[key] = model.removesuffix("[1m]")
    return statement


def _spending(stated: StatedUsage) -> Spending:
    return Spending(
        input=stated.input_tokens + stated.cache_read_input_tokens + stated.cache_creation_input_tokens,
        output=stated.output_tokens,
        cache_read=stated.cache_read_input_tokens,
        cache_write=stated.cache_creation_input_tokens,
        cache_write_1h=stated.cache_write_1h,
        reasoning=stated.thinking_tokens,
        web_searches=stated.web_search_requests,
        usd=stated.usd,
    )


def _clamp(count: int, most: int) -> int:
    return min(max(count, 0), most)
