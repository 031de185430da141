"""These are the prices that genai-prices 0.4.0 lacks. An entry is ignored as soon as the library has its own.

Each is what Claude Code 2.1.358 charged on 2026-12-25 for a scripted response. A test repeats that measurement.
"""

from otel_bridge.model.prices.rates import ModelPrice, Rates

MODELS = {
    "claude-opus-5-6": ModelPrice(
        Rates(input=4, output=20, cache_read=0.2, cache_write=5, cache_write_1h=8, web_search=10), fast_multiplier=2
    ),
}

# The library knows these models, but not their fast mode.
FAST_MULTIPLIERS = {"claude-opus-4-6": 6, "claude-opus-4-7": 6}

# Inference that is pinned to a region costs a tenth more than inference that may run anywhere.
REGIONAL_MULTIPLIER = 1.1
