"""This package prices model calls in USD. Nothing is fetched.

Theory of operation
-------------------

A `PriceList` (price_list.py) asks three tables in turn, and the `Cost` that it returns names the one that answered:

    1. the user's own, from config.toml;
    2. the list prices that ship inside genai-prices (library.py);
    3. ours (built_in.py), for what that library lacks.

Clouds and gateways each spell a model's name in their own way. model_names.py takes such a name apart, so that one
entry of a table serves all its spellings, and so that a regional endpoint gets its premium.

Each table answers with a `Schedule` (rates.py), which is plain data: the rates for every date and size of context.
The library takes 0.3 s to load, so a `PriceList` can be given another function in its place, such as one that keeps
the library's answers on disk. Nothing in this package opens a file.
"""

from otel_bridge.model.prices.library import LibraryQuery, ask_library
from otel_bridge.model.prices.model_names import billed_name, parse_model_name
from otel_bridge.model.prices.price_list import PriceList
from otel_bridge.model.prices.rates import ModelPrice, Rates, Schedule

__all__ = [
    "LibraryQuery",
    "ModelPrice",
    "PriceList",
    "Rates",
    "Schedule",
    "ask_library",
    "billed_name",
    "parse_model_name",
]
