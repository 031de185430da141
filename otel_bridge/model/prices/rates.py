"""Rates say what a model charges. They are plain data, whichever table they come from."""

from typing import NamedTuple

from otel_bridge.model.usage import Usage

BASE_TIER = -1  # Every request has more input tokens than this.


class Rates(NamedTuple):
    """These are prices in USD, for a million tokens or for a thousand searches."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    web_search: float = 0

    def cost_of(self, usage: Usage, token_multiplier: float) -> float:
        """Return the cost of a call. Premiums multiply the price of tokens, but not that of searches."""
        uncached_input = usage.input - usage.cache_read - usage.cache_write
        if uncached_input < 0:
            uncached_input = 0
        tokens = (
            uncached_input * self.input
            + usage.output * self.output
            + usage.cache_read * self.cache_read
            + (usage.cache_write - usage.cache_write_1h) * self.cache_write
            + usage.cache_write_1h * self.cache_write_1h
        )
        return tokens * token_multiplier / 1e6 + usage.web_searches * self.web_search / 1e3


class PriceTier(NamedTuple):
    """A tier holds the rates from a day on, for requests with more than `above` input tokens."""

    first_day: int  # Days count from the start of 1970, in UTC.
    above: int
    rates: Rates


# The latest day comes first, and within a day the highest tier. The schedule of an unknown model is empty.
Schedule = tuple[PriceTier, ...]


class ModelPrice(NamedTuple):
    """This is an entry of the user's table or of ours. It holds for every date and size of context."""

    rates: Rates
    fast_multiplier: float | None = None  # This is None where the price of fast mode is not known.

    @property
    def schedule(self) -> Schedule:
        return (PriceTier(0, BASE_TIER, self.rates),)
