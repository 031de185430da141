"""A first import loads the price library in one process, and depends on that process for nothing but speed."""

import subprocess
import sys

import psutil
import pytest

from benchmarks.history import make_history
from otel_bridge.model.prices import LibraryQuery, ask_library
from tests.support.running import cli, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

QUERY = LibraryQuery("claude-opus-4-6")
PROGRAM = """
import multiprocessing, sys
from otel_bridge.model.prices import LibraryQuery
from otel_bridge.pipeline import price_process as prices

with prices.price_process():
    (process,) = multiprocessing.active_children()
    {before}
    print(prices.ask_shared_library({query!r}))
print("genai_prices" in sys.modules, process.is_alive())
"""


def program(before):
    return [sys.executable, "-c", PROGRAM.format(before=before, query=QUERY)]


def test_a_pool_loads_the_library_once_and_gives_the_same_costs(tmp_path):
    make_history(tmp_path, 14)
    command = [sys.executable, "-X", "importtime", "-m", "otel_bridge", "import", tmp_path, "--output", "-"]
    first = subprocess.run(command, capture_output=True, text=True, check=True)
    later = subprocess.run(command, capture_output=True, text=True, check=True)
    assert first.stderr.count(" genai_prices.types\n") == 1
    assert "genai_prices" not in later.stderr
    assert '"genai-prices"' in first.stdout
    assert first.stdout == later.stdout == cli("import", tmp_path, "--output", "-").out


@pytest.mark.parametrize(
    ("before", "loads_it_itself"),
    [
        ("pass", False),
        ("process.kill()", True),
        ("prices._channel.connection.send(LibraryQuery('gpt-4o'))", False),
    ],
    ids=["as usual", "killed", "an answer left behind"],
)
def test_the_answer_is_always_that_of_the_library(before, loads_it_itself):
    result = subprocess.run(program(before), capture_output=True, text=True, check=True)
    assert result.stdout.splitlines() == [str(ask_library(QUERY)), f"{loads_it_itself} False"]
    assert result.stderr == ""


def test_the_process_ends_when_the_command_is_killed():
    waiting = program("print(process.pid, flush=True); input()")
    with subprocess.Popen(waiting, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as command:
        helper = psutil.Process(int(command.stdout.readline()))
        command.kill()

    def has_ended():
        try:
            return helper.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended)
    assert has_ended()
