"""These fixtures give each test its own content policy, and an application with a TracerProvider."""

import pytest

from otel_bridge.instrument import configuration
from otel_bridge.sources.entity_events.api import subscriber as entity_subscriber
from tests.support.application import Application


@pytest.fixture(autouse=True)
def fresh_policy(monkeypatch):
    monkeypatch.setattr(configuration, "_policy", None)


@pytest.fixture
def app(monkeypatch):
    # The recordings are old, so a tick between two of their events would give the call up.
    monkeypatch.setattr(entity_subscriber, "_TICK_SECONDS", 3600)
    return Application(monkeypatch)
