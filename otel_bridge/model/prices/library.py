"""This module reads the list prices that ship inside genai-prices."""

import sys
from datetime import date
from typing import Any, NamedTuple

from otel_bridge.model.prices.rates import BASE_TIER, PriceTier, Rates, Schedule
from otel_bridge.model.times import HOUR, to_datetime

DAY = 24 * HOUR
_FIRST_DATE = date(1970, 1, 1)


class LibraryQuery(NamedTuple):
    """A query names a model as the library would. Without a provider, the library goes by the model's maker."""

    model: str
    provider: str = ""
    is_fast: bool = False


def ask_library(query: LibraryQuery) -> Schedule:
    """Return all the rates that the library has for a model. The first call in a process takes 0.3 s."""
    try:
        model = _calculate(query, 0).model
    except LookupError:
        return ()
    schedule = []
    for day in _days_of_change(model):
        price = _calculate(query, day).model_price
        if price.input_mtok is not None:
            schedule += [PriceTier(day, above, _rates_in_tier(price, above)) for above in _tier_thresholds(price)]
    return tuple(schedule)


def is_library_loaded() -> bool:
    """Say whether this process has already spent the time to load the library."""
    return "genai_prices" in sys.modules


def _calculate(query: LibraryQuery, day: int) -> Any:
    """Price one token at noon, since a few models have off-peak hours that a schedule does not tell apart."""
    import genai_prices  # This is the import that takes 0.3 s.

    return genai_prices.calc_price(
        genai_prices.Usage(input_tokens=1),
        query.model,
        provider_id=query.provider or None,
        genai_request_timestamp=to_datetime(day * DAY + DAY // 2),
        price_context={"speed": "fast"} if query.is_fast else None,
    )


def _days_of_change(model: Any) -> list[int]:
    """List the days on which some price of the model began to hold, the latest first."""
    conditional_prices = model.prices if isinstance(model.prices, list) else []
    days = {0}
    for price in (*conditional_prices, *(model.price_variants or ())):
        if start_date := getattr(price.constraint, "start_date", None):
            days.add((start_date - _FIRST_DATE).days)
    return sorted(days, reverse=True)


def _tier_thresholds(price: Any) -> list[int]:
    """List the numbers of input tokens above which some rate changes, highest first."""
    thresholds = {BASE_TIER}
    for per_million in (
        price.input_mtok,
        price.output_mtok,
        price.cache_read_mtok,
        price.cache_write_mtok,
        price.cache_write_1h_mtok,
    ):
        thresholds.update(tier.start for tier in getattr(per_million, "tiers", ()))
    return sorted(thresholds, reverse=True)


def _rates_in_tier(price: Any, above: int) -> Rates:
    # Where the cache has no price of its own, its tokens cost as much as other input.
    cache_read = price.cache_read_mtok or price.input_mtok
    cache_write = price.cache_write_mtok or price.input_mtok
    return Rates(
        input=_in_tier(price.input_mtok, above),
        output=_in_tier(price.output_mtok, above),
        cache_read=_in_tier(cache_read, above),
        cache_write=_in_tier(cache_write, above),
        cache_write_1h=_in_tier(price.cache_write_1h_mtok or cache_write, above),
        web_search=_in_tier(price.web_searches_kcount, 0),
    )


def _in_tier(price: Any, above: int) -> float:
    """Return one of the library's prices, which is None, a number, or a base price with tiers."""
    if not hasattr(price, "tiers"):
        return float(price or 0)
    reached = [tier.price for tier in price.tiers if tier.start <= above]
    return float(reached[-1] if reached else price.base)
