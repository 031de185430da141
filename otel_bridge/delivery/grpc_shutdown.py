"""This module waits for gRPC to shut down, so that the traced program can fork safely.

gRPC shuts down in the background once its last channel is closed, and offers no way to wait for that. A child that is
forked meanwhile inherits locks which nobody will release, and its next channel then freezes the whole child. The
shutdown is over when gRPC's own threads have ended, so this module counts the threads that are not Python's.
"""

import threading
import time
from collections.abc import Hashable
from weakref import WeakSet

import psutil

from otel_bridge.faults.locks import ForkSafeLock

# The shutdown takes 1 ms, or 50 ms on an overloaded machine. It does not begin while a backend leaves a new
# connection unanswered, or if the program has since begun to use gRPC itself.
_LONGEST_WAIT_SECONDS = 0.25
_POLL_SECONDS = 0.001


class GrpcShutdown:
    """Knows who has a channel open in this process, and makes the last of them wait for the shutdown."""

    def __init__(self) -> None:
        self._lock = ForkSafeLock()
        self._owners: WeakSet[Hashable] = WeakSet()
        self._threads_without_grpc = 0

    def before_opening(self, owner: Hashable) -> None:
        """Note that `owner` is about to open a channel."""
        with self._lock.current:
            if not self._owners:
                self._threads_without_grpc = _count_native_threads()
            self._owners.add(owner)

    def after_closing(self, owner: Hashable) -> None:
        """Note that `owner` has no channel any more, not even a closed one. Wait if it had the last one."""
        with self._lock.current:
            was_last = set(self._owners) == {owner}
            self._owners.discard(owner)
            if not was_last:
                return
            deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
            while _count_native_threads() > self._threads_without_grpc and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)


def _count_native_threads() -> int:
    try:
        return psutil.Process().num_threads() - threading.active_count()
    except (psutil.Error, OSError):
        return 0  # A sandbox may have no /proc.
