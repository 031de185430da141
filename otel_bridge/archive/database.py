"""This module owns the format of the archive's SQLite file, and turns every failure into an `ArchiveError`."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from otel_bridge.model.errors import BridgeError

FILE_NAME = "archive.db"
FORMAT_VERSION = 1
BUSY_SECONDS = 2.0  # A transaction takes some milliseconds, so a longer lock is held by a suspended process.

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY,
    trace_id BLOB NOT NULL,
    session TEXT NOT NULL,
    end_ns INTEGER NOT NULL,
    job TEXT,                     -- the job that read it from files, or NULL for a live chunk
    version TEXT NOT NULL,        -- of the assembler
    text_expires_ns INTEGER,      -- NULL if the text stays as long as the spans, or is gone
    texts BLOB,
    spans BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS chunks_by_trace ON chunks (trace_id);
CREATE INDEX IF NOT EXISTS chunks_by_time ON chunks (end_ns);
CREATE INDEX IF NOT EXISTS chunks_by_job ON chunks (job) WHERE job IS NOT NULL;
CREATE INDEX IF NOT EXISTS chunks_by_expiry ON chunks (text_expires_ns) WHERE text_expires_ns IS NOT NULL;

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
    cost_is_lower_bound INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS rounds_by_trace ON rounds (trace_id);
CREATE INDEX IF NOT EXISTS rounds_by_start ON rounds (start_ns);
CREATE TABLE IF NOT EXISTS stale (trace_id BLOB PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY,
    state TEXT NOT NULL,          -- its size and time, and how it was read; empty if it must be read again
    job TEXT                      -- NULL for a file that is in none of our formats
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS files_by_job ON files (job);

CREATE TABLE IF NOT EXISTS horizon (id INTEGER PRIMARY KEY CHECK (id = 1), time_ns INTEGER NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class ArchiveError(BridgeError):
    """The archive cannot be used just now."""


@contextmanager
def transaction(state: Path, *, write: bool, busy_seconds: float = BUSY_SECONDS) -> Iterator[sqlite3.Connection]:
    """Open the archive for one transaction. No connection stays open, so none can cross a fork."""
    path = state / FILE_NAME
    try:
        connection = _connect(path, busy_seconds)
        try:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with connection:
                yield connection
        finally:
            connection.close()
    except (zlib.error, msgspec.DecodeError) as error:
        raise ArchiveError(_damaged(path, error)) from error
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise ArchiveError(_damaged(path, error)) from error
        raise ArchiveError(f"cannot use the archive {path}: {error}") from error


def _damaged(path: Path, error: Exception) -> str:
    return f"the archive {path} is damaged ({error}). Move it away, and a new one is made"


def _connect(path: Path, busy_seconds: float) -> sqlite3.Connection:
    try:
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(0o600)
    except OSError as error:
        raise ArchiveError(f"cannot make the archive {path}: {error.strerror}") from error

    connection = sqlite3.connect(path, timeout=busy_seconds, isolation_level=None)
    try:
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = ON")  # Erased summaries must not stay in free pages.
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise ArchiveError(f"the archive {path} was written by a newer otel-bridge. Upgrade to use it")
        if version == 0:
            connection.execute("PRAGMA auto_vacuum = FULL")
            connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript(_SCHEMA)
    except BaseException:
        connection.close()
        raise
    return connection
