"""These helpers play an agent's part towards our installed hooks and the worker. They serve any registered agent."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
import time
import venv
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from otel_bridge.delivery.outbox import Outbox
from otel_bridge.extension.live import InstallLevel
from otel_bridge.hook import spool
from otel_bridge.hook.launcher import spooling
from otel_bridge.settings.load import load_settings
from otel_bridge.sources.registry import DEFAULT_AGENT, find_live
from otel_bridge.worker.loop import Worker
from otel_bridge.worker.status import WorkerStatus, is_running
from tests.support.places import ROOT
from tests.support.running import cli, wait_for
from tests.support.transcripts import Writer


class Installed:
    """Runs `install` for one agent in a scratch home, and fires the hooks that it wrote."""

    def __init__(self, home, *flags, agent=DEFAULT_AGENT, python=None):
        self.agent = agent
        self.settings = find_live(agent).hook_paths()[InstallLevel.USER]
        self.config = home / "bridge" / "config.toml"
        self.state = home / "bridge" / "state"
        self.projects = home / ".claude" / "projects"
        arguments = ["install", "--agent", agent, *flags]
        if python:
            subprocess.run([python, "-m", "otel_bridge", *arguments], check=True, capture_output=True, cwd=home)
        else:
            result = cli(*arguments)
            assert result.status == 0, result.err

    def command(self, event=None):
        """Return the last shell line of an event in a JSON file of hooks, by default of the file's last event."""
        events = json.loads(self.settings.read_text())["hooks"]
        groups = events[event or list(events)[-1]]
        return groups[-1]["hooks"][0]["command"]

    def fire(self, payload, command=None, **variables):
        """Run a hook as an agent does: through a shell, with none of our variables."""
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode() + b"\n"
        shell = ["/bin/sh", "-c", command or self.command()]
        return subprocess.run(shell, input=data, capture_output=True, env=hook_environment(**variables), timeout=60)

    def session(self, **variables):
        """Begin a session of Claude Code that happens now, and fires our hook."""
        return Writer(self.projects / "shop", start=None, fire=lambda payload: self.fire(payload, **variables))

    def configure(self, line):
        self.config.write_text(f"{self.config.read_text()}{line}\n")

    def spooled(self):
        return [spool.read_spooled(path.read_bytes()) for path in spool.waiting(self.state)]

    @contextmanager
    def no_worker(self):
        """Hold the worker's lock, so that hooks start none and what they spool stays where it is."""
        lock = wait_for(lambda: spooling.try_lock(str(self.state)))
        try:
            yield
        finally:
            os.close(lock)


class Stepped:
    """Runs the worker in this process, a step at a time, on a clock that moves only when it is told to.

    It therefore knows the agents that a test has registered. As a context manager it keeps other workers away.
    """

    def __init__(self, installed):
        self.installed = installed
        self.state = installed.state
        self.now = 1000.0
        self._worker = None
        self._lock = installed.no_worker()

    def __enter__(self):
        self._lock.__enter__()
        return self

    def __exit__(self, *error):
        self.stop()
        self._lock.__exit__(*error)

    def hook(self, payload, received_ns=None, *, agent=None, **fields):
        """Spool an event as the hook would, by default for the installed agent. `fields` go into the spool file."""
        fields = {name: str(value).encode() for name, value in fields.items()}
        data = json.dumps(payload).encode()
        spooling.submit(str(self.state), received_ns or time.time_ns(), data, fields, agent or self.installed.agent)

    def session(self, **fields):
        """Begin a session of Claude Code that happens now."""

        def fire(payload):
            self.hook(payload, agent="claude-code", **fields)

        return Writer(self.installed.projects / "shop", start=None, fire=fire)

    def step(self, seconds=0):
        """Take in all that is on disk, let `seconds` pass, and return whether the worker would go on."""
        if self._worker is None:
            self._worker = Worker(
                load_settings(directory=""), WorkerStatus.read(self.state), lambda: self.now
            ).__enter__()
        self._worker.step()
        self._worker.step()  # a new session's history is first looked at now
        self.now += seconds
        return self._worker.step()

    def deliver(self, seconds=0):
        """Step, and wait until the backend has all that was finished."""
        self.step(seconds)
        with closing(Outbox(self.state, load_settings().endpoint.name)) as outbox:
            wait_for(lambda: not outbox.has_waiting(), what="delivery")

    def stop(self):
        """End the worker. It saves nothing on its way out, so this is as good as a kill between two steps."""
        if self._worker is not None:
            self._worker.__exit__()
            self._worker = None


@contextmanager
def spooled_in(state):
    """Keep workers away from a state folder, and yield a list that gets its events in the end."""
    state.mkdir(parents=True, exist_ok=True)
    lock = wait_for(lambda: spooling.try_lock(str(state)))
    events = []
    try:
        yield events
    finally:
        os.close(lock)
    for path in spool.waiting(state):
        events.append(spool.read_spooled(path.read_bytes()))
        path.unlink()


def kill_worker(state, once=False):
    """Kill the worker that this test's hooks started, and return whether there was one."""
    was_running = False
    deadline = time.monotonic() + 20
    while is_running(state) and time.monotonic() < deadline:
        was_running = True
        pid = WorkerStatus.read(state).pid
        with suppress(OSError):
            if _is_worker_of(state, pid):
                os.kill(pid, signal.SIGKILL)
                if once:  # hooks may start the next at once
                    return True
        time.sleep(0.02)
    return was_running


def _is_worker_of(state, pid):
    if not Path("/proc").exists():
        return bool(pid)
    return os.fsencode(state) in Path(f"/proc/{pid}/cmdline").read_bytes()


def hook_environment(**variables):
    return {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **variables}


def without_privileges(command):
    """Return a shell line that runs `command` so that file modes bind it, even under root."""
    line = f"/bin/sh -c {shlex.quote(command)}"
    if os.geteuid() != 0:
        return line
    return f"setpriv --bounding-set -dac_override,-dac_read_search --inh-caps -all {line}"


def separate_install(folder):
    """Make a virtual environment with a copy of the package that a test may change. Return its python and the copy."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "python", shutil.copytree(ROOT / "otel_bridge", packages / "otel_bridge")
