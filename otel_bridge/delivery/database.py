"""The SQLite file behind the outbox: its format, its transactions, and what happens when it is damaged."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar
from weakref import WeakSet

from otel_bridge.model.errors import BridgeError

T = TypeVar("T")

FORMAT_VERSION = 1
SCHEMA = (
    """CREATE TABLE batches (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        destination TEXT NOT NULL,
        spans INTEGER NOT NULL,
        size INTEGER NOT NULL,
        checksum INTEGER NOT NULL,
        strikes INTEGER NOT NULL DEFAULT 0,  -- server errors that this batch may have caused
        refusal TEXT,                        -- why it was set aside
        body BLOB NOT NULL                   -- an ExportTraceServiceRequest
    )""",
    "CREATE INDEX queue ON batches (destination, refusal, strikes, id, spans, size)",
    "CREATE TABLE ledger (key INTEGER PRIMARY KEY)  -- span id XOR a hash of the destination",
    """CREATE TABLE tally (
        destination TEXT, fate TEXT, reason TEXT, spans INTEGER NOT NULL, PRIMARY KEY (destination, fate, reason)
    )""",
    "CREATE TABLE files (key INTEGER PRIMARY KEY)  -- a hash of destination, path, size and time of a file read whole",
    "CREATE TABLE problems (destination TEXT PRIMARY KEY, reason TEXT NOT NULL)",
    "CREATE TABLE usage (bytes INTEGER NOT NULL)",
    "INSERT INTO usage VALUES (0)",
    "CREATE TRIGGER grew AFTER INSERT ON batches BEGIN UPDATE usage SET bytes = bytes + new.size; END",
    "CREATE TRIGGER shrank AFTER DELETE ON batches BEGIN UPDATE usage SET bytes = bytes - old.size; END",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_BUSY_SECONDS = 30
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class OutboxError(BridgeError):
    """The outbox cannot be used just now. What it holds is safe."""


class Database:
    """May be shared by threads, and used on both sides of a fork."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        with _registry_lock:
            _databases.add(self)

    def run(self, work: Callable[[sqlite3.Connection], T], *, write: bool = True) -> T:
        """Do `work` in one transaction."""
        with self._lock:
            try:
                try:
                    return self._transact(work, write)
                except sqlite3.DatabaseError as error:
                    if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE:
                        raise
                    from otel_bridge.delivery.salvage import rebuild

                    self.close()
                    rebuild(self.path, self._inode, _connect)
                    return self._transact(work, write)
            except (sqlite3.Error, OSError) as error:
                self.close()
                raise OutboxError(f"cannot use the outbox {self.path}: {error}") from error

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                with suppress(sqlite3.Error):
                    self._connection.close()
                self._connection = None

    def _transact(self, work: Callable[[sqlite3.Connection], T], write: bool) -> T:
        connection = self._current_connection()
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with connection:
            return work(connection)

    def _current_connection(self) -> sqlite3.Connection:
        """The file may have been deleted, or rebuilt by another process, since it was opened."""
        try:
            inode = self.path.stat().st_ino
        except FileNotFoundError:
            self.close()
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.touch(0o600)
            inode = self.path.stat().st_ino
        if self._connection is None or inode != self._inode:
            self.close()
            self._inode = inode
            self._connection = _connect(self.path)
        return self._connection


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        # In WAL mode this survives a killed process, and a power cut loses whole transactions only.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA journal_size_limit = 8000000")
        if _version(connection) == 0:
            _create(connection)
        if _version(connection) > FORMAT_VERSION:
            raise OutboxError(f"the outbox {path} was written by a newer otel-bridge. Upgrade to use it.")
    except BaseException:
        connection.close()
        raise
    return connection


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _create(connection: sqlite3.Connection) -> None:
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA page_size = 16384")
            connection.execute("PRAGMA auto_vacuum = FULL")
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:  # a change of journal mode does not wait for other processes
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        if _version(connection) == 0:
            for statement in SCHEMA:
                connection.execute(statement)


# A connection that crosses a fork can corrupt the file, so none is open at that moment.
_databases: WeakSet[Database] = WeakSet()
_registry_lock = threading.Lock()
_held: list[Database] = []


def _before_fork() -> None:
    _registry_lock.acquire()
    for database in _databases:
        database._lock.acquire()
        _held.append(database)
        database.close()


def _after_fork() -> None:
    while _held:
        _held.pop()._lock.release()
    _registry_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
