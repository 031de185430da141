"""Started by a hook, as `python -m otel_bridge.live.worker STATE CONFIG [LOCK]`."""

import os
import sys
import time
from pathlib import Path

from otel_bridge.live.launcher.spooling import start_worker, try_lock

_LOCK_ATTEMPTS = 10  # a hook that is looking for a worker holds the lock for a moment


def main(state: str, config: str, inherited_lock: str = "") -> None:
    os.chdir(os.path.abspath(os.sep))  # so as to keep no folder of the agent's busy
    os.umask(0o077)
    lock = int(inherited_lock) if inherited_lock else _wait_for_lock(state)
    if lock is None:
        return
    if inherited_lock:
        os.closerange(lock + 1, 1024)  # whoever waits for the end of the hook's other pipes must not wait for us
    from otel_bridge.live.worker.loop import serve
    from otel_bridge.live.worker.report import has_requests

    ended = serve(Path(state), Path(config))
    os.close(lock)
    # A hook that came while we were leaving found the lock taken, and started nobody.
    if ended == "outdated" or (ended == "idle" and has_requests(Path(state))):
        start_worker(state)


def _wait_for_lock(state: str) -> int | None:
    for _ in range(_LOCK_ATTEMPTS):
        if (lock := try_lock(state)) is not None:
            return lock
        time.sleep(0.02)
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
