"""This lock is for code that runs in the host's process, which may fork or handle a signal at any moment."""

import os
import threading
from weakref import WeakSet


class ForkSafeLock:
    """A signal handler may enter this lock again, and a forked child does not wait for a thread that it lacks.

    Write `with lock.current:`. An `__enter__` in Python could be interrupted with the lock taken, and leave it so.
    """

    def __init__(self) -> None:
        self.current = threading.RLock()
        _locks.add(self)

    def _renew_if_orphaned(self) -> None:
        if self.current.acquire(blocking=False):
            self.current.release()
        else:
            self.current = threading.RLock()


_locks: WeakSet[ForkSafeLock] = WeakSet()


def _renew_orphaned_locks() -> None:
    for lock in _locks:
        lock._renew_if_orphaned()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_orphaned_locks)
