"""This module reads an SQLite database that belongs to another program, while that program may be writing to it."""

import os
import sqlite3
import weakref
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

_BUSY_SECONDS = 2.0  # A writer blocks readers only while it recovers or removes its log.
_CACHE_KILOBYTES = 256  # Most pages are read once, and a cache that fits the processor's own is the quickest.
_READING_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_PRAGMA)


class _Access(NamedTuple):
    """Holds all that a connection depends on. When any of it changes, another connection is needed."""

    process_id: int
    inode: int
    # This has the size and the time of a file that has no write-ahead log, and which no program has open therefore.
    at_rest: tuple[int, int] | None


class ReadOnlyDatabase:
    """Gives access to some tables of a database, and to no others. It connects on first use, and can be pickled.

    The connection is kept, because the first one to a database must read its whole log, and locks out the owner's
    start meanwhile. A database at rest is read without locks, or SQLite would leave a log and an index beside it.
    Text comes as bytes, which is what msgspec reads.
    """

    def __init__(self, path: str, tables: Collection[str]) -> None:
        self.path = os.path.realpath(path)  # The log lies beside the target of a link.
        self._tables = tables
        self._access: _Access | None = None
        self._connection: sqlite3.Connection | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self._tables)

    @contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection on which all queries see the same state. Raise OSError if it cannot be read."""
        try:
            connection = self._connect()
            # A database at rest is read without locks, so a transaction would only cost time.
            if self._access is not None and self._access.at_rest is None:
                connection.execute("BEGIN")
            try:
                yield connection
            finally:
                connection.rollback()
        except sqlite3.Error as error:
            raise OSError(str(error)) from error
        except UnicodeDecodeError as error:
            # SQLite's own message quotes the damaged bytes, and Python then fails to read that message.
            raise OSError("malformed database schema") from error

    def version(self) -> object:
        """Return a value that changes with every commit. The time of the file does not, since commits go to the log."""
        with self.snapshot() as connection:
            return self._access, connection.execute("PRAGMA data_version").fetchone()

    def close(self) -> None:
        """Let go of the database until it is used again. No connection may be open when a process forks."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        status = os.stat(self.path)
        at_rest = None if os.path.exists(f"{self.path}-wal") else (status.st_size, status.st_mtime_ns)
        access = _Access(os.getpid(), status.st_ino, at_rest)
        if self._connection is not None and access == self._access:
            return self._connection

        self.close()
        mode = "immutable=1" if at_rest else "mode=ro"
        uri = f"{Path(self.path).as_uri()}?{mode}"
        connection = sqlite3.connect(uri, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        weakref.finalize(self, connection.close)
        connection.text_factory = bytes
        connection.execute(f"PRAGMA cache_size = -{_CACHE_KILOBYTES}")
        connection.set_authorizer(partial(_authorize, self._tables))
        self._connection = connection
        self._access = access
        return connection


def _authorize(tables: Collection[str], action: int, table: str | None, *_: str | None) -> int:
    if action in _READING_ACTIONS or (action == sqlite3.SQLITE_READ and table in tables):
        return sqlite3.SQLITE_OK
    return sqlite3.SQLITE_DENY
