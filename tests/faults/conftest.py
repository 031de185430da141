"""The tests of this folder move the rate limit's clock by hand."""

from types import SimpleNamespace

import pytest

from otel_bridge.faults import rate_limit


@pytest.fixture
def clock(monkeypatch):
    """Set `clock.seconds` to let time pass."""
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(rate_limit, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    return clock
