"""Chunks enter the archive here."""

import os
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from otel_bridge import __version__
from otel_bridge.archive.chunks import Chunk, storable_time
from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.index import delete_chunks, execute_for_traces, index_new_traces, mark_stale
from otel_bridge.archive.jobs import JobRecord, stored_directory
from otel_bridge.archive.terms import DAY, TEXT_DAYS, Terms

_INSERT_CHUNK = "INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
_NOTE_JOB = "INSERT OR REPLACE INTO jobs VALUES (?, ?, ?, 1, ?, ?)"
_NOTE_FILE = "INSERT OR REPLACE INTO files VALUES (?, ?, ?)"

_Row = tuple[object, ...]


class JobUpdate(msgspec.Struct, frozen=True):
    """Holds all that is stored of one reading of a job."""

    record: JobRecord
    terms: Terms
    file_states: Mapping[str, str]  # by the files' paths
    chunks: Sequence[Chunk]
    tail: Sequence[Chunk]  # These came after the checkpoint, so the next reading gives them again.

    @property
    def all_chunks(self) -> list[Chunk]:
        return [*self.chunks, *self.tail]


class ArchiveWriter(msgspec.Struct, frozen=True):
    """Writes to the archive. Every method is one transaction, and may raise ArchiveError."""

    file: ArchiveFile

    def add_live(self, chunks: Iterable[tuple[Chunk, Terms]]) -> None:
        """Append what live tracing has seen."""
        with self.file.transaction(write=True) as connection:
            for chunk, terms in chunks:
                connection.executemany(_INSERT_CHUNK, _chunk_rows([chunk], None, terms))
                mark_stale(connection, [chunk.trace_id])
                if terms.directory is not None:
                    rows = [(span_id, chunk.end_ns) for span_id in chunk.root_ids]
                    connection.executemany("INSERT OR IGNORE INTO live_roots VALUES (?, ?)", rows)

    def rule_out(self, span_ids: Iterable[bytes]) -> None:
        """Keep the spans with these ids out of every trace that live tracing has seen."""
        rows = [(span_id, time.time_ns()) for span_id in span_ids]
        with self.file.transaction(write=True) as connection:
            connection.executemany("INSERT OR IGNORE INTO superseded VALUES (?, ?)", rows)

    def replace_jobs(self, updates: Iterable[JobUpdate]) -> None:
        """Store readings of jobs' files from their start. Their traces replace those of earlier readings.

        A statement takes as long as storing a small job does, so the jobs share them.
        """
        with self.file.transaction(write=True) as connection:
            for together in _without_shared_traces(updates):
                copies = _drop_earlier_readings(connection, together)
                _drop_what_an_older_assembler_made(connection, together)
                # What is left of an earlier tail has gone from the files, and the next reading must not drop it.
                keys = [(update.record.key,) for update in together]
                connection.executemany("UPDATE chunks SET is_tail = 0 WHERE job = ? AND is_tail", keys)
                _store(connection, together, copies)

    def extend_job(self, update: JobUpdate, checkpoint: bytes) -> bool:
        """Store a reading that went on from a checkpoint. Return False if another process has moved that on."""
        key = update.record.key
        with self.file.transaction(write=True) as connection:
            query = "SELECT 1 FROM jobs WHERE job = ? AND checkpoint = ?"
            if not connection.execute(query, (key, checkpoint)).fetchone():
                return False
            delete_chunks(connection, "job = ? AND is_tail", [(key,)])
            _store(connection, [update], set())
        return True

    def remove_project(self, directory: str) -> None:
        """Remove all sessions of a working directory for which the archive has been turned off."""
        values = (stored_directory(directory),)
        with self.file.transaction(write=True) as connection:
            traces = "SELECT trace_id FROM chunks WHERE directory = ?"
            connection.execute(f"DELETE FROM rounds WHERE trace_id IN ({traces})", values)
            delete_chunks(connection, "directory = ?", [values])
            connection.execute("DELETE FROM files WHERE job IN (SELECT job FROM jobs WHERE directory = ?)", values)
            connection.execute("DELETE FROM jobs WHERE directory = ?", values)
            connection.execute("DELETE FROM sums")

    def note_foreign_files(self, file_states: Mapping[str, str]) -> None:
        """Remember files that no job reads, so that they are not opened again until they change."""
        with self.file.transaction(write=True) as connection:
            connection.executemany(_NOTE_FILE, _file_rows(file_states, None))

    def note_deleted_files(self, paths: Iterable[str]) -> None:
        """Forget files that are gone. Their spans stay, and `import` takes them from here from now on."""
        rows = [(os.fsencode(path),) for path in paths]
        with self.file.transaction(write=True) as connection:
            its_job = "SELECT job FROM files WHERE path = ?"
            connection.executemany(f"UPDATE jobs SET is_whole = 0, checkpoint = x'' WHERE job IN ({its_job})", rows)
            connection.executemany("DELETE FROM files WHERE path = ?", rows)
            connection.execute("DELETE FROM jobs WHERE job NOT IN (SELECT job FROM files WHERE job IS NOT NULL)")


