"""Spools an event from a program that imports us, and may have no hooks installed."""

import os
import threading
from contextlib import suppress

from otel_bridge.hook.launcher import spooling
from otel_bridge.hook.launcher_files import make_ready
from otel_bridge.settings.folders import config_file, state_folder


def submit(received_ns: int, payload: bytes, fields: dict[str, bytes]) -> None:
    state = state_folder()
    make_ready(state, config_file())
    if worker := spooling.submit(str(state), received_ns, payload, fields):
        threading.Thread(target=_reap, args=(worker,), name="otel-bridge-reaper", daemon=True).start()


def _reap(pid: int) -> None:
    """Or a program that runs for weeks would gather a zombie for each worker that it started."""
    with suppress(OSError):
        os.waitpid(pid, 0)
