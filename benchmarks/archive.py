"""This benchmark times the first `import` of a history that is shaped like real ones, and the views of its archive.

The baselines are a loop that only calls `json.loads` on each line, and ccusage, which reads all files each time.
"""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import peers
from benchmarks.agent_setups import json_lines_loop
from benchmarks.figure import Figure
from benchmarks.measuring import OURS, Command, backend, medians, peak_megabytes, seconds
from benchmarks.working_history import SessionWriter, make_working_history

RUNS = 5
_MEMORY_LIMIT = 200
_JSON_LOADS = json_lines_loop(".claude")
_REPORT: Command = [*OURS, "report"]


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch, backend() as sink:
        first_import: Command = [*OURS, "import", "--endpoint", sink.url]

        home = Path(scratch) / "small"
        latest = make_working_history(home / ".claude" / "projects", 150)
        yield from _first_import(home, first_import)
        yield from _later_report(home, latest, "150 MB", limit=1.5)
        shutil.rmtree(home)

        home = Path(scratch) / "large"
        latest = make_working_history(home / ".claude" / "projects", 1000)
        yield Figure("peak memory of the first import of 1 GB", peak_megabytes(first_import, home), "MB", _MEMORY_LIMIT)
        sink.bodies.clear()
        size = (home / "bridge" / "state" / "archive.db").stat().st_size
        yield Figure("  the size of its archive", size / 1e6, "MB")
        yield Figure("  peak memory of the first report", peak_megabytes(_REPORT, home), "MB", _MEMORY_LIMIT)
        yield Figure("  a report with another grouping, the first time", seconds([*_REPORT, "--by", "day"], home), "s")
        yield from _later_report(home, latest, "1 GB", limit=0.5)
        yield from _views(home, latest)


def _first_import(home: Path, command: Command) -> Iterator[Figure]:
    def from_nothing() -> float:
        shutil.rmtree(home / "bridge", ignore_errors=True)
        return seconds(command, home)

    loop, taken = medians(RUNS, lambda: seconds(_JSON_LOADS, home), from_nothing)
    note = f"{taken:.2f} s; the loop takes {loop:.2f} s"
    yield Figure("the first import of 150 MB, against json.loads", taken / loop, "x", 1.0, note)


def _later_report(home: Path, latest: SessionWriter, size: str, limit: float) -> Iterator[Figure]:
    ccusage = peers.ccusage()
    if ccusage is None:
        return
    seconds(_REPORT, home)
    theirs, unchanged, grown = medians(
        RUNS,
        lambda: seconds([ccusage, "claude", "daily", "--offline", "--json"], home),
        lambda: seconds(_REPORT, home),
        lambda: _after_a_round(_REPORT, home, latest),
    )
    note = f"{unchanged:.2f} s; ccusage 20.0.24 takes {theirs:.2f} s"
    yield Figure(f"a later report of {size}, against ccusage", unchanged / theirs, "x", limit, note)
    yield Figure("  after one more round", grown / theirs, "x", limit, f"{grown:.2f} s")


def _views(home: Path, latest: SessionWriter) -> Iterator[Figure]:
    for view in ("sessions", "show", "explain"):
        command = [*OURS, view]
        unchanged, grown = medians(
            RUNS, partial(seconds, command, home), partial(_after_a_round, command, home, latest)
        )
        yield Figure(f"{view} with 1 GB archived", unchanged, "s", 0.5)
        yield Figure("  after one more round", grown, "s", 0.5)
    peak = max(peak_megabytes([*OURS, view], home) for view in ("sessions", "show", "explain", "report"))
    yield Figure("peak memory of these three and a later report", peak, "MB", _MEMORY_LIMIT)


def _after_a_round(command: Command, home: Path, session: SessionWriter) -> float:
    session.add_round()
    # With the generated time on its file, the session would count as quiet, and the next command would read it whole.
    session.path.touch()
    return seconds(command, home)
