"""Provides the fixtures that the AG-UI tests share."""

import pytest

from tests.support.application import Application


@pytest.fixture
def traced(monkeypatch):
    """Give the application a TracerProvider, and return a function that lists the spans so far."""
    app = Application(monkeypatch)
    return lambda: app.spans
