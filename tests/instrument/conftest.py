import pytest

from tests.instrument.tracing import Application


@pytest.fixture
def app(monkeypatch):
    return Application(monkeypatch)
