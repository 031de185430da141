"""This module spools an event from a program that imports us, on a machine where `install` may never have run."""

import os
import threading
from contextlib import suppress

from otel_bridge.faults.shield import run_shielded
from otel_bridge.hook.launcher import spooling
from otel_bridge.hook.launcher_files import make_ready
from otel_bridge.settings.folders import config_file, state_folder


def submit_event(received_ns: int, payload: bytes, fields: dict[str, bytes]) -> None:
    """Write a hook's payload and these fields to the spool, and start the worker unless one is running."""
    # The spool's code ignores an OSError here and there, and a time limit's TimeoutError is one.
    run_shielded(lambda: _submit(received_ns, payload, fields))


def _submit(received_ns: int, payload: bytes, fields: dict[str, bytes]) -> None:
    state = state_folder()
    make_ready(state, config_file())
    worker_pid = spooling.submit(str(state), received_ns, payload, fields)
    if worker_pid:
        threading.Thread(target=_reap, args=(worker_pid,), name="otel-bridge-reaper", daemon=True).start()


def _reap(pid: int) -> None:
    """Wait for the worker, so that a program that runs for weeks gathers no zombies."""
    with suppress(OSError):
        os.waitpid(pid, 0)
