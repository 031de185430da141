"""The price list finds the rates of a model in the first table that has them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import msgspec

from otel_bridge.model.prices import built_in
from otel_bridge.model.prices.library import DAY, LibraryQuery, ask_library
from otel_bridge.model.prices.model_names import OPENROUTER, ModelName, parse_model_name
from otel_bridge.model.prices.rates import ModelPrice, Schedule
from otel_bridge.model.usage import COST_DIGITS, Cost, CostSource, Usage

_MOST_REMEMBERED = 1000  # A history names a few dozen models, but a stream can name any number.


class _Tariff(msgspec.Struct, frozen=True):
    """A tariff is all that is needed to price the calls of one model, in one mode and through one provider."""

    schedule: Schedule
    source: CostSource
    multiplier: float = 1


_NO_TARIFF = _Tariff((), CostSource.LIBRARY)


@dataclass(frozen=True, slots=True)
class PriceList:
    """A price list has the user's prices, by names in lower case, and the function that asks the library."""

    user_prices: Mapping[str, ModelPrice] = field(default_factory=dict, hash=False)
    library: Callable[[LibraryQuery], Schedule] = ask_library
    _tariffs: dict[tuple[str, str, bool], _Tariff] = field(default_factory=dict, init=False, compare=False, repr=False)

    def cost_of(self, usage: Usage, model: str, time_ns: int, provider: str = "") -> Cost | None:
        """Return what a call cost on its day, or None if no table has the price."""
        key = (model, provider, usage.is_fast)
        tariff = self._tariffs.get(key)
        if tariff is None:
            if len(self._tariffs) >= _MOST_REMEMBERED:
                self._tariffs.clear()
            tariff = self._find_tariff(model, provider, usage.is_fast)
            self._tariffs[key] = tariff

        multiplier = tariff.multiplier
        if usage.is_regional:
            multiplier *= built_in.REGIONAL_MULTIPLIER
        day = time_ns // DAY if time_ns > 0 else 0
        context = 0 if usage.is_sum else usage.input
        for first_day, above, rates in tariff.schedule:
            if day >= first_day and context > above:
                return Cost(round(rates.cost_of(usage, multiplier), COST_DIGITS), tariff.source)
        return None

    def _find_tariff(self, model: str, provider: str, is_fast: bool) -> _Tariff:
        # A price that the user gave for this very name includes any premium that the name implies.
        if tariff := _from_table(self.user_prices.get(model.lower()), CostSource.USER, is_fast):
            return tariff
        name = parse_model_name(model)
        tariff = (
            _from_table(self.user_prices.get(name.plain), CostSource.USER, is_fast)
            or self._from_library(name, provider, is_fast)
            or _from_table(built_in.MODELS.get(name.plain), CostSource.BUILT_IN, is_fast)
            or _NO_TARIFF
        )
        if name.is_regional:
            return msgspec.structs.replace(tariff, multiplier=tariff.multiplier * built_in.REGIONAL_MULTIPLIER)
        return tariff

    def _from_library(self, name: ModelName, provider: str, is_fast: bool) -> _Tariff | None:
        for query in _queries(name, provider):
            standard = self.library(query)
            if not standard:
                continue
            if not is_fast:
                return _Tariff(standard, CostSource.LIBRARY)
            # The library answers with the standard rates where it has none for fast mode.
            fast = self.library(query._replace(is_fast=True))
            if fast != standard:
                return _Tariff(fast, CostSource.LIBRARY)
            if multiplier := built_in.FAST_MULTIPLIERS.get(name.plain):
                return _Tariff(standard, CostSource.BUILT_IN, multiplier)
        return None


def _from_table(price: ModelPrice | None, source: CostSource, is_fast: bool) -> _Tariff | None:
    if price is None:
        return None
    multiplier = price.fast_multiplier if is_fast else 1
    if multiplier is None:
        return None
    return _Tariff(price.schedule, source, multiplier)


def _queries(name: ModelName, provider: str) -> Iterator[LibraryQuery]:
    """Yield the ways in which the library may know a model, the most exact first."""
    if name.is_claude:
        # Clouds and gateways charge Anthropic's rates, and the library's entries for them lack some of those rates.
        yield LibraryQuery(name.plain)
        return
    if known_provider := name.provider or provider:
        yield LibraryQuery(name.at_provider, known_provider)
    # A gateway may name itself as the provider of a model that the library knows under its maker.
    maker, slash, model = name.at_provider.rpartition("/")
    if slash:
        if ":" not in model:  # A variant such as `:free` is OpenRouter's own.
            yield LibraryQuery(model, maker)
        yield LibraryQuery(name.at_provider, OPENROUTER)
    yield LibraryQuery(model)
