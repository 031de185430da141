"""Started by a hook, as `python -m otel_bridge.live.worker STATE CONFIG [LOCK]`."""

import os
import sys
import time
from pathlib import Path

from otel_bridge.hook.launcher.spooling import start_worker, try_lock
from otel_bridge.worker.status import WorkerStatus, has_requests

_LOCK_ATTEMPTS = 10  # a hook that is looking for a worker holds the lock for a moment


def main(state: str, config: str, inherited_lock: str = "") -> None:
    os.chdir(os.path.abspath(os.sep))  # so as to keep no folder of the agent's busy
    os.umask(0o077)
    lock = int(inherited_lock) if inherited_lock else _wait_for_lock(state)
    if lock is None:
        return
    if inherited_lock:
        os.closerange(lock + 1, 1024)  # whoever waits for the end of the hook's other pipes must not wait for us
        _leave_the_terminal()
    report = WorkerStatus.read(Path(state))
    report.pid = os.getpid()
    report.error = ""
    report.write(Path(state))
    try:
        from otel_bridge.worker.lifecycle import serve
    except ImportError as error:
        report.error = f"the worker cannot import {error.name} with {sys.executable}; install otel-bridge again"
        report.write(Path(state))
        return

    ended = serve(Path(state), Path(config), report)
    os.close(lock)
    # A hook that came while we were leaving found the lock taken, and started nobody.
    if ended == "outdated" or (ended == "idle" and has_requests(Path(state))):
        start_worker(state)


def _leave_the_terminal() -> None:
    """Where the hook could give us only a process group of our own. Its leader cannot start a session."""
    if sys.platform != "win32" and os.getsid(0) != os.getpid():
        if os.fork():
            os._exit(0)
        os.setsid()


def _wait_for_lock(state: str) -> int | None:
    for _ in range(_LOCK_ATTEMPTS):
        if (lock := try_lock(state)) is not None:
            return lock
        time.sleep(0.02)
    return None
