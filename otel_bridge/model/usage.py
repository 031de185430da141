"""This module holds the token counts and the cost of one model call, and totals over many."""

from dataclasses import dataclass
from enum import StrEnum

import msgspec

from otel_bridge.model import names
from otel_bridge.model.span import Attributes

COST_DIGITS = 9  # A cached token of the cheapest models costs a few billionths of a dollar.


class CostSource(StrEnum):
    """The source says where the price of a call came from. docs/cost.md explains each."""

    USER = "config"
    LIBRARY = "genai-prices"
    BUILT_IN = "built-in"
    AGENT = "agent"
    AGENT_ESTIMATE = "agent-estimate"  # The agent says that it did not know the price either.


class Cost(msgspec.Struct, frozen=True, order=True, gc=False):
    """This is what a model call cost, and who says so."""

    usd: float
    source: CostSource


class Usage(msgspec.Struct, gc=False):
    """These are the token counts of one model call, and the terms on which they were billed.

    `input` includes cache reads and writes, `cache_write` includes one-hour writes, and `output` includes reasoning.
    """

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    reasoning: int = 0
    web_searches: int = 0
    output_is_lower_bound: bool = False
    is_fast: bool = False  # The provider's fast mode has prices of its own.
    is_regional: bool = False  # The request pinned its inference to a region, which has a premium.
    is_sum: bool = False  # The counts are those of several requests, so `input` is not the size of a context.

    def describe(self, attributes: Attributes, cost: Cost | None) -> None:
        """Add the counts and the cost to the attributes of the one span that carries them."""
        attributes[names.INPUT_TOKENS] = self.input
        attributes[names.OUTPUT_TOKENS] = self.output
        if self.cache_read:
            attributes[names.CACHE_READ_TOKENS] = self.cache_read
        if self.cache_write:
            attributes[names.CACHE_CREATION_TOKENS] = self.cache_write
        if self.reasoning:
            attributes[names.REASONING_TOKENS] = self.reasoning
        if self.output_is_lower_bound:
            attributes[names.OUTPUT_IS_LOWER_BOUND] = True
        if cost is not None:
            attributes[names.COST] = cost.usd
            attributes[names.COST_SOURCE] = cost.source


def with_cache_in_input(usage: Usage) -> Usage:
    """Correct counts whose input leaves out the cache, as Anthropic's API does, where the numbers prove that."""
    cached = usage.cache_read + usage.cache_write
    if usage.input < cached:
        usage.input += cached
    return usage


@dataclass(slots=True)
class Totals:
    """These are the sums over the model calls of a round or an agent.

    They stay out of `gen_ai.usage`, so that a sum over all spans counts each token once.
    """

    calls: int = 0
    unpriced_calls: int = 0
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0.0
    output_is_lower_bound: bool = False

    def add(self, usage: Usage, cost: Cost | None) -> None:
        """Count one model call. A cost of None means that its model has no known price."""
        self.calls += 1
        if cost is None:
            self.unpriced_calls += 1
        else:
            self.cost += cost.usd
        self._add_tokens(usage)

    def merge(self, other: "Totals") -> None:
        """Count all the calls of `other`, such as those of a subagent."""
        self.calls += other.calls
        self.unpriced_calls += other.unpriced_calls
        self.cost += other.cost
        self._add_tokens(other)

    def _add_tokens(self, other: "Usage | Totals") -> None:
        self.input += other.input
        self.output += other.output
        self.cache_read += other.cache_read
        self.cache_write += other.cache_write
        self.output_is_lower_bound |= other.output_is_lower_bound

    def describe(self, attributes: Attributes) -> None:
        """Add the sums to the attributes of a span, unless there was no call."""
        if not self.calls:
            return
        attributes[names.TOTAL_INPUT_TOKENS] = self.input
        attributes[names.TOTAL_OUTPUT_TOKENS] = self.output
        attributes[names.TOTAL_CACHE_READ_TOKENS] = self.cache_read
        attributes[names.TOTAL_CACHE_WRITE_TOKENS] = self.cache_write
        if self.output_is_lower_bound:
            attributes[names.OUTPUT_IS_LOWER_BOUND] = True
        if self.unpriced_calls:
            attributes[names.UNPRICED_CALLS] = self.unpriced_calls
        if self.unpriced_calls < self.calls:
            attributes[names.TOTAL_COST] = round(self.cost, COST_DIGITS)
