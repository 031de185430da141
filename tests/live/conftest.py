import pytest

from tests.support.live import Installed, Stepped


@pytest.fixture(autouse=True)
def project(home, monkeypatch):
    """The current folder, where `install` and `status` look for a project's settings."""
    (home / "project").mkdir()
    monkeypatch.chdir(home / "project")
    return home / "project"


@pytest.fixture
def installed(home, sink):
    return Installed(home, "--endpoint", sink.url)


@pytest.fixture
def worker(installed, monkeypatch):
    stepped = Stepped(installed, monkeypatch)
    with installed.no_worker():
        yield stepped
        stepped.stop()
