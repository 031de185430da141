"""These fixtures give a test OpenCode's database in its usual place, open as while OpenCode runs."""

from contextlib import closing

import pytest

from tests.sources.opencode.making import Writer, default_database


@pytest.fixture
def database(home):
    with closing(default_database(home)) as opened:
        yield opened


@pytest.fixture
def session(database):
    return Writer(database)