def _without_shared_traces(updates: Iterable[JobUpdate]) -> Iterator[list[JobUpdate]]:
    """Yield runs of jobs that do not depend on each other. A fork must find its original's traces stored."""
    together: list[JobUpdate] = []
    taken: set[bytes | str] = set()
    for update in updates:
        own: set[bytes | str] = {update.record.key, *(chunk.trace_id for chunk in update.all_chunks)}
        if not taken.isdisjoint(own):
            yield together
            together = []
            taken = set()
        together.append(update)
        taken |= own
    if together:
        yield together


def _drop_earlier_readings(connection: sqlite3.Connection, updates: Sequence[JobUpdate]) -> set[bytes]:
    """Drop the file chunks of these jobs' traces. Return the traces that stay, because other sessions own them."""
    sessions_by_trace = defaultdict(set)
    for update in updates:
        for chunk in update.all_chunks:
            sessions_by_trace[chunk.trace_id].add(chunk.session)

    query = "SELECT DISTINCT trace_id, session FROM chunks WHERE trace_id IN ({}) AND job IS NOT NULL"
    owners_by_trace = defaultdict(set)
    for trace_id, session in execute_for_traces(connection, query, sessions_by_trace):
        owners_by_trace[trace_id].add(session)

    copies = set()
    for trace_id, owners in owners_by_trace.items():
        if owners.isdisjoint(sessions_by_trace[trace_id]):
            copies.add(trace_id)  # A fork has a poorer copy of a round whose original has been deleted.
        else:
            delete_chunks(connection, "trace_id = ? AND job IS NOT NULL", [(trace_id,)])
    return copies


def _store(connection: sqlite3.Connection, updates: Sequence[JobUpdate], left_out: set[bytes]) -> None:
    stored = []
    chunk_rows = []
    job_rows = []
    file_rows = []
    for update in updates:
        key, directory, how_read, read_whole_at_ns, checkpoint = update.record
        chunks = [chunk for chunk in update.chunks if chunk.trace_id not in left_out]
        tail = [chunk for chunk in update.tail if chunk.trace_id not in left_out]
        stored += chunks + tail
        chunk_rows += _chunk_rows(chunks, key, update.terms)
        if tail:
            chunk_rows += _chunk_rows(tail, key, update.terms, is_tail=True)
        job_rows.append((key, stored_directory(directory), how_read, read_whole_at_ns, checkpoint))
        file_rows += _file_rows(update.file_states, key)

    connection.executemany(_INSERT_CHUNK, chunk_rows)
    index_new_traces(connection, stored)
    connection.executemany(_NOTE_JOB, job_rows)
    connection.executemany(_NOTE_FILE, file_rows)


def _chunk_rows(chunks: Sequence[Chunk], job: str | None, terms: Terms, *, is_tail: bool = False) -> list[_Row]:
    now_ns = time.time_ns()
    origin = (job, is_tail, __version__, None if terms.directory is None else stored_directory(terms.directory))
    rows: list[_Row] = []
    for chunk in chunks:
        texts: bytes | None = chunk.texts
        end_ns = min(chunk.end_ns, now_ns)
        expires_ns = storable_time(end_ns + int(terms.days * DAY)) if terms.has_own_days else None
        text_expires_ns = None if terms.keeps_text else end_ns + TEXT_DAYS * DAY
        if text_expires_ns is not None and text_expires_ns < now_ns:
            texts = None
            text_expires_ns = None
        place = (chunk.trace_id, chunk.session, chunk.end_ns)
        rows.append((*place, *origin, expires_ns, text_expires_ns, chunk.spans, texts))
    return rows


def _file_rows(file_states: Mapping[str, str], job: str | None) -> list[_Row]:
    return [(os.fsencode(path), state, job) for path, state in file_states.items()]


def _drop_what_an_older_assembler_made(connection: sqlite3.Connection, updates: Sequence[JobUpdate]) -> None:
    """Drop the traces that these sessions no longer give. Work from before the files now begin stays."""
    values = []
    for update in updates:
        ends_ns = [chunk.end_ns for chunk in update.all_chunks]
        for session in {chunk.session for chunk in update.all_chunks}:
            values.append((min(ends_ns), max(ends_ns), session, __version__))
    # The plus keeps SQLite from searching by time, which would pass all sessions that ran side by side.
    delete_chunks(connection, "+end_ns BETWEEN ? AND ? AND session = ? AND job IS NOT NULL AND version != ?", values)
