"""How soon the worker delivers a finished call, what it holds in memory, and what it does between events."""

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
WATCHED = 10.0


def run() -> Iterator[Figure]:
    with rig() as ours:
        session = ours.session()
        session.prompt()
        yield Figure("finished call at the backend, just after the worker's start", _delay(ours, session, 0), "s", 2)
        delays = [_delay(ours, session, pause) for pause in (*[0.13] * 10, QUIET + 0.1, QUIET + 0.25, QUIET + 0.4)]
        note = f"slowest of {len(delays)}; median {median(delays):.2f} s"
        yield Figure("finished call at the backend", max(delays), "s", 2, note)

        for other in [ours.session() for _ in range(SESSIONS - 1)]:
            other.round(calls=5).prompt()
            other.start_call()
        time.sleep(QUIET)
        worker = psutil.Process(WorkerStatus.read(ours.state).pid)
        before = sum(worker.cpu_times()[:2])
        time.sleep(WATCHED)
        share = (sum(worker.cpu_times()[:2]) - before) / WATCHED * 100
        yield Figure(f"worker's CPU between events, with {SESSIONS} rounds open", share, "% of a core", 1)
        yield Figure(f"worker's memory with {SESSIONS} sessions", worker.memory_info().rss / 1e6, "MB", 100, "resident")

        rounds = make_history(ours.home / "long", 100, session_megabytes=100)
        (path,) = (ours.home / "long").glob("*/*.jsonl")
        ours.fire(ours.hook, {"session_id": path.stem, "transcript_path": str(path), "hook_event_name": "SessionStart"})
        sizes = []

        def has_read_it() -> bool:
            sizes.append(worker.memory_info().rss / 1e6)
            return sum(span.kind == "round" and span["session.id"] == path.stem for span in ours.sink.spans) >= rounds

        wait_for(has_read_it, timeout=120)
        yield Figure("worker's memory while it also reads a resumed 100 MB session", max(sizes), "MB", 100, "peak")


def _delay(ours: Rig, session: Writer, pause: float) -> float:
    """From the start of the PostToolUse hook to the arrival of the span."""
    call = session.start_call()
    time.sleep(pause)
    began = time.monotonic()
    session.end_call(call)

    def arrivals() -> list[float]:
        sent = ((request.time, span) for request in ours.sink.requests for span in request.spans)
        return [at for at, span in sent if span.get("gen_ai.tool.call.id") == call["tool_use_id"]]

    return wait_for(arrivals)[0] - began
