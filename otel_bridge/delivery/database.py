"""The SQLite file behind the outbox: its format, its transactions, and what happens when it is damaged."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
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
BUSY_SECONDS = 30.0  # for a lock that another process holds; a transaction takes under one
_PAGE_BYTES = 16384
_JOURNAL_BYTES = 8_000_000  # kept between checkpoints: a few requests
# Our statements never change, so a missing column or a broken constraint is damage too. 0 is text that is no UTF-8.
_DAMAGE = (0, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


class OutboxError(BridgeError):
    """The outbox cannot be used just now. What it holds is safe."""


class Damage(sqlite3.DatabaseError):
    """Raised in a transaction that finds what SQLite has no check for."""


class Database:
    """May be shared by threads, and used on both sides of a fork."""

    def __init__(self, path: Path, busy_seconds: float = BUSY_SECONDS) -> None:
        self.path = path
        self._busy_seconds = busy_seconds
        self.repairs: list[str] = []  # the reasons under which its own repairs counted their losses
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
                except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                    if not (_is_damage(error) or self._only_seems_full(error)):
                        raise
                    from otel_bridge.delivery.salvage import move_aside

                    self.close()
                    move_aside(self.path, self._inode)
                    return self._transact(work, write)
            except (sqlite3.Error, OSError) as error:
                self.close()
                raise OutboxError(f"cannot use the outbox {self.path}: {error}") from error

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                with suppress(sqlite3.Error), folder_lock(self.path):
                    self._connection.close()
                self._connection = None

    def _only_seems_full(self, error: Exception) -> bool:
        """A damaged page number makes SQLite try to grow the file to that page."""
        if getattr(error, "sqlite_errorcode", 0) != sqlite3.SQLITE_FULL or self._connection is None:
            return False
        from shutil import disk_usage

        if disk_usage(self.path.parent).free < 2 * self.path.stat().st_size + _JOURNAL_BYTES:
            return False  # it may well be full, and the check reads the whole file
        try:
            return bool(self._connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",))
        except sqlite3.DatabaseError as failure:
            return _is_damage(failure)

    def _transact(self, work: Callable[[sqlite3.Connection], T], write: bool) -> T:
        while True:
            connection = self._current_connection()
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with connection:
                if not write or _inode_of(self.path) == self._inode:  # it may have moved while we waited for the lock
                    return work(connection)

    def _current_connection(self) -> sqlite3.Connection:
        """The file may have been deleted, or rebuilt by another process, since it was opened."""
        if self._connection is None or _inode_of(self.path) != self._inode:
            self.close()
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with folder_lock(self.path):
                if not self.path.exists():
                    self.path.touch(0o600)
                self._inode = self.path.stat().st_ino
                self._connection = _connect(self.path, self._busy_seconds)
            if repair_note(self.path).exists():
                from otel_bridge.delivery.salvage import carry_over

                self.repairs += carry_over(self.path, self._inode, self._connection)
        return self._connection


@contextmanager
def folder_lock(path: Path, *, alone: bool = False) -> Iterator[None]:
    """SQLite finds its journal by name as it opens and closes a file, so a repair must not move the file just then.

    filelock has no shared locks on a folder. Windows needs none, since it moves no open file.
    """
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            folder = os.open(path.parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield


def repair_note(path: Path) -> Path:
    """A file that names the damaged outbox until all has been carried over from it."""
    return path.with_suffix(".repair")


def _inode_of(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None


def _is_damage(error: Exception) -> bool:
    is_our_fault = isinstance(error, sqlite3.ProgrammingError) or str(error).endswith("syntax error")
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code == sqlite3.SQLITE_CORRUPT or (code in _DAMAGE and not is_our_fault)


def _connect(path: Path, busy_seconds: float) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=busy_seconds, isolation_level=None, check_same_thread=False)
    try:
        # In WAL mode this survives a killed process, and a power cut loses whole transactions only.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
        if _version(connection) == 0:
            _create(connection, busy_seconds)
        if _version(connection) > FORMAT_VERSION:
            raise OutboxError(f"the outbox {path} was written by a newer otel-bridge. Upgrade to use it.")
    except BaseException:
        connection.close()
        raise
    return connection


def first_page() -> bytes:
    """Of a new outbox. It holds the header and the schema, and so is much the same in all."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        _create(connection)
        return connection.serialize()[:_PAGE_BYTES]


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _create(connection: sqlite3.Connection, busy_seconds: float = 0) -> None:
    deadline = time.monotonic() + busy_seconds
    while True:
        try:
            connection.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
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
