"""The tests of this folder trace into the real SDK, which keeps the spans in memory."""

import pytest

from tests.support.application import Application


@pytest.fixture
def app(monkeypatch):
    return Application(monkeypatch)
