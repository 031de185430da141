"""Keeps the events of open rounds, and a checkpoint of each session, in an SQLite file."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from otel_bridge.assembly.sessions import RESTING_SESSIONS_KEPT
from otel_bridge.model.errors import BridgeError
from otel_bridge.sources.claude_mpm.assembly.session import SessionCheckpoint

FORMAT_VERSION = 1
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE events (line INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL, body BLOB NOT NULL);
    CREATE INDEX by_session ON events (session, line);
    CREATE TABLE sessions (serial INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT UNIQUE, state TEXT NOT NULL);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
_PRAGMAS = (
    # The file shrinks as events go, so its size can be held against the cap.
    "auto_vacuum = FULL",
    # With these two, a killed process loses nothing, and a power cut loses whole transactions only.
    "journal_mode = WAL",
    "synchronous = NORMAL",
    # The text of a deleted event does not stay in the file.
    "secure_delete = ON",
)
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_PRIMARY_CODE_MASK = 0xFF
# A read holds the lock that posts wait for, and these keep it to some milliseconds and megabytes.
_EVENTS_PER_READ = 1000
_BYTES_PER_READ = 4 * 2**20


class EventJournalError(BridgeError):
    """The journal cannot be used just now. What it holds is safe."""


class StoredEvent(NamedTuple):
    """Holds one row of the journal. `body` is an `MpmEvent` as JSON."""

    line: int
    session: str
    body: bytes


class EventJournal:
    """Owns the journal's file, which only one process may use at a time. Threads may share it."""

    def __init__(self, state: Path, max_mb: float, warn: Callable[[str], None]) -> None:
        self.path = state / "serve" / "events.db"
        self._max_mb = max_mb
        self._thread_lock = threading.Lock()
        try:
            for folder in (state, self.path.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._process_lock = FileLock(self.path.with_name("lock"), mode=0o600, thread_local=False)
            self._process_lock.acquire(timeout=0)
            self._db = self._open_or_replace(warn)
        except Timeout:
            message = f"another `otel-bridge serve` is using {self.path.parent}. One serves every project."
            raise BridgeError(message) from None
        except (OSError, sqlite3.Error) as error:
            raise EventJournalError(f"cannot use {self.path}: {error}") from error

    def append(self, session: str, body: bytes) -> None:
        """Store an event under the next line number, unless the journal is at its cap."""
        with self._transaction() as db:
            used_bytes = _query_pragma(db, "page_count") * _query_pragma(db, "page_size")
            if used_bytes + len(body) > self._max_mb * 2**20:
                raise EventJournalError(f"{self.path} is at its cap of {self._max_mb:g} MB (max_disk_mb)")
            db.execute("INSERT INTO events (session, body) VALUES (?, ?)", (session, body))

    def events_after(self, line: int) -> list[StoredEvent]:
        """Return the next batch of events, in the order in which they were stored."""
        query = "SELECT line, session, body FROM events WHERE line > ? ORDER BY line LIMIT ?"
        events = []
        size = 0
        with self._transaction() as db, closing(db.execute(query, (line, _EVENTS_PER_READ))) as rows:
            for row in rows:
                event = StoredEvent(*row)
                events.append(event)
                size += len(event.body)
                if size >= _BYTES_PER_READ:
                    break
        return events

    def states(self) -> list[tuple[str, str]]:
        """Return each session with the state of its checkpoint as JSON, the oldest first."""
        with self._transaction() as db:
            return db.execute("SELECT session, state FROM sessions ORDER BY serial").fetchall()

    def save_checkpoints(self, checkpoints: Mapping[str, SessionCheckpoint | None], last_fed_line: int) -> None:
        """Save the checkpoints, and delete the fed events that they do not need. A forgotten session has None."""
        with self._transaction() as db:
            for session, checkpoint in checkpoints.items():
                first_needed_line = last_fed_line + 1
                if checkpoint is not None:
                    statement = "INSERT OR REPLACE INTO sessions (session, state) VALUES (?, ?)"
                    db.execute(statement, (session, json.dumps(checkpoint.state)))
                    if checkpoint.line is not None:
                        first_needed_line = checkpoint.line
                db.execute("DELETE FROM events WHERE session = ? AND line < ?", (session, first_needed_line))
            # The journal keeps no more idle sessions than the assembler does.
            db.execute(
                """DELETE FROM sessions WHERE session NOT IN (SELECT session FROM events)
                AND serial <= (SELECT serial FROM sessions ORDER BY serial DESC LIMIT 1 OFFSET ?)""",
                (RESTING_SESSIONS_KEPT,),
            )
        # Without this, deleted events would live on in the write-ahead log.
        with self._thread_lock, suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Close the file, and let another process use it."""
        with self._thread_lock, suppress(sqlite3.Error):
            self._db.close()
        self._process_lock.release()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._thread_lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            raise EventJournalError(f"cannot use {self.path}: {error}") from error

    def _open_or_replace(self, warn: Callable[[str], None]) -> sqlite3.Connection:
        """Open the journal. If SQLite says that it is damaged, move it aside and start a new one."""
        try:
            return self._open()
        except sqlite3.DatabaseError as error:
            # A failed check has no code, and neither has text in the file that is not UTF-8.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
            if code & _PRIMARY_CODE_MASK not in _DAMAGE_CODES:
                raise
            aside = self.path.replace(self.path.with_suffix(".damaged"))
            for suffix in ("-wal", "-shm"):
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            warn(f"{self.path} is damaged ({error}), and was moved to {aside.name}. The rounds open in it are lost.")
            return self._open()

    def _open(self) -> sqlite3.Connection:
        self.path.touch(0o600)
        db = sqlite3.connect(self.path, check_same_thread=False)
        try:
            if _query_pragma(db, "quick_check(1)") != "ok":
                raise sqlite3.DatabaseError("it fails SQLite's own check")
            version = _query_pragma(db, "user_version")
            if version > FORMAT_VERSION:
                raise BridgeError(f"{self.path} was written by a newer otel-bridge. Upgrade to use it.")
            for pragma in _PRAGMAS:
                db.execute(f"PRAGMA {pragma}").fetchall()
            if version == 0:
                db.executescript(_SCHEMA)
        except BaseException:
            db.close()
            raise
        return db


def _query_pragma(db: sqlite3.Connection, name: str) -> Any:
    rows = db.execute(f"PRAGMA {name}").fetchall()
    return rows[0][0]
