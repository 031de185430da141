"""This file lock lets one process at a time send to a destination.

A forked child shares its parent's locks. If it kept this one, nobody could send once the parent had ended in the
middle of a request, as the parent of a daemon does. filelock gives no access to its descriptor, so it serves only on
Windows, which has no fork.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class SenderBusyError(Exception):
    """Another sender holds the lock."""


if sys.platform == "win32":
    from filelock import FileLock, Timeout

    @contextmanager
    def sender_lock(path: Path) -> Iterator[None]:
        """Hold the lock for the length of a `with` block, or raise SenderBusyError."""
        try:
            with FileLock(path, blocking=False):
                yield
        except Timeout:
            raise SenderBusyError from None

else:
    import fcntl

    _open_descriptors: set[int] = set()

    @contextmanager
    def sender_lock(path: Path) -> Iterator[None]:
        """Hold the lock for the length of a `with` block, or raise SenderBusyError."""
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        _open_descriptors.add(descriptor)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SenderBusyError from None
            yield
        finally:
            # A child may have closed it already, and have another file under its number.
            if descriptor in _open_descriptors:
                _open_descriptors.remove(descriptor)
                os.close(descriptor)

    def _close_in_child() -> None:
        while _open_descriptors:
            os.close(_open_descriptors.pop())

    os.register_at_fork(after_in_child=_close_in_child)
