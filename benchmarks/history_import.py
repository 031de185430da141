"""This benchmark times `import` and `show` on large Claude Code histories.

The baseline is a loop that only calls `json.loads` on each line.
"""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks import peers
from benchmarks.agent_setups import json_lines_loop
from benchmarks.figure import Figure
from benchmarks.history import make_history
from benchmarks.measuring import OURS, AcceptingBackend, Command, backend, medians, peak_megabytes, seconds

RUNS = 5
_JSON_LOADS = json_lines_loop(".claude")


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch, backend() as sink:
        bench = _HistoryBench(Path(scratch), sink)
        yield from bench.many_sessions()
        yield from bench.one_session()
        yield from bench.show()


class _HistoryBench:
    """These measurements share a scratch folder and a backend."""

    def __init__(self, scratch: Path, sink: AcceptingBackend) -> None:
        self._scratch = scratch
        self._sink = sink
        self._import: Command = [*OURS, "import", "--endpoint", sink.url]

    def many_sessions(self) -> Iterator[Figure]:
        large = self._home(300)
        small = self._home(30)
        loop, first, again, tenth = medians(
            RUNS,
            lambda: seconds(_JSON_LOADS, large),
            lambda: self._first_import(large),
            lambda: seconds(self._import, large),
            lambda: self._first_import(small),
        )
        peak = peak_megabytes(self._import, self._without_state(large))
        note = f"{first:.2f} s for {self._sink.count_spans():,} spans; the loop takes {loop:.2f} s"
        yield Figure("import of 300 MB in 120 sessions, against json.loads", first / loop, "x", 1.0, note)
        yield Figure("  its peak memory, all processes together", peak, "MB", 200)
        yield Figure("  against 30 MB", first / tenth, "x", 11)
        yield Figure("  the same import again, against the first", again / first, "x", 0.1, f"{again:.2f} s")
        yield from self._peers(large, loop)

    def one_session(self) -> Iterator[Figure]:
        large = self._home(300, 300)
        small = self._home(30, 30)
        loop, first, tenth = medians(
            RUNS,
            lambda: seconds(_JSON_LOADS, large),
            lambda: self._first_import(large),
            lambda: self._first_import(small),
        )
        note = f"{first:.2f} s; one session is read by one process"
        yield Figure("import of 300 MB in one session, against json.loads", first / loop, "x", note=note)
        yield Figure("  its peak memory", peak_megabytes(self._import, self._without_state(large)), "MB", 200)
        yield Figure("  against 30 MB", first / tenth, "x", 11)

    def show(self) -> Iterator[Figure]:
        for sessions, megabytes in (("400 sessions", 2.5), ("one session", 1000)):
            home = self._home(1000, megabytes)
            taken = median(seconds([*OURS, "show", "--last", "1"], home) for _ in range(RUNS))
            yield Figure(f"show of the last round, 1 GB in {sessions}", taken, "s", 1.0)
            shutil.rmtree(home)
        yield Figure("--help", median(seconds([*OURS, "--help"], self._scratch) for _ in range(RUNS)), "s", 0.3)

    def _peers(self, large: Path, loop: float) -> Iterator[Figure]:
        """Measure other tools that read such a history, where they can be installed."""
        if ccusage := peers.ccusage():
            command: Command = [ccusage, "claude", "daily", "--offline", "--json"]
            taken = median(seconds(command, large) for _ in range(RUNS))
            note = f"{peak_megabytes(command, large):.0f} MB; native code that exports nothing"
            yield Figure("  ccusage 20.0.24, against json.loads", taken / loop, "x", note=note)
        if importer := peers.from_pypi("agent-session-otel[otlp]==0.2.0", "agent-session-otel"):
            # A larger history would take it minutes and gigabytes.
            home = self._home(10)
            url = f"{self._sink.url}/v1/traces"
            command = [importer, "export", "--vendor", "claude-code", "--format", "otlp", "--endpoint", url]
            ratio = seconds(command, home) / seconds(_JSON_LOADS, home)
            peak = peak_megabytes(command, home)
            yield Figure("  agent-session-otel 0.2.0 on 10 MB, against json.loads", ratio, "x", note=f"{peak:.0f} MB")

    def _home(self, megabytes: float, session_megabytes: float = 2.5) -> Path:
        """Make a home folder with a history of this size."""
        home = self._scratch / f"{megabytes}-{session_megabytes}"
        make_history(home / ".claude" / "projects", megabytes, session_megabytes)
        return home

    def _first_import(self, home: Path) -> float:
        return seconds(self._import, self._without_state(home))

    def _without_state(self, home: Path) -> Path:
        """Remove the record of what was sent, so that the next import in this home is a first one."""
        shutil.rmtree(home / "bridge", ignore_errors=True)
        self._sink.bodies.clear()
        return home
