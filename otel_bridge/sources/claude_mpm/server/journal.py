"""The events that belong to open rounds, and where each session stands, in an SQLite file."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from otel_bridge.model.errors import BridgeError
from otel_bridge.sources.claude_mpm.assembly.session import Checkpoint
from otel_bridge.sources.claude_mpm.assembly.sessions import SESSIONS_REMEMBERED

FORMAT_VERSION = 1
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE events (line INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL, body BLOB NOT NULL);
    CREATE INDEX by_session ON events (session, line);
    CREATE TABLE sessions (serial INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT UNIQUE, state TEXT NOT NULL);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_BYTES_PER_READ = 4 * 1024 * 1024
_EVENTS_PER_READ = 1000


class JournalError(BridgeError):
    """The journal cannot be used just now. What it holds is safe."""


class Journal:
    """For one process at a time. Threads may share it."""

    def __init__(self, state: Path, max_mb: float, warn: Callable[[str], None]) -> None:
        self.path = state / "serve" / "events.db"
        self._max_mb = max_mb
        self._lock = threading.Lock()
        try:
            for folder in (state, self.path.parent):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._owner = FileLock(self.path.with_name("lock"), mode=0o600, thread_local=False)
            self._owner.acquire(timeout=0)
            self._db = self._open_or_renew(warn)
        except Timeout:
            message = f"another `otel-bridge serve` is using {self.path.parent}. One serves every project."
            raise BridgeError(message) from None
        except (OSError, sqlite3.Error) as error:
            raise JournalError(f"cannot use {self.path}: {error}") from error

    def append(self, session: str, body: bytes) -> None:
        with self._transaction() as db:
            (used,) = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
            if used + len(body) > self._max_mb * 2**20:
                raise JournalError(f"{self.path} is at its cap of {self._max_mb:g} MB (max_disk_mb)")
            db.execute("INSERT INTO events (session, body) VALUES (?, ?)", (session, body))

    def after(self, line: int) -> list[tuple[int, str, bytes]]:
        """The next few events, each with its line and its session."""
        rows = []
        size = 0
        with self._transaction() as db:
            cursor = db.execute("SELECT * FROM events WHERE line > ? ORDER BY line LIMIT ?", (line, _EVENTS_PER_READ))
            while size < _BYTES_PER_READ and (row := cursor.fetchone()):
                rows.append(row)
                size += len(row[2])
            cursor.close()
        return rows

    def states(self) -> list[tuple[str, str]]:
        with self._transaction() as db:
            return db.execute("SELECT session, state FROM sessions ORDER BY serial").fetchall()

    def settle(self, checkpoints: Iterable[tuple[str, Checkpoint | None]], last_line: int) -> None:
        """Save where sessions stand, and delete the events up to `last_line` that they need no more."""
        with self._transaction() as db:
            for session, checkpoint in checkpoints:
                needed = checkpoint.line if checkpoint and checkpoint.line is not None else last_line + 1
                db.execute("DELETE FROM events WHERE session = ? AND line < ?", (session, needed))
                if checkpoint is not None:
                    statement = "INSERT OR REPLACE INTO sessions (session, state) VALUES (?, ?)"
                    db.execute(statement, (session, json.dumps(checkpoint.state)))
            db.execute(
                """DELETE FROM sessions WHERE session NOT IN (SELECT session FROM events)
                AND serial <= (SELECT serial FROM sessions ORDER BY serial DESC LIMIT 1 OFFSET ?)""",
                (SESSIONS_REMEMBERED,),
            )
        with self._lock, suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or deleted events would live on in the log

    def close(self) -> None:
        with self._lock, suppress(sqlite3.Error):
            self._db.close()
        self._owner.release()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._db:
                yield self._db
        except sqlite3.Error as error:
            raise JournalError(f"cannot use {self.path}: {error}") from error

    def _open_or_renew(self, warn: Callable[[str], None]) -> sqlite3.Connection:
        try:
            return self._open()
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF not in _DAMAGE:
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
            if _pragma(db, "quick_check(1)") != "ok":
                raise sqlite3.DatabaseError("it fails SQLite's own check")
            if _pragma(db, "user_version") > FORMAT_VERSION:
                raise BridgeError(f"{self.path} was written by a newer otel-bridge. Upgrade to use it.")
            # In WAL mode this survives a killed process, and a power cut loses whole transactions only.
            for setting in ("auto_vacuum = FULL", "journal_mode = WAL", "synchronous = NORMAL", "secure_delete = ON"):
                _pragma(db, setting)
            if not _pragma(db, "user_version"):
                db.executescript(_SCHEMA)
        except BaseException:
            db.close()
            raise
        return db


def _pragma(db: sqlite3.Connection, text: str) -> Any:
    return (db.execute(f"PRAGMA {text}").fetchall() or [[None]])[0][0]
