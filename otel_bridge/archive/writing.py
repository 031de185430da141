"""Chunks enter the archive here, and leave it when they are too old or the file is too large."""

import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from otel_bridge import __version__
from otel_bridge.archive.chunks import Chunk, storable_time
from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.terms import Terms
from otel_bridge.model.times import HOUR
from otel_bridge.settings.load import ArchiveLimits

_DAY = 24 * HOUR
TEXT_DAYS = 30  # Claude Code keeps its own transcripts this long.
_MEGABYTE = 1024 * 1024
_SHARE_LEFT_AT_THE_CAP = 0.9  # Some room is made, so that not every later write has to make more.
TO_READ_AGAIN = ""


@dataclass(frozen=True, slots=True)
class ArchiveWriter:
    """Writes to the archive. Every method may raise ArchiveError."""

    file: ArchiveFile

    def add_live(self, chunks: Iterable[tuple[Chunk, Terms]]) -> None:
        """Append what live tracing has seen."""
        with self.file.transaction(write=True) as connection:
            for chunk, terms in chunks:
                _insert(connection, [chunk], None, terms)
                if terms.directory is not None:
                    rows = [(span_id, chunk.end_ns) for span_id in chunk.root_ids]
                    connection.executemany("INSERT OR IGNORE INTO live_roots VALUES (?, ?)", rows)

    def rule_out(self, span_ids: Iterable[bytes]) -> None:
        """Keep the spans with these ids out of every trace that live tracing has seen."""
        rows = [(span_id, time.time_ns()) for span_id in span_ids]
        with self.file.transaction(write=True) as connection:
            connection.executemany("INSERT OR IGNORE INTO superseded VALUES (?, ?)", rows)

    def replace_job(self, job: str, chunks: Sequence[Chunk], files: Mapping[str, str], terms: Terms) -> None:
        """Store all that one job has read, and the state in which it found each of its files."""
        sessions_by_trace = defaultdict(set)
        for chunk in chunks:
            sessions_by_trace[chunk.trace_id].add(chunk.session)

        with self.file.transaction(write=True) as connection:
            copies = set()
            for trace_id, sessions in sessions_by_trace.items():
                query = "SELECT DISTINCT session FROM chunks WHERE trace_id = ? AND job IS NOT NULL"
                owners = {session for (session,) in connection.execute(query, (trace_id,))}
                if owners and owners.isdisjoint(sessions):
                    copies.add(trace_id)  # A fork has a poorer copy of a round whose original has been deleted.
                elif owners:
                    connection.execute("DELETE FROM chunks WHERE trace_id = ? AND job IS NOT NULL", (trace_id,))
            _drop_what_an_older_assembler_made(connection, chunks)
            _insert(connection, [chunk for chunk in chunks if chunk.trace_id not in copies], job, terms)
            _note_files(connection, files, job)

    def note_foreign_files(self, files: Mapping[str, str]) -> None:
        """Remember files that no job reads, so that they are not opened again until they change."""
        with self.file.transaction(write=True) as connection:
            _note_files(connection, files, None)

    def tidy(self, limits: ArchiveLimits) -> int:
        """Erase old summaries, and drop what is too old or over the cap. Return the horizon that the cap sets, or 0."""
        now_ns = time.time_ns()
        with self.file.transaction(write=True) as connection:
            changes_before = connection.total_changes
            query = "UPDATE chunks SET texts = NULL, text_expires_ns = NULL WHERE text_expires_ns < ?"
            connection.execute(query, (now_ns,))
            _drop(connection, "expires_ns < ?", now_ns)
            if limits.days:
                _drop(connection, "end_ns < ? AND expires_ns IS NULL", horizon_of(limits.days))
            horizon_ns = self._keep_under_the_cap(connection, limits.megabytes * _MEGABYTE)
            has_erased = connection.total_changes > changes_before
            if has_erased:
                for table in ("live_roots", "superseded"):
                    connection.execute(
                        f"DELETE FROM {table} WHERE time_ns < (SELECT min(end_ns) FROM chunks) - ?", (_DAY,)
                    )
        if has_erased:
            self.file.empty_journal()
        return horizon_ns

    def _keep_under_the_cap(self, connection: sqlite3.Connection, cap: float) -> int:
        """Drop the oldest chunks until the rest fit. Return the time before which nothing fits, or 0."""
        if _used_bytes(connection) < cap / 2:
            connection.execute("DELETE FROM horizon")  # The user has raised the cap.

        while (used := _used_bytes(connection)) > cap:
            (count,) = connection.execute("SELECT count(*) FROM chunks").fetchone()
            if not count:
                break
            kept = int(count * cap / used * _SHARE_LEFT_AT_THE_CAP)
            query = "SELECT end_ns FROM chunks ORDER BY end_ns DESC LIMIT 1 OFFSET ?"
            (newest_dropped_ns,) = connection.execute(query, (kept,)).fetchone()
            connection.execute("INSERT OR REPLACE INTO horizon VALUES (1, ?)", (newest_dropped_ns + 1,))
            _drop(connection, "end_ns < ?", newest_dropped_ns + 1)

        (horizon_ns,) = connection.execute("SELECT coalesce(max(time_ns), 0) FROM horizon").fetchone()
        return int(horizon_ns)


