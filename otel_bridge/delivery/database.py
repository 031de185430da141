"""The outbox is kept in an SQLite file. This module owns its format and transactions, and replaces a damaged one."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from otel_bridge.delivery.balance import record_unknown_loss
from otel_bridge.delivery.connections import close_at_fork, primary_code, set_file_options
from otel_bridge.model.errors import BridgeError

Result = TypeVar("Result")

FORMAT_VERSION = 1
_SCHEMA = (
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

# This is how long to wait for a lock that another process holds. A transaction takes under a second.
BUSY_SECONDS = 30.0
# Most of the file is batches of some hundred kilobytes, which take fewer writes with pages above the default 4 KB.
_PAGE_BYTES = 16384
# The journal keeps this size between checkpoints, which is room for a few requests.
_JOURNAL_BYTES = 8_000_000


class OutboxError(BridgeError):
    """The outbox cannot be used just now. What it holds is safe."""


class Database:
    """This is a connection to the outbox's file, which threads may share and both sides of a fork may use."""

    def __init__(self, path: Path, busy_seconds: float, on_damage: Callable[[str], None]) -> None:
        """`on_damage` is given the reason for the loss each time that this object replaces a damaged file."""
        self.path = path
        # This file names a damaged outbox until its loss is recorded, in case the process is killed in between.
        self._damage_marker = path.with_suffix(".repair")
        self._busy_seconds = busy_seconds
        self._on_damage = on_damage
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        close_at_fork(self, self._lock)

    def run(self, work: Callable[[sqlite3.Connection], Result], *, write: bool = True) -> Result:
        """Call `work` in one transaction. If the file proves to be corrupt, call it again on a new one."""
        with self._lock:
            try:
                try:
                    return self._transact(work, write)
                except sqlite3.DatabaseError as error:
                    if primary_code(error) not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                        raise
                    self._move_aside()
                    return self._transact(work, write)
            # SQLite's message may quote a damaged part of the file, and Python then fails to decode it.
            except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
                self.close()
                raise OutboxError(f"cannot use the outbox {self.path}: {error}{_advice(error)}") from error

    def close(self) -> None:
        """Close the connection. The next `run` opens another."""
        with self._lock:
            if self._connection is not None:
                with suppress(sqlite3.Error), _folder_lock(self.path.parent):
                    self._connection.close()
                self._connection = None

    def _transact(self, work: Callable[[sqlite3.Connection], Result], write: bool) -> Result:
        while True:
            connection = self._current_connection()
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with connection:
                # Another process may have moved the file aside while this one waited for the lock.
                if not (write and self._file_has_moved()):
                    return work(connection)

    def _current_connection(self) -> sqlite3.Connection:
        """Return a connection to the file that is at the path now, which a user or another process may have changed."""
        if self._connection is None or self._file_has_moved():
            self.close()
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _folder_lock(self.path.parent):
                if not self.path.exists():
                    self.path.touch(0o600)
                self._inode = self.path.stat().st_ino
                self._connection = _connect(self.path, self._busy_seconds)
                self._record_damage(self._connection)
        return self._connection

    def _file_has_moved(self) -> bool:
        try:
            return self.path.stat().st_ino != self._inode
        except FileNotFoundError:
            return True

    def _move_aside(self) -> None:
        self.close()
        with _folder_lock(self.path.parent, exclusive=True):
            if self._file_has_moved():
                return  # Another process was quicker.
            aside = self.path.with_name(f"{self.path.stem}-damaged-{time.time_ns()}{self.path.suffix}")
            self._damage_marker.write_text(aside.name, encoding="utf-8")
            for suffix in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    os.replace(f"{self.path}{suffix}", f"{aside}{suffix}")
        self._on_damage(_damage_reason(aside.name))

    def _record_damage(self, connection: sqlite3.Connection) -> None:
        """Record the loss that the marker file tells of, if there is one. Doing so twice does no harm."""
        try:
            name = self._damage_marker.read_text(encoding="utf-8")
        except FileNotFoundError:
            return
        record_unknown_loss(connection, _damage_reason(name))
        self._damage_marker.unlink(missing_ok=True)


def update_batches(connection: sqlite3.Connection, change: str, condition: str, values: dict[str, object]) -> None:
    """Change the batches that meet a condition one by one. A single statement would hold a copy of all in memory."""
    rows = connection.execute(f"SELECT id FROM batches WHERE {condition}", values).fetchall()
    statement = f"UPDATE batches SET {change} WHERE id = :id"
    connection.executemany(statement, (values | {"id": batch_id} for (batch_id,) in rows))


def _damage_reason(name: str) -> str:
    return f"the outbox was damaged, and was moved to {name}"


def _advice(error: Exception) -> str:
    """Return advice for an error that damage can cause too, though it is no proof of any."""
    if isinstance(error, OSError) or primary_code(error) == sqlite3.SQLITE_BUSY:
        return ""
    return " (if this lasts though the disk has room, move that file away and run `otel-bridge import --again`)"


@contextmanager
def _folder_lock(folder: Path, *, exclusive: bool = False) -> Iterator[None]:
    """Keep the file from being moved while it is opened or closed, since SQLite then finds its journal by name.

    filelock has no shared locks on a folder. Windows needs no lock, since it moves no open file.
    """
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield


def _connect(path: Path, busy_seconds: float) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=busy_seconds, isolation_level=None, check_same_thread=False)
    try:
        # In WAL mode this survives a killed process, and a power cut loses whole transactions only.
        connection.execute("PRAGMA synchronous = NORMAL")
        # Each commit cuts the free pages off the file, so zeroing them first would only write every batch once more.
        connection.execute("PRAGMA secure_delete = FAST")
        # Otherwise each statement's own journal goes to a temporary folder, which a container may not let us write to.
        connection.execute("PRAGMA temp_store = MEMORY")
        connection.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
        if _version(connection) == 0:
            set_file_options(connection, _PAGE_BYTES, busy_seconds)
            _create_tables(connection)
        if _version(connection) > FORMAT_VERSION:
            raise OutboxError(f"the outbox {path} was written by a newer otel-bridge. Upgrade to use it.")
    except BaseException:
        connection.close()
        raise
    return connection


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _create_tables(connection: sqlite3.Connection) -> None:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        if _version(connection) == 0:  # Another process may have created them meanwhile.
            for statement in _SCHEMA:
                connection.execute(statement)
