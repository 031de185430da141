"""These tests cover Anthropic's token counts."""

from otel_bridge.assembly.anthropic_usage import merge_usage
from otel_bridge.model.usage import Usage


def test_a_stream_gives_the_latest_of_each_count_with_the_cache_in_the_input():
    start = {
        "input_tokens": 3,
        "output_tokens": 1,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 20,
        "cache_creation": {"ephemeral_1h_input_tokens": 15},
        "speed": "fast",
    }
    end = {"input_tokens": None, "output_tokens": 50, "output_tokens_details": {"thinking_tokens": 30}}
    usage = merge_usage(merge_usage(None, start), end)
    assert usage.to_usage(is_final=True) == Usage(123, 50, 100, 20, cache_write_1h=15, reasoning=30, is_fast=True)
    assert usage.to_usage(is_final=False).output_is_lower_bound


def test_a_stream_gives_the_advisor_and_the_region():
    advisor = {"type": "advisor_message", "model": "opus", "input_tokens": 7, "cache_read_input_tokens": 2}
    usage = merge_usage(None, {"input_tokens": 3, "inference_geo": "us"})
    usage = merge_usage(usage, {"output_tokens": 5, "iterations": [{"type": "message"}, advisor]})
    assert usage.advisor_usage() == [("opus", Usage(9, cache_read=2, is_regional=True))]


def test_an_event_without_counts_gives_no_usage_rather_than_zeros():
    assert merge_usage(None, {"service_tier": "standard"}) is None
