"""This module checks and converts the setting `prices`, which is the user's own table of prices."""

from otel_bridge.model.prices import ModelPrice, Rates

_FAST_MULTIPLIER = "fast_multiplier"
_KEYS = (*Rates._fields, _FAST_MULTIPLIER)
_HIGHEST = 1e6  # No price comes near it, and it keeps out infinity.


def price_table(value: object) -> dict[str, ModelPrice]:
    """Accept a table of prices for each model, and put the models' names in lower case."""
    if not isinstance(value, dict):
        raise ValueError('must be tables in config.toml, such as [prices."my-model"]')
    return {model.strip().lower(): _model_price(model, entry) for model, entry in value.items()}


def _model_price(model: str, entry: object) -> ModelPrice:
    if not isinstance(entry, dict):
        raise ValueError(f'has {model!r} outside the table of a model. Begin each with a line like [prices."my-model"]')
    prices = {key: _price(model, key, price) for key, price in entry.items()}
    for key in ("input", "output"):
        if key not in prices:
            raise ValueError(f"lacks the {key} price of {model!r}")

    # Where the cache has no price of its own, its tokens cost as much as other input.
    cache_write = prices.get("cache_write", prices["input"])
    rates = Rates(
        input=prices["input"],
        output=prices["output"],
        cache_read=prices.get("cache_read", prices["input"]),
        cache_write=cache_write,
        cache_write_1h=prices.get("cache_write_1h", cache_write),
        web_search=prices.get("web_search", 0),
    )
    return ModelPrice(rates, prices.get(_FAST_MULTIPLIER))


def _price(model: str, key: str, price: object) -> float:
    if isinstance(price, dict):
        # TOML reads [prices.gpt-4.1] as a table "1" within a table "gpt-4".
        raise ValueError(f'has a table within {model!r}. Put a name with a dot in quotes, as in [prices."gpt-4.1"]')
    if key not in _KEYS:
        raise ValueError(
            f"has an unknown key for {model!r}, {key!r}. Known: {', '.join(_KEYS)}. "
            "Other settings must stand above the first table"
        )
    if isinstance(price, bool) or not isinstance(price, int | float) or not 0 <= price < _HIGHEST:
        raise ValueError(f"needs a number of 0 or more, without quotes, for {key} of {model!r}")
    return price
