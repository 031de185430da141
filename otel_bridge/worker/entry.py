"""A hook starts this as `python -m otel_bridge.live.worker STATE CONFIG [LOCK]`.

It imports little before it has written its status, so that it can still report an installation that is broken.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from otel_bridge.hook.launcher.spooling import start_worker, try_lock
from otel_bridge.worker.status import WorkerStatus, has_requests

# A hook that is looking for a worker holds the lock for a moment.
_LOCK_ATTEMPTS = 10
_LOCK_PAUSE = 0.02
_DESCRIPTOR_LIMIT = 1024  # the usual limit on open files


def main(state: str, config: str, inherited_lock: str = "") -> None:
    """Run the worker to its end, and start the next if there is work for one."""
    started_in = ""
    with suppress(OSError):
        started_in = os.getcwd()
    os.chdir(os.path.abspath(os.sep))  # so as to keep no folder of the agent's busy
    os.umask(0o077)
    lock = int(inherited_lock) if inherited_lock else _wait_for_lock(state)
    if lock is None:
        return
    if inherited_lock:
        # Whoever waits for the end of the hook's other pipes must not wait for us.
        os.closerange(lock + 1, _DESCRIPTOR_LIMIT)
        _leave_the_terminal()

    folder = Path(state)
    status = WorkerStatus.read(folder)
    status.pid = os.getpid()
    status.error = ""
    status.write(folder)
    try:
        from otel_bridge.worker.lifecycle import ExitReason, run_worker
    except ImportError as error:
        status.error = f"the worker cannot import {error.name} with {sys.executable}; install otel-bridge again"
        status.write(folder)
        return

    reason = run_worker(folder, Path(config), status, started_in)
    os.close(lock)
    # A hook that came while we were leaving found the lock taken, and started nobody.
    if reason is ExitReason.OUTDATED or (reason is ExitReason.IDLE and has_requests(folder)):
        start_worker(state)


def _leave_the_terminal() -> None:
    """Start a session if the hook could give us only a process group. A group's leader has to fork for that."""
    if sys.platform != "win32" and os.getsid(0) != os.getpid():
        if os.fork():
            os._exit(0)
        os.setsid()


def _wait_for_lock(state: str) -> int | None:
    for _ in range(_LOCK_ATTEMPTS):
        lock = try_lock(state)
        if lock is not None:
            return lock
        time.sleep(_LOCK_PAUSE)
    return None
