"""Several processes share each of our SQLite files. Every connection to one needs what is here."""

import os
import sqlite3
import threading
import time
from typing import Protocol
from weakref import WeakKeyDictionary


class Reopenable(Protocol):
    """Holds a connection, and opens another when it is next needed."""

    def close(self) -> None:
        """Close the connection, if it is open."""


def primary_code(error: Exception) -> int:
    """Return SQLite's result code without its extended part, or 0 for an error that Python itself raised."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def set_file_options(connection: sqlite3.Connection, page_bytes: int, busy_seconds: float) -> None:
    """Make a new file one that gives back free space, and that can be read while it is written."""
    deadline = time.monotonic() + busy_seconds
    while True:
        try:
            connection.execute(f"PRAGMA page_size = {page_bytes}")
            connection.execute("PRAGMA auto_vacuum = FULL")
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # A change of journal mode does not wait for other processes by itself.
            if primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def close_at_fork(holder: Reopenable, lock: "threading.RLock") -> None:
    """Close a connection before each fork, and hold the `lock` that guards it until the fork is over.

    A connection that crosses a fork can corrupt the file.
    """
    with _registry_lock:
        _locks[holder] = lock


_locks: "WeakKeyDictionary[Reopenable, threading.RLock]" = WeakKeyDictionary()
_registry_lock = threading.Lock()
_held_for_fork: list["threading.RLock"] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    for holder, lock in list(_locks.items()):
        lock.acquire()
        _held_for_fork.append(lock)
        holder.close()


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
