"""This benchmark measures what a hook costs the agent, against `python -I -S -c pass` through the same shell."""

import resource
import shlex
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.figure import Figure
from benchmarks.live_rig import THEIR_HOOK, Rig, rig
from benchmarks.measuring import OURS, medians, seconds
from benchmarks.peers import from_pypi
from otel_bridge.hook import spool
from otel_bridge.hook.launcher_link import LINK
from otel_bridge.install.hook_lines import our_hook
from otel_bridge.sources.claude_code.live.hooks import HOOK_STYLE
from tests.support.live import kill_worker
from tests.support.running import wait_for
from tests.support.sink import HANG
from tests.support.transcripts import Writer

BARE = shlex.join([sys.executable, "-I", "-S", "-c", "pass"])
PEER = "opentelemetry-hooks==0.15.0"
ROUNDS = 20
WORKER_STARTS = 5
RESULT = "x" * 2000


def run() -> Iterator[Figure]:
    python = _python_for_the_peer()
    peer = from_pypi(PEER, "otel-hook", python) if python else None
    for backend in ("up", "down", "hanging"):
        with rig() as ours:
            if backend == "down":
                ours.sink.stop()
            elif backend == "hanging":
                ours.sink.answer = lambda request: HANG
            yield _our_hook(ours, backend)
            if peer:
                yield from _their_hook(ours, peer, backend)
    if not peer:
        yield Figure(f"{PEER} is left out", float("nan"), "", None, "it did not install; it needs Python 3.12")
    with rig() as ours:
        payload = ours.session().round().payload("Stop")
        yield _first_hook(ours, payload)
        yield from _wrapping(ours, payload)
        yield from _shared_hook(ours, payload)


def _our_hook(ours: Rig, backend: str) -> Figure:
    times = defaultdict(list)

    def fire(payload: dict[str, object]) -> None:
        bare = ours.fire(BARE, payload)
        took = ours.fire(ours.hook, payload)
        times[payload["hook_event_name"]].append((bare, took))

    ours.session().round()
    wait_for(lambda: not spool.waiting(ours.state))
    session = Writer(ours.home / "projects", start=None, fire=fire)
    for _ in range(ROUNDS):
        session.prompt()
        session.call(result=RESULT)
        session.stop()
    if backend != "down":
        wait_for(lambda: any(request.spans for request in ours.sink.requests))
    # Each run is compared with the bare start just before it, since the machine's load drifts.
    ratio = max(median(took / bare for bare, took in pairs) for pairs in times.values())
    typical = median(took for pairs in times.values() for _, took in pairs)
    note = f"the slowest of {len(times)} events; {typical * 1e3:.1f} ms a hook"
    return Figure(f"hook, backend {backend}, against a bare Python start", ratio, "x", 1.3, note)


def _their_hook(ours: Rig, program: Path, backend: str) -> Iterator[Figure]:
    """Measure the peer's hook. It exports inside Stop, which takes many seconds unless the backend is up."""
    variables = {
        "PATH": f"{program.parent}:/usr/bin:/bin",
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"{ours.sink.url}/v1/traces",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
    }
    kill_worker(ours.state)
    times = defaultdict(list)
    before = len(ours.sink.spans)

    def fire(payload: dict[str, object]) -> None:
        payload |= {"cwd": str(ours.home)}
        times["bare"].append(ours.fire(shlex.join([str(program.with_name("python")), "-I", "-S", "-c", "pass"]), {}))
        line = shlex.join([str(program), "--claude"])
        times[payload["hook_event_name"]].append(ours.fire(line, payload, **variables))

    session = Writer(ours.home / "theirs", start=None, fire=fire)
    for _ in range(3 if backend == "up" else 1):
        session.round()
    if backend == "up" and len(ours.sink.spans) == before:
        raise RuntimeError(f"{PEER} sent nothing, so its times mean nothing")
    events = ["PostToolUse", "Stop"] if backend == "up" else ["Stop"]
    for event in events:
        took = median(times[event])
        bare = median(times["bare"])
        what = f"opentelemetry-hooks, {event}, backend {backend}, against a bare Python start"
        yield Figure(what, took / bare, "x", None, f"{took * 1e3:,.0f} ms against {bare * 1e3:.1f}")


def _first_hook(ours: Rig, payload: dict[str, object]) -> Figure:
    times = defaultdict(list)
    for _ in range(WORKER_STARTS):
        kill_worker(ours.state)
        times["bare"].append(ours.fire(BARE, payload))
        times["first"].append(ours.fire(ours.hook, payload))
    return Figure("hook that starts the worker, against the same", median(times["first"]) / median(times["bare"]), "x")


def _wrapping(ours: Rig, payload: dict[str, object]) -> Iterator[Figure]:
    """Measure each way of making a span of a user's own hook."""
    wait_for(lambda: not spool.waiting(ours.state))
    (ours.home / "decorated.py").write_text("from otel_bridge.claude_code import traced_hook\ntraced_hook(id)(0)\n")
    check = shlex.join([*OURS, "--version"])  # as in the manual's prefix
    prefix = f"{check} >/dev/null && {shlex.join([*OURS, 'wrap', '--', '/bin/sh', '-c', THEIR_HOOK])}"
    python = shlex.quote(sys.executable)
    ways = {  # what is measured, what it is added to, and the limit
        "the launcher of --wrap-existing": (ours.wrapped, THEIR_HOOK, 2),
        "otel-bridge wrap": (prefix, THEIR_HOOK, None),
        "traced_hook": (f"{python} decorated.py", f"{python} -c pass", None),
    }
    for way, (line, alone, limit) in ways.items():
        home = {"OTELBRIDGE_HOME": str(ours.state.parent)}
        measurements = [partial(ours.fire, each, payload, **home) for each in (line, alone, BARE)]
        traced, plain, bare = medians(ROUNDS, *measurements)
        added = traced - plain
        yield Figure(f"time that {way} adds, in bare Python starts", added / bare, "x", limit, f"{added * 1e3:.1f} ms")


def _shared_hook(ours: Rig, payload: dict[str, object]) -> Iterator[Figure]:
    """Measure the CPU time of the line that a project's settings and the plugin have."""
    line = our_hook(None, HOOK_STYLE)["command"]

    def cpu_seconds(command: str, **variables: str) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        ours.fire(command, payload, **variables)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def against_bare(**variables: str) -> float:
        shared, bare = medians(ROUNDS, partial(cpu_seconds, line, **variables), partial(cpu_seconds, BARE))
        return shared / bare

    yield Figure("shared hook without otel-bridge, CPU against a bare Python start", against_bare(), "x")
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    slow = against_bare(PATH=path, OTELBRIDGE_HOME=str(ours.state.parent))
    yield Figure("shared hook that runs `otel-bridge launcher`, against the same", slow, "x")
    seconds([*OURS, "install", "--settings", ours.home / "managed-settings.json"], ours.home)
    if not (ours.home / LINK.removeprefix("~/")).exists():
        raise RuntimeError("the shared hook finds no launcher, so its time means nothing")
    yield Figure("shared hook, against the same", against_bare(), "x", 1.3)


def _python_for_the_peer() -> str | None:
    """Find a Python of version 3.12 or later, which the peer needs."""
    if sys.version_info >= (3, 12):
        return sys.executable
    in_pyenv = sorted(Path.home().glob(".pyenv/versions/3.12*/bin/python"))
    return str(in_pyenv[-1]) if in_pyenv else shutil.which("python3.12")
