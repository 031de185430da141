"""This benchmark times `current_round` on a long transcript, against a short one that ends in the same round."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure
from benchmarks.history import make_history
from benchmarks.measuring import medians
from otel_bridge.claude_code import current_round
from tests.support.transcripts import Writer

RUNS = 25
CALLS = 10


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        in_long = _session(Path(folder, "long"), megabytes=100)
        in_short = _session(Path(folder, "short"), megabytes=1)
        long, short = medians(RUNS, lambda: _seconds(in_long), lambda: _seconds(in_short))
    note = f"{long * 1e3:.1f} ms against {short * 1e3:.1f}"
    yield Figure("current_round on a 100 MB session, against a 1 MB one", long / short, "x", 1.5, note)


def _session(folder: Path, megabytes: int) -> dict[str, object]:
    """Write a session of this size, and return the Stop payload of its last round."""
    make_history(folder, megabytes, session_megabytes=megabytes)
    (path,) = folder.glob("*/*.jsonl")
    return Writer(path.parent, path.stem, start=None).round(calls=CALLS).payload("Stop")


def _seconds(payload: dict[str, object]) -> float:
    began = time.perf_counter()
    if len(current_round(payload).tool_calls) != CALLS:
        raise RuntimeError("that is not the last round")
    return time.perf_counter() - began
