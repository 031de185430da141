"""This module owns the format of the archive's SQLite file, and turns every failure into an `ArchiveError`."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import pyzstd

from otel_bridge.delivery.connections import close_at_fork, primary_code, set_file_options
from otel_bridge.model.errors import BridgeError

FILE_NAME = "archive.db"
FORMAT_VERSION = 1
BUSY_SECONDS = 2.0  # A transaction takes some milliseconds, so a longer lock is held by a suspended process.
_PAGE_BYTES = 4096  # A live span changes a page in each index, so larger pages would make it slower.
_JOURNAL_BYTES = 8_000_000  # The journal keeps at most this size between checkpoints.

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY,
    trace_id BLOB NOT NULL,
    session TEXT NOT NULL,
    end_ns INTEGER NOT NULL,
    job TEXT,                     -- the job that read it from files, or NULL for a live chunk
    is_tail INTEGER NOT NULL,     -- whether it came after the job's checkpoint
    version TEXT NOT NULL,        -- of the assembler
    directory BLOB,               -- whose project's settings apply; NULL for a span that a program has exported itself
    expires_ns INTEGER,           -- NULL unless the project has an archive_days of its own
    text_expires_ns INTEGER,      -- NULL if the text stays as long as the spans, or is gone
    spans BLOB NOT NULL,
    texts BLOB
);
CREATE INDEX IF NOT EXISTS chunks_by_trace ON chunks (trace_id);
CREATE INDEX IF NOT EXISTS chunks_by_time ON chunks (end_ns);
CREATE INDEX IF NOT EXISTS chunks_by_session ON chunks (session, version) WHERE job IS NOT NULL;
CREATE INDEX IF NOT EXISTS chunks_by_job ON chunks (job) WHERE job IS NOT NULL;
CREATE INDEX IF NOT EXISTS chunks_by_expiry ON chunks (expires_ns) WHERE expires_ns IS NOT NULL;
CREATE INDEX IF NOT EXISTS chunks_by_text_expiry ON chunks (text_expires_ns) WHERE text_expires_ns IS NOT NULL;

CREATE TABLE IF NOT EXISTS rounds (
    trace_id BLOB NOT NULL,
    session TEXT NOT NULL,
    agent TEXT NOT NULL,
    project TEXT NOT NULL,
    kind TEXT NOT NULL,           -- of the root; empty while that has not come
    start_ns INTEGER NOT NULL,
    end_ns INTEGER NOT NULL,      -- of the root
    last_ns INTEGER NOT NULL,     -- of any span, since background work outlives its round
    waiting_ns INTEGER NOT NULL,  -- for a person, within the root
    cost_usd REAL,
    time_is_estimate INTEGER NOT NULL,
    cost_is_estimate INTEGER NOT NULL,
    cost_is_lower_bound INTEGER NOT NULL,
    revision INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS rounds_by_trace ON rounds (trace_id);
CREATE INDEX IF NOT EXISTS rounds_by_start ON rounds (start_ns);
CREATE TABLE IF NOT EXISTS stale (trace_id BLOB PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS jobs (
    job TEXT PRIMARY KEY,
    directory BLOB NOT NULL,
    how_read TEXT NOT NULL,
    is_whole INTEGER NOT NULL,    -- whether all of its files still exist
    read_whole_at_ns INTEGER NOT NULL,
    checkpoint BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY,
    state TEXT NOT NULL,          -- its size and time; empty if it must be read again
    job TEXT                      -- NULL for a file that is in none of our formats
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS files_by_job ON files (job);

-- The ids of a round depend on whether hooks or files told of it first, so a reader of files asks for these.
CREATE TABLE IF NOT EXISTS live_roots (span_id BLOB PRIMARY KEY, time_ns INTEGER NOT NULL) WITHOUT ROWID;
-- A file gives these spans for work that live tracing has archived under other ids.
CREATE TABLE IF NOT EXISTS superseded (span_id BLOB PRIMARY KEY, time_ns INTEGER NOT NULL) WITHOUT ROWID;

-- This is a cache. A report keeps what it has summed up of the first traces that it was asked about.
CREATE TABLE IF NOT EXISTS sums (
    id INTEGER PRIMARY KEY,
    question BLOB NOT NULL,
    tier INTEGER NOT NULL,
    traces INTEGER NOT NULL,
    digest BLOB NOT NULL,
    state BLOB NOT NULL,
    UNIQUE (question, tier)
);

CREATE TABLE IF NOT EXISTS horizon (id INTEGER PRIMARY KEY CHECK (id = 1), time_ns INTEGER NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class ArchiveError(BridgeError):
    """The archive cannot be used just now."""


class ArchiveBusy(ArchiveError):
    """Another process holds the archive's lock."""


