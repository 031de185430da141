"""The pool gives what one process would give, in the same order, and leaves no process behind."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from typing import NamedTuple

import psutil
import pytest

from benchmarks.history import make_history
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.errors import BridgeError
from otel_bridge.reading import pool
from tests.support.places import RECORDINGS, ROOT
from tests.support.running import cli, wait_for

MEGABYTE = 1024 * 1024


class NumberedJob(NamedTuple):
    """This job has only a size."""

    number: int
    size: int

    @property
    def files(self):
        return [InputFile("log", self.size, 0, False, "log")]


def jobs_of(*megabytes):
    return [NumberedJob(number, int(size * MEGABYTE)) for number, size in enumerate(megabytes)]


def number_and_process(job):
    yield job.number, os.getpid()


def die(job):
    yield os.kill(os.getpid(), signal.SIGKILL)


def announce_and_hang(job):
    print("working", flush=True)
    yield time.sleep(60)


@pytest.fixture(autouse=True)
def three_processors(monkeypatch):
    monkeypatch.setattr(pool, "_usable_processors", lambda: 3)


def test_results_keep_their_order_and_only_a_very_large_job_runs_in_the_caller():
    jobs = jobs_of(0.1, 0.1, 9, 100, 0.5, 9, 9, *[0.3] * 40)
    results = list(pool.run_jobs(jobs, number_and_process))
    assert [number for number, _ in results] == list(range(len(jobs)))
    assert [number for number, pid in results if pid == os.getpid()] == [3]
    assert multiprocessing.active_children() == []


def test_chunks_cover_all_jobs_and_the_last_ones_are_small():
    chunks = list(pool._chunks([MEGABYTE // 4] * 1000, processes=2))
    assert [index for chunk in chunks for index in chunk] == list(range(1000))
    assert len(chunks[0]) == 24
    assert max(map(len, chunks[-4:])) == 2


def test_little_input_starts_no_process():
    assert {pid for _, pid in pool.run_jobs(jobs_of(1, 2, 3), number_and_process)} == {os.getpid()}


def test_a_process_that_dies_is_an_error_with_a_remedy():
    with pytest.raises(BridgeError, match="run the command again"):
        list(pool.run_jobs(jobs_of(9, 9), die))


def test_the_pool_ends_when_its_caller_is_killed():
    program = (
        "from tests.reading.test_pool import *\n"
        "pool._usable_processors = lambda: 2\n"
        "list(pool.run_jobs(jobs_of(9, 9), announce_and_hang))"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT, stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        children = psutil.Process(caller.pid).children()
        caller.kill()
    assert len(children) == 2

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(has_ended, children)))


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_commands_print_the_same_with_a_pool(tmp_path, monkeypatch, start_method):
    """Linux forks. Elsewhere each job and each result has to be pickled."""
    make_history(tmp_path, 1, 0.2)
    inputs = [tmp_path, RECORDINGS / "claude-code" / "subagent", RECORDINGS / "ag-ui", RECORDINGS / "round-log"]
    commands = [["import", "--output", "-", "--content", "full"], ["report", "--json"], ["check", "--close"]]
    alone = [cli(*command, *inputs) for command in commands]

    context = multiprocessing.get_context(start_method)
    started = []
    monkeypatch.setattr(multiprocessing, "get_context", lambda method: started.append(method) or context)
    monkeypatch.setattr(pool, "_processes_for", lambda sizes: 2)
    assert [cli(*command, *inputs) for command in commands] == alone
    assert len(started) == len(commands)