def horizon_of(days: float) -> int:
    """Return the time before which spans are older than this many days."""
    return max(time.time_ns() - int(days * _DAY), 0)


def _used_bytes(connection: sqlite3.Connection) -> int:
    pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    query = f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}"
    return int(connection.execute(query).fetchone()[0])


def _insert(connection: sqlite3.Connection, chunks: Sequence[Chunk], job: str | None, terms: Terms) -> None:
    now_ns = time.time_ns()
    directory = None if terms.directory is None else terms.directory.encode(errors="surrogatepass")
    rows = []
    for chunk in chunks:
        texts: bytes | None = chunk.texts
        end_ns = min(chunk.end_ns, now_ns)
        expires_ns = storable_time(end_ns + int(terms.days * _DAY)) if terms.has_own_days else None
        text_expires_ns = None if terms.keeps_text else end_ns + TEXT_DAYS * _DAY
        if text_expires_ns is not None and text_expires_ns < now_ns:
            texts = None
            text_expires_ns = None
        place = (chunk.trace_id, chunk.session, chunk.end_ns)
        rows.append((*place, job, __version__, directory, expires_ns, text_expires_ns, texts, chunk.spans))
    connection.executemany("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
    _mark_stale(connection, {chunk.trace_id for chunk in chunks})


def _mark_stale(connection: sqlite3.Connection, trace_ids: Iterable[bytes]) -> None:
    connection.executemany("INSERT OR IGNORE INTO stale VALUES (?)", [(trace_id,) for trace_id in trace_ids])


def _note_files(connection: sqlite3.Connection, files: Mapping[str, str], job: str | None) -> None:
    rows = [(os.fsencode(path), state, job) for path, state in files.items()]
    connection.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", rows)


def _drop_what_an_older_assembler_made(connection: sqlite3.Connection, chunks: Sequence[Chunk]) -> None:
    """Drop the traces that these sessions no longer give. Work from before the files now begin stays."""
    if not chunks:
        return
    first_ns = min(chunk.end_ns for chunk in chunks)
    last_ns = max(chunk.end_ns for chunk in chunks)
    for session in {chunk.session for chunk in chunks}:
        outdated = "end_ns BETWEEN ? AND ? AND session = ? AND job IS NOT NULL AND version != ?"
        _delete(connection, outdated, (first_ns, last_ns, session, __version__))


def _drop(connection: sqlite3.Connection, condition: str, time_ns: int) -> None:
    """Drop old chunks. Their files are read again, since they may still hold that work."""
    jobs = f"SELECT job FROM chunks WHERE {condition}"
    traces = f"SELECT trace_id FROM chunks WHERE {condition}"
    connection.execute(f"UPDATE files SET state = ? WHERE job IN ({jobs})", (TO_READ_AGAIN, time_ns))
    connection.execute(f"DELETE FROM rounds WHERE trace_id IN ({traces})", (time_ns,))
    _delete(connection, condition, (time_ns,))


def _delete(connection: sqlite3.Connection, condition: str, values: Sequence[object]) -> None:
    connection.execute(f"INSERT OR IGNORE INTO stale SELECT trace_id FROM chunks WHERE {condition}", values)
    connection.execute(f"DELETE FROM chunks WHERE {condition}", values)
