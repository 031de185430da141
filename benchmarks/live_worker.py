"""This benchmark measures how soon the worker delivers a finished call, its memory, and its CPU time between events."""

import time
from collections.abc import Iterator
from statistics import median

import psutil

from benchmarks.figure import Figure
from benchmarks.history import make_history
from benchmarks.live_rig import Rig, rig
from otel_bridge.worker.status import WorkerStatus
from tests.support.running import wait_for
from tests.support.transcripts import Writer

SESSIONS = 10
QUIET = 4.0  # seconds, after which the worker looks less often
WATCHED = 10.0  # seconds over which the CPU time is measured


def run() -> Iterator[Figure]:
    with rig() as ours:
        yield from _delays(ours)
        worker = psutil.Process(WorkerStatus.read(ours.state).pid)
        yield from _between_events(ours, worker)
        yield _while_reading_a_long_session(ours, worker)


def _delays(ours: Rig) -> Iterator[Figure]:
    session = ours.session()
    session.prompt()
    yield Figure("finished call at the backend, just after the worker's start", _delay(ours, session, 0), "s", 2)
    # The long pauses differ, so that they end at different points of the worker's polling interval.
    pauses = [0.13] * 10 + [QUIET + 0.1, QUIET + 0.25, QUIET + 0.4]
    delays = [_delay(ours, session, pause) for pause in pauses]
    note = f"slowest of {len(delays)}; median {median(delays):.2f} s"
    yield Figure("finished call at the backend", max(delays), "s", 2, note)


def _between_events(ours: Rig, worker: psutil.Process) -> Iterator[Figure]:
    # The session of `_delays` is still open.
    for _ in range(SESSIONS - 1):
        session = ours.session().round(calls=5)
        session.prompt()
        session.start_call()
    time.sleep(QUIET)
    before = _cpu_seconds(worker)
    time.sleep(WATCHED)
    share = (_cpu_seconds(worker) - before) / WATCHED * 100
    yield Figure(f"worker's CPU between events, with {SESSIONS} rounds open", share, "% of a core", 1)
    yield Figure(f"worker's memory with {SESSIONS} sessions", worker.memory_info().rss / 1e6, "MB", 100, "resident")


def _while_reading_a_long_session(ours: Rig, worker: psutil.Process) -> Figure:
    rounds = make_history(ours.home / "long", 100, session_megabytes=100)
    (path,) = (ours.home / "long").glob("*/*.jsonl")
    ours.fire(ours.hook, {"session_id": path.stem, "transcript_path": str(path), "hook_event_name": "SessionStart"})
    sizes = []

    def has_read_it() -> bool:
        sizes.append(worker.memory_info().rss / 1e6)
        return sum(span.kind == "round" and span["session.id"] == path.stem for span in ours.sink.spans) >= rounds

    wait_for(has_read_it, timeout=120)
    return Figure("worker's memory while it also reads a resumed 100 MB session", max(sizes), "MB", 100, "peak")


def _cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


def _delay(ours: Rig, session: Writer, pause: float) -> float:
    """Return the seconds from the start of the PostToolUse hook to the arrival of the call's span."""
    call = session.start_call()
    time.sleep(pause)
    began = time.monotonic()
    session.end_call(call)

    def arrival() -> float | None:
        for request in ours.sink.requests:
            if any(span.get("gen_ai.tool.call.id") == call["tool_use_id"] for span in request.spans):
                return request.time
        return None

    return wait_for(arrival) - began
