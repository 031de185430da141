"""Plays Claude Code's part towards our installed hooks."""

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
from types import SimpleNamespace

from otel_bridge.delivery.outbox import Outbox
from otel_bridge.hook import spool
from otel_bridge.hook.launcher import spooling
from otel_bridge.settings.load import load_settings
from otel_bridge.sources.claude_code.live import follower
from otel_bridge.worker import loop
from otel_bridge.worker.status import WorkerStatus, is_running
from tests.support.places import ROOT
from tests.support.running import cli, wait_for
from tests.support.transcripts import Writer


def kill_worker(state, once=False):
    """The one that this test's hooks started. Returns whether there was one."""
    was_running = False
    deadline = time.monotonic() + 20
    while is_running(state) and time.monotonic() < deadline:
        was_running = True
        pid = WorkerStatus.read(state).pid
        with suppress(OSError):
            if os.fsencode(state) in Path(f"/proc/{pid}/cmdline").read_bytes() or (pid and not Path("/proc").exists()):
                os.kill(pid, signal.SIGKILL)
                if once:  # hooks may start the next at once
                    return True
        time.sleep(0.02)
    return was_running


class Installed:
    """Our hooks, installed by `install` in a scratch home."""

    def __init__(self, home, *flags, python=None):
        self.settings = home / ".claude" / "settings.json"
        self.config = home / "bridge" / "config.toml"
        self.state = home / "bridge" / "state"
        self.projects = home / ".claude" / "projects"
        if python:
            subprocess.run([python, "-m", "otel_bridge", "install", *flags], check=True, capture_output=True, cwd=home)
        else:
            result = cli("install", *flags)
            assert result.status == 0, result.err

    def command(self, event="Stop"):
        return json.loads(self.settings.read_text())["hooks"][event][-1]["hooks"][0]["command"]

    def fire(self, payload, command=None, **variables):
        """As Claude Code does: through a shell, with none of our variables."""
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode() + b"\n"
        shell = ["/bin/sh", "-c", command or self.command()]
        return subprocess.run(shell, input=data, capture_output=True, env=hook_environment(**variables), timeout=60)

    def session(self, **variables):
        """A session that happens now, and fires our hook."""
        return Writer(self.projects / "shop", start=None, fire=lambda payload: self.fire(payload, **variables))

    def configure(self, line):
        self.config.write_text(f"{self.config.read_text()}{line}\n")

    def spooled(self):
        return [spool.read_spooled(path.read_bytes()) for path in spool.waiting(self.state)]

    @contextmanager
    def no_worker(self):
        """Hooks take it that one runs, so what they spool stays where it is."""
        lock = wait_for(lambda: spooling.try_lock(str(self.state)))
        try:
            yield
        finally:
            os.close(lock)


class Stepped:
    """The worker in this process, a step at a time, on a clock that moves only when told to."""

    def __init__(self, installed, monkeypatch):
        self.installed = installed
        self.state = installed.state
        self.now = 1000.0
        clock = SimpleNamespace(monotonic=lambda: self.now, time=time.time, time_ns=time.time_ns)
        for module in (follower, loop):
            monkeypatch.setattr(module, "time", clock)
        self._worker = None

    def hook(self, payload, received_ns=None, **fields):
        fields = {name: str(value).encode() for name, value in fields.items()}
        spooling.submit(str(self.state), received_ns or time.time_ns(), json.dumps(payload).encode(), fields)

    def session(self, **fields):
        return Writer(self.installed.projects / "shop", start=None, fire=lambda payload: self.hook(payload, **fields))

    def step(self, seconds=0):
        """Returns whether the worker would go on."""
        if self._worker is None:
            self._worker = loop.Worker(load_settings(), WorkerStatus.read(self.state)).__enter__()
        self._worker.step()
        self._worker.step()  # a new session's transcript is first looked at now
        self.now += seconds
        return self._worker.step()

    def deliver(self, seconds=0):
        self.step(seconds)
        with closing(Outbox(self.state, load_settings().endpoint.name)) as outbox:
            wait_for(lambda: not outbox.has_waiting(), what="delivery")

    def stop(self):
        """It saves nothing on its way out, so this is as good as a kill between two steps."""
        if self._worker is not None:
            self._worker.__exit__()
            self._worker = None


def hook_environment(**variables):
    return {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **variables}


def without_privileges(command):
    """So that modes bind root too."""
    dropped = "setpriv --bounding-set -dac_override,-dac_read_search --inh-caps -all "
    return f"{dropped * (os.geteuid() == 0)}/bin/sh -c {shlex.quote(command)}"


def separate_install(folder):
    """A virtual environment with a copy of the package, which a test may change. Returns its python and the copy."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "python", shutil.copytree(ROOT / "otel_bridge", packages / "otel_bridge")
