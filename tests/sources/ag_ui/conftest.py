import pytest

from tests.support.application import Application


@pytest.fixture
def traced(monkeypatch):
    """The application's TracerProvider. Call the fixture for the spans so far."""
    app = Application(monkeypatch)
    return lambda: app.spans
