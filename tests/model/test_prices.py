"""The price list gives the costs that the library's own arithmetic gives, under every name of a model."""

from datetime import UTC, datetime

import genai_prices
import pytest

from otel_bridge.model.prices import ModelPrice, PriceList, Rates, billed_name, parse_model_name
from otel_bridge.model.times import parse_time
from otel_bridge.model.usage import Cost, Usage

DAY = datetime(2026, 12, 1, tzinfo=UTC)
MILLION = Usage(1_000_000, is_sum=True)
OWN = ModelPrice(Rates(input=1, output=2, cache_read=0.1, cache_write=1, cache_write_1h=1))


def cost(model, usage=MILLION, provider="", **user_prices):
    return PriceList(user_prices).cost_of(usage, model, parse_time(DAY), provider)


@pytest.mark.parametrize("model", ["claude-sonnet-4-5-20250929", "claude-opus-4-1", "claude-opus-4-6", "gpt-4o", "o3"])
@pytest.mark.parametrize("tokens", [30_000, 200_000, 200_001])
def test_cost_in_each_tier_and_on_each_date(model, tokens):
    theirs = genai_prices.Usage(
        input_tokens=tokens, output_tokens=700, cache_read_tokens=20_000, cache_write_tokens=900
    )
    for date in [(2025, 5, 1), (2026, 3, 12, 23, 59), (2026, 3, 13), (2026, 9, 1)]:
        day = datetime(*date, tzinfo=UTC)
        expected = genai_prices.calc_price(theirs, model, genai_request_timestamp=day).total_price
        found = PriceList().cost_of(Usage(tokens, 700, 20_000, 900), model, parse_time(day))
        assert found == Cost(pytest.approx(float(expected)), "genai-prices")


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws"),
        ("eu.anthropic.claude-sonnet-4-6", "aws"),
        ("anthropic.claude-haiku-4-5-20251001-v1:0", "aws"),
        ("global.anthropic.claude-opus-4-6-v1", "aws"),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", "aws"),
        ("apac.anthropic.claude-3-5-sonnet-20241022-v2:0", "aws"),
        ("us.anthropic.claude-opus-5-5", "aws"),
        ("anthropic/claude-sonnet-4.5", "openrouter"),
        ("anthropic/claude-opus-4.5:batch", "openrouter"),
        ("z-ai/glm-4.6", "openrouter"),
        ("openai/gpt-5", "litellm"),
        ("gemini/gemini-2.5-pro", "litellm"),
    ],
)
def test_a_name_alone_gives_the_price_that_the_library_has_at_its_provider(model, provider):
    theirs = genai_prices.Usage(input_tokens=50_000, output_tokens=700)
    expected = genai_prices.calc_price(theirs, model, provider_id=provider, genai_request_timestamp=DAY).total_price
    assert cost(model, Usage(50_000, 700), "anthropic").usd == pytest.approx(float(expected))


@pytest.mark.parametrize(
    ("model", "provider", "usd"),
    [
        ("claude-opus-4@20250514", "gcp.vertex_ai", 15),
        ("claude-3-5-sonnet-v2@20241022", "gcp.vertex_ai", 3),
        ("vertex_ai/claude-sonnet-4-6", "gcp.vertex_ai", 3),
        ("bedrock/converse/us.anthropic.claude-sonnet-4-6", "aws.bedrock", 3.3),
        ("arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-sonnet-4-6", "aws.bedrock", 3.3),
        ("us.anthropic.claude-opus-4-6-v1[1m]", "aws.bedrock", 5.5),
        ("us.anthropic.claude-opus-5-6", "aws.bedrock", 4.4),
        ("openrouter/anthropic/claude-3.7-sonnet", "openrouter", 3),
        ("litellm_proxy/anthropic/Claude-Sonnet-4-0", "", 3),
        ("azure/gpt-4o", "azure.ai.openai", 2.5),
    ],
)
def test_other_names_of_clouds_and_gateways(model, provider, usd):
    assert parse_model_name(model).provider == provider
    assert cost(model).usd == pytest.approx(usd)


@pytest.mark.parametrize("model", ["house-model", "claude-opus-9-9", "us.anthropic.claude-opus-9", "a/b/c", "/"])
def test_an_unknown_model_does_not_get_the_price_of_a_similar_one(model):
    assert cost(model) is None


def test_only_the_request_shows_the_region_but_another_model_may_answer():
    regional = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
    assert billed_name(regional, "claude-sonnet-4-5-20250929") == regional
    assert billed_name(regional, "claude-haiku-4-5") == "claude-haiku-4-5"


def test_the_users_table_goes_before_the_library_and_that_before_ours():
    assert cost("claude-opus-5-6", **{"claude-opus-5-6": OWN}) == Cost(1, "config")
    assert cost("gpt-4o-2024-08-06", **{"gpt-4o": OWN}) == Cost(1, "config")
    knows_all = PriceList(library=lambda query: OWN.schedule)
    assert knows_all.cost_of(MILLION, "claude-opus-5-6", 0) == Cost(1, "genai-prices")
    knows_none = PriceList(library=lambda query: ())
    assert knows_none.cost_of(MILLION, "claude-opus-5-6", 0) == Cost(4, "built-in")


def test_the_users_price_for_a_regional_name_includes_the_premium():
    regional = "us.anthropic.claude-sonnet-4-6"
    assert cost(regional, **{regional: OWN}).usd == 1
    assert cost(regional, **{"claude-sonnet-4-6": OWN}).usd == 1.1


def test_fast_mode_never_passes_for_the_standard_price():
    fast = Usage(1_000_000, is_fast=True)
    assert cost("claude-opus-5-5", fast) == Cost(8, "genai-prices")
    assert cost("claude-opus-4-6", fast).usd == 30
    assert cost("claude-opus-5-6", fast).usd == 8
    assert cost("claude-sonnet-4-6", fast) is None
    assert cost("own", fast, own=OWN) is None
    assert cost("own", fast, own=OWN._replace(fast_multiplier=3)).usd == 3


def test_the_regional_premium_is_on_tokens_and_not_on_searches():
    assert cost("claude-opus-5-6", Usage(1000, web_searches=1, is_regional=True)).usd == 0.0144