class ArchiveFile:
    """This is a connection to the archive's file, which threads may share and both sides of a fork may use."""

    def __init__(self, state: Path, busy_seconds: float = BUSY_SECONDS) -> None:
        self.path = state / FILE_NAME
        self._busy_seconds = busy_seconds
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        close_at_fork(self, self._lock)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """Run a block, which must not yield, in one transaction. Within another such block, it is part of that one."""
        with self._lock:
            if self._connection is not None and self._connection.in_transaction:
                yield self._connection
                return
            with self._connected() as connection:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                with connection:
                    yield connection

    @contextmanager
    def waiting_up_to(self, busy_seconds: float) -> Iterator[None]:
        """Wait this long for a lock in the transactions of a block."""
        with self._lock:
            usual_seconds = self._busy_seconds
            self._busy_seconds = busy_seconds
            self.close()
            try:
                yield
            finally:
                self._busy_seconds = usual_seconds
                self.close()

    def empty_journal(self) -> None:
        """Leave no copy of erased data in the journal, unless another process is reading it just now."""
        with self._connected() as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Close the connection. The next transaction opens another."""
        with self._lock:
            if self._connection is not None:
                with suppress(sqlite3.Error):
                    self._connection.close()
                self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                yield self._current_connection()
            except OSError as error:
                raise ArchiveError(f"cannot use the archive {self.path}: {error.strerror}") from error
            # SQLite's message may quote a damaged part of the file, and Python then fails to decode it.
            except (pyzstd.ZstdError, msgspec.DecodeError, UnicodeDecodeError) as error:
                raise self.damaged(error) from error
            except sqlite3.Error as error:
                if primary_code(error) == sqlite3.SQLITE_BUSY:
                    raise ArchiveBusy(f"the archive {self.path} is locked by another process") from error
                self.close()
                if primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    raise self.damaged(error) from error
                raise ArchiveError(f"cannot use the archive {self.path}: {error}") from error

    def damaged(self, cause: Exception) -> ArchiveError:
        """Return the error for a file whose content cannot be read."""
        return ArchiveError(f"the archive {self.path} is damaged ({cause}). Move it away, and a new one is made")

    def _current_connection(self) -> sqlite3.Connection:
        """Return a connection to the file that is at the path now, since the user may delete it at any time."""
        if self._connection is None or self._has_moved():
            self.close()
            _create_if_missing(self.path)
            self._inode = self.path.stat().st_ino
            self._connection = _connect(self.path, self._busy_seconds)
        return self._connection

    def _has_moved(self) -> bool:
        try:
            return self.path.stat().st_ino != self._inode
        except FileNotFoundError:
            return True


def _create_if_missing(path: Path) -> None:
    # The journal of a deleted archive may still be open in another process, and must not serve the new one.
    leftovers = [file for file in (Path(f"{path}-wal"), Path(f"{path}-shm")) if file.exists()]
    if path.exists():
        return
    for file in leftovers:
        file.unlink(missing_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True, parents=True)
    path.touch(0o600)


def _connect(path: Path, busy_seconds: float) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=busy_seconds, isolation_level=None, check_same_thread=False)
    try:
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")  # Erased summaries must not stay in free pages.
        connection.execute(f"PRAGMA journal_size_limit = {_JOURNAL_BYTES}")
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise ArchiveError(f"the archive {path} was written by a newer otel-bridge. Upgrade to use it")
        if version == 0:
            set_file_options(connection, _PAGE_BYTES, busy_seconds)
            connection.executescript(_SCHEMA)
    except BaseException:
        connection.close()
        raise
    return connection
