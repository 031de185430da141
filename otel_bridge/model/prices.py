"""This module prices model calls in USD, from the list prices that ship inside genai-prices. Nothing is fetched."""

from functools import lru_cache
from typing import Any, NamedTuple

from otel_bridge.model.times import HOUR, to_datetime
from otel_bridge.model.usage import Usage

_DAY = 24 * HOUR
_BASE_TIER = -1  # every request has more input tokens than this
_CACHED_LOOKUPS = 4096  # enough for ten models on each day of a year


class _Rates(NamedTuple):
    """These are the prices of one token or one search, in a request with more than `above` input tokens."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    web_search: float


def cost_of(usage: Usage, model: str, time_ns: int, *, provider: str = "", fast: bool = False) -> float | None:
    """Return what a call cost on its day, or None for a model without a known price."""
    for rates in _look_up(model, provider, time_ns // _DAY, fast):
        if usage.input > rates.above:
            uncached_input = max(usage.input - usage.cache_read - usage.cache_write, 0)
            cost = (
                uncached_input * rates.input
                + usage.output * rates.output
                + usage.cache_read * rates.cache_read
                + (usage.cache_write - usage.cache_write_1h) * rates.cache_write
                + usage.cache_write_1h * rates.cache_write_1h
                + usage.web_searches * rates.web_search
            )
            return round(cost, 9)
    return None


@lru_cache(maxsize=_CACHED_LOOKUPS)
def _look_up(model: str, provider: str, day: int, fast: bool) -> tuple[_Rates, ...]:
    """Return the rates of each context tier, highest first. They are cached, since the library takes 250 µs a call."""
    import genai_prices  # imported only when a price is wanted, since that takes 0.3 s

    try:
        price = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=1),
            model,
            provider_id=provider or None,
            genai_request_timestamp=to_datetime(day * _DAY + _DAY // 2),
            price_context={"speed": "fast"} if fast else None,
        ).model_price
    except LookupError:
        # A gateway may name itself as the provider of a model that the library knows under its maker.
        return _look_up(model, "", day, fast) if provider else ()
    if price.input_mtok is None:
        return ()
    return tuple(_rates_in_tier(price, above) for above in _tier_thresholds(price))


def _tier_thresholds(price: Any) -> list[int]:
    """List the numbers of input tokens above which some rate changes, highest first."""
    thresholds = {_BASE_TIER}
    for per_million in (
        price.input_mtok,
        price.output_mtok,
        price.cache_read_mtok,
        price.cache_write_mtok,
        price.cache_write_1h_mtok,
    ):
        thresholds.update(tier.start for tier in getattr(per_million, "tiers", ()))
    return sorted(thresholds, reverse=True)


def _rates_in_tier(price: Any, above: int) -> _Rates:
    # Where the cache has no price of its own, its tokens cost as much as other input.
    cache_read = price.cache_read_mtok or price.input_mtok
    cache_write = price.cache_write_mtok or price.input_mtok
    return _Rates(
        above=above,
        input=_in_tier(price.input_mtok, above) / 1e6,
        output=_in_tier(price.output_mtok, above) / 1e6,
        cache_read=_in_tier(cache_read, above) / 1e6,
        cache_write=_in_tier(cache_write, above) / 1e6,
        cache_write_1h=_in_tier(price.cache_write_1h_mtok or cache_write, above) / 1e6,
        web_search=_in_tier(price.web_searches_kcount, 0) / 1e3,
    )


def _in_tier(price: Any, above: int) -> float:
    """Return one of the library's prices, which is None, a number, or a base price with tiers."""
    if not hasattr(price, "tiers"):
        return float(price or 0)
    reached = [tier.price for tier in price.tiers if tier.start <= above]
    return float(reached[-1] if reached else price.base)
