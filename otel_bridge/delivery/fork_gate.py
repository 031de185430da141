"""The gate makes a fork wait for a request that is under way, and keeps new ones from starting until it is over.

A child gets every lock as it was at the fork, but not the thread that would release it. A request takes locks in the
resolver, in OpenSSL and in gRPC, all of which the child may need for its own work. gRPC may also hang or fail in a
child whose parent had a channel open, so senders disconnect first, and wait until gRPC has shut down. That cancels a
gRPC request which is still open.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from otel_bridge.delivery.sender import Sender

# A request that is older than this sits waiting for its backend, where it holds none of those locks.
_LONGEST_WAIT_SECONDS = 0.5


class ForkGate:
    """Senders pass the gate for each attempt. The process closes it before a fork, and opens it afterwards."""

    def __init__(self) -> None:
        self.has_forked = False
        self._entry = threading.RLock()
        # A sender's latest attempt holds a lock while it runs. A fork waits for that until the time beside it.
        self._attempts: WeakKeyDictionary[Sender, tuple[threading.Lock, float]] = WeakKeyDictionary()

    @contextmanager
    def attempt(self, sender: Sender) -> Iterator[None]:
        running = threading.Lock()
        with running:
            with self._entry:
                self._attempts[sender] = (running, time.monotonic() + _LONGEST_WAIT_SECONDS)
            yield

    def close(self) -> None:
        self._entry.acquire()
        for sender, (running, deadline) in list(self._attempts.items()):
            _wait_for(running, deadline - time.monotonic())
            if sender.close():
                _wait_for(running, _LONGEST_WAIT_SECONDS)

    def open_in_parent(self) -> None:
        self.has_forked = True
        self._entry.release()

    def open_in_child(self) -> None:
        self._attempts.clear()
        self._entry = threading.RLock()


def _wait_for(running: threading.Lock, seconds: float) -> None:
    if running.acquire(timeout=max(seconds, 0)):
        running.release()
