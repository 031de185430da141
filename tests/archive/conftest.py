"""These fixtures name the places that the archive's tests look at."""

import pytest


@pytest.fixture
def projects(home):
    return home / ".claude" / "projects"


@pytest.fixture
def archive(home):
    return home / "bridge" / "state" / "archive.db"
