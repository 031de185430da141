"""Our cached rates give the same costs as the price library's own arithmetic."""

from datetime import UTC, datetime

import genai_prices
import pytest

from otel_bridge.model.prices import cost_of
from otel_bridge.model.times import parse_time
from otel_bridge.model.usage import Usage
from tests.support.running import convert
from tests.support.spans import one
from tests.support.transcripts import MODEL, Writer


@pytest.mark.parametrize("model", ["claude-sonnet-4-5-20250929", "claude-opus-4-1", "claude-opus-4-6", "gpt-4o"])
@pytest.mark.parametrize("tokens", [30_000, 200_000, 200_001])
@pytest.mark.parametrize("day", [datetime(2026, 2, 10, tzinfo=UTC), datetime(2026, 9, 1, tzinfo=UTC)])
def test_cost_in_each_tier_and_on_each_date(model, tokens, day):
    theirs = genai_prices.Usage(
        input_tokens=tokens, output_tokens=700, cache_read_tokens=20_000, cache_write_tokens=900
    )
    expected = genai_prices.calc_price(theirs, model, genai_request_timestamp=day).total_price
    assert cost_of(Usage(tokens, 700, 20_000, 900), model, parse_time(day)) == pytest.approx(float(expected))


def test_an_unknown_model_has_no_cost_and_its_round_says_so(tmp_path):
    session = Writer(tmp_path).round()
    session.path.write_text(session.path.read_text().replace(MODEL, "house-model", 1))
    spans = convert(session.path)
    whole = one(spans, "invoke_agent claude-code")
    assert "otel_bridge.cost_usd" not in one(spans, "chat house-model").attributes
    assert whole["otel_bridge.usage.unpriced_calls"] == 1
    assert whole["otel_bridge.usage.cost_usd"] == one(spans, f"chat {MODEL}")["otel_bridge.cost_usd"] == 0.00045
