"""List prices in USD, from the data that ships inside genai-prices. Nothing is fetched."""

from functools import lru_cache
from typing import Any, NamedTuple

from otel_bridge.model.times import HOUR, to_datetime
from otel_bridge.model.usage import Usage

_DAY = 24 * HOUR


class _Rates(NamedTuple):
    """Per token or search, for requests with more than `above` input tokens."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    web_search: float


def cost_of(usage: Usage, model: str, time_ns: int, *, provider: str = "", fast: bool = False) -> float | None:
    """What a call cost on its day, or None for a model without a known price."""
    for rates in _look_up(model, provider, time_ns // _DAY, fast):
        if usage.input > rates.above:
            return round(
                max(usage.input - usage.cache_read - usage.cache_write, 0) * rates.input
                + usage.output * rates.output
                + usage.cache_read * rates.cache_read
                + (usage.cache_write - usage.cache_write_1h) * rates.cache_write
                + usage.cache_write_1h * rates.cache_write_1h
                + usage.web_searches * rates.web_search,
                9,
            )
    return None


@lru_cache(maxsize=4096)
def _look_up(model: str, provider: str, day: int, fast: bool) -> tuple[_Rates, ...]:
    """The rates of each context tier, highest first. The library takes 250 µs a call, so it is asked once."""
    import genai_prices  # 0.3 s, so only when a price is wanted

    try:
        price = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=1),
            model,
            provider_id=provider or None,
            genai_request_timestamp=to_datetime(day * _DAY + _DAY // 2),
            price_context={"speed": "fast"} if fast else None,
        ).model_price
    except LookupError:
        return _look_up(model, "", day, fast) if provider else ()
    if price.input_mtok is None:
        return ()
    cache_write = price.cache_write_mtok or price.input_mtok
    per_million = (
        price.input_mtok,
        price.output_mtok,
        price.cache_read_mtok or price.input_mtok,
        cache_write,
        price.cache_write_1h_mtok or cache_write,
    )
    thresholds = {-1} | {tier.start for each in per_million for tier in getattr(each, "tiers", ())}
    return tuple(
        _Rates._make(
            (
                above,
                *(_in_tier(each, above) / 1e6 for each in per_million),
                _in_tier(price.web_searches_kcount, 0) / 1e3,
            )
        )
        for above in sorted(thresholds, reverse=True)
    )


def _in_tier(price: Any, above: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(price, "base", price) or 0)
