"""The worker, an import and two views write to the archive at once, and each is killed again and again."""

import random
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil

from otel_bridge.hook import spool
from tests.archive.looking import archived_spans
from tests.support.live import kill_worker
from tests.support.running import COMMAND, cli, wait_for
from tests.support.transcripts import Writer

KILLS = 3
OLD_SESSIONS = 60
# The times of a live span are measured, and so is all that follows from them.
COMPARED = ("gen_ai.usage.input_tokens", "otel_bridge.cost_usd", "otel_bridge.summary", "otel_bridge.turn")


def comparable(spans):
    def row(span):
        return span.trace_id, span.parent_id, span.name, span.outcome, [span.attributes.get(name) for name in COMPARED]

    # A loaded machine delays the rows enough for a wait to be inferred from them, which the hooks refute.
    work = [span for span in spans if span.kind != "wait"]
    assert len({span.span_id for span in work}) == len(work)
    return {span.span_id: row(span) for span in work}


def kill_while_it_uses_the_archive(command, archive, seed):
    """Run a command again and again, and kill it soon after it has opened the archive."""
    chance = random.Random(seed)

    kills = 0
    while kills < KILLS:
        with subprocess.Popen([*COMMAND, *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
            wait_for(lambda process=process: process.poll() is not None or has_open(process.pid, archive), 120)
            time.sleep(chance.uniform(0, 0.3))
            process.kill()
            errors = process.stderr.read().decode()
        assert "damaged" not in errors
        assert "Traceback" not in errors
        kills += process.returncode < 0


def has_open(pid, path):
    try:
        return any(file.path == str(path) for file in psutil.Process(pid).open_files())
    except psutil.Error:
        return False


def test_the_archive_ends_as_a_fresh_read_would(installed, projects, archive):
    for index in range(OLD_SESSIONS):
        Writer(projects / f"old-{index % 4}", start=time.time() - 86_400).round(calls=10).round()
    sessions = [installed.session() for _ in range(2)]
    is_over = threading.Event()

    def work_and_kill_the_worker():
        rounds = 0
        kills = 0
        while not is_over.is_set() or kills < KILLS:
            for session in sessions:
                session.round(f"Round {rounds}")
            rounds += 1
            wait_for(lambda: not spool.waiting(installed.state), 120)
            kills += kill_worker(installed.state, once=True)
        return rounds

    commands = [["import", "--again"], ["report"], ["show", "--all"]]
    with ThreadPoolExecutor(4) as pool:
        agent = pool.submit(work_and_kill_the_worker)
        try:
            list(pool.map(kill_while_it_uses_the_archive, commands, [archive] * 3, range(3)))
        finally:
            is_over.set()
    rounds = agent.result()

    assert cli("flush").status == 0
    kill_worker(installed.state)
    assert cli("report").err == ""
    with closing(sqlite3.connect(archive)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("SELECT count(*) FROM chunks WHERE job IS NULL").fetchone()[0] > 0
    survived = comparable(archived_spans(archive))

    archive.unlink()
    cli("report")
    assert survived == comparable(archived_spans(archive))
    assert len(survived) == OLD_SESSIONS * 26 + rounds * len(sessions) * 4
