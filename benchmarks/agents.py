"""This benchmark measures the import and the hook of each agent that has a module in `agent_setups`.

Run it as a module, with the names of agents, to measure only those.
"""

import json
import os
import pkgutil
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from importlib import import_module
from pathlib import Path
from statistics import median

from benchmarks import agent_setups
from benchmarks.agent_setups import AgentSetup
from benchmarks.figure import Figure
from benchmarks.live_hook import BARE
from benchmarks.measuring import OURS, backend, medians, peak_megabytes, seconds
from tests.support.live import kill_worker
from tests.support.running import wait_for

MEGABYTES = 300
RUNS = 5


def run(agents: Collection[str] = ()) -> Iterator[Figure]:
    for found in pkgutil.iter_modules(agent_setups.__path__):
        setup = import_module(f"{agent_setups.__name__}.{found.name}").SETUP
        if not agents or setup.agent in agents:
            yield from _import(setup, setup.make_history, f"{setup.agent}: import of {MEGABYTES} MB", limit=1.5)
            if setup.make_dense_history is not None:
                yield from _import(setup, setup.make_dense_history, "  that of its short recorded rounds", limit=None)
            yield _hook(setup)


def _import(
    setup: AgentSetup, make_history: Callable[[Path, float], object], what: str, limit: float | None
) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, backend() as sink:
        home = Path(folder)
        make_history(home, MEGABYTES)
        command = [*OURS, "import", "--agent", setup.agent, "--endpoint", sink.url]

        def without_state() -> Path:
            shutil.rmtree(home / "bridge", ignore_errors=True)
            sink.bodies.clear()
            return home

        loop, ours = medians(RUNS, lambda: seconds(setup.json_loads, home), lambda: seconds(command, without_state()))
        peak = peak_megabytes(command, without_state())
        spans = sink.count_spans()
    if not spans:
        raise RuntimeError(f"the import of {setup.agent} sent nothing, so its time means nothing")
    note = f"{ours:.2f} s for {spans:,} spans; the loop takes {loop:.2f} s"
    yield Figure(f"{what}, against json.loads", ours / loop, "x", limit, note)
    yield Figure("  its peak memory, all processes together", peak, "MB", 200)


def _hook(setup: AgentSetup) -> Figure:
    with tempfile.TemporaryDirectory() as folder, backend() as sink:
        home = Path(folder)
        seconds([*OURS, "install", "--agent", setup.agent, "--endpoint", sink.url], home)
        line = setup.hook_line(home)
        pairs = []
        try:
            # Each run is compared with the bare start just before it, since the machine's load drifts.
            for payload in setup.payloads(home):
                data = json.dumps(payload).encode()
                pairs.append((_fire(setup.shell, BARE, data, home), _fire(setup.shell, line, data, home)))
            wait_for(lambda: sink.bodies, what="a span from the hook's events")
        finally:
            kill_worker(home / "bridge" / "state")
    ratio = median(took / bare for bare, took in pairs)
    note = f"{median(took for _, took in pairs) * 1e3:.1f} ms; the median of {len(pairs)} events"
    return Figure("  its hook, against a bare Python start", ratio, "x", 1.3, note)


def _fire(shell: str, line: str, data: bytes, home: Path) -> float:
    environment = {"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8"}
    began = time.perf_counter()
    subprocess.run([shell, "-c", line], input=data, capture_output=True, env=environment, cwd=home, check=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    for figure in run(sys.argv[1:]):
        print(figure.table_row(), flush=True)
