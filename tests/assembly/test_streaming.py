"""Checks the stream meter against figures that are worked out exactly."""

from math import ceil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_bridge.assembly.streaming import StreamMeter
from otel_bridge.model.times import MILLISECOND, SECOND


def meter_of(gaps_ms, start_ns=SECOND):
    """Measure one message whose chunks have these gaps between them."""
    meter = StreamMeter()
    time_ns = start_ns
    meter.add(1, time_ns)
    for gap_ms in gaps_ms:
        time_ns += gap_ms * MILLISECOND
        meter.add(1, time_ns)
    return meter


def figures_of(meter):
    attributes = {}
    meter.describe(attributes)
    return {name.removeprefix("otel_bridge.stream."): value for name, value in attributes.items()}


@given(st.lists(st.integers(0, 100_000), min_size=1))
def test_percentiles_are_within_one_percent_of_the_exact_ones(gaps_ms):
    figures = figures_of(meter_of(gaps_ms))
    for percent in (50, 95, 99):
        exact = sorted(gaps_ms)[ceil(len(gaps_ms) * percent / 100) - 1]
        assert figures[f"gap_p{percent}_ms"] == pytest.approx(exact, rel=0.01)


def test_the_time_between_merged_messages_is_no_gap():
    whole = StreamMeter()
    whole.merge(meter_of([30], start_ns=60 * SECOND))
    whole.merge(StreamMeter())
    whole.merge(meter_of([10]))
    figures = figures_of(whole)
    assert figures["duration_ms"] == 40
    assert figures["stalls"] == 0
    assert whole.first_ns == SECOND


def test_stalls_past_the_limit_of_events_are_still_counted():
    whole = meter_of([600] * 80)
    whole.merge(meter_of([600] * 80))
    assert figures_of(whole)["stalls"] == 160
    assert len(whole.stall_events()) == 100
