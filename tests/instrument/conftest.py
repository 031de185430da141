import pytest

from tests.support.application import Application


@pytest.fixture
def app(monkeypatch):
    return Application(monkeypatch)
