"""Plays Claude Code's part towards our installed hooks."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from otel_bridge.live.worker.report import Report, is_running
from tests.support.running import cli


def kill_worker(state):
    """The one that this test's hooks started. Returns whether there was one."""
    was_running = False
    deadline = time.monotonic() + 20
    while is_running(state) and time.monotonic() < deadline:
        was_running = True
        pid = Report.read(state).pid
        with suppress(OSError):
            if os.fsencode(state) in Path(f"/proc/{pid}/cmdline").read_bytes() or (pid and not Path("/proc").exists()):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)
    return was_running


class Installed:
    """Our hooks, installed by `install` in a scratch home."""

    def __init__(self, home, *flags):
        self.settings = home / ".claude" / "settings.json"
        self.config = home / "bridge" / "config.toml"
        self.state = home / "bridge" / "state"
        self.projects = home / ".claude" / "projects"
        result = cli("install", *flags)
        assert result.status == 0, result.err

    def command(self, event="Stop"):
        return json.loads(self.settings.read_text())["hooks"][event][-1]["hooks"][0]["command"]

    def fire(self, payload, command=None, **variables):
        """As Claude Code does: through a shell, with none of our variables."""
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode() + b"\n"
        env = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], **variables}
        return subprocess.run(["/bin/sh", "-c", command or self.command()], input=data, capture_output=True, env=env)
