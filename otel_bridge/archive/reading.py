"""The views read rounds, traces and the state of history files from the archive here."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from otel_bridge import __version__
from otel_bridge.archive.chunks import decode_chunk, storable_time
from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.merging import merge_span
from otel_bridge.model.filters import Filters
from otel_bridge.model.rounds import RoundSummary, summarise_trace
from otel_bridge.model.span import Span

_TRACES_PER_TRANSACTION = 500  # Indexing these takes about 50 ms, for which writers have to wait.
_INSERT_ROUND = f"INSERT INTO rounds VALUES ({', '.join('?' * len(RoundSummary._fields))})"


@dataclass(frozen=True, slots=True)
class ArchiveReader:
    """Reads the archive. Every method may raise ArchiveError."""

    file: ArchiveFile

    def file_states(self) -> dict[str, str]:
        """Return the state in which each history file was last read, by its path."""
        with self.file.transaction(write=False) as connection:
            return {os.fsdecode(path): state for path, state in connection.execute("SELECT path, state FROM files")}

    def rounds(self, filters: Filters) -> list[RoundSummary]:
        """Return the rounds that pass the filters, the oldest first."""
        self._index_stale_traces()
        query = "SELECT * FROM rounds WHERE last_ns >= ? AND substr(session, 1, ?) = ? ORDER BY start_ns, trace_id"
        values = (storable_time(filters.since_ns), len(filters.session), filters.session)
        with self.file.transaction(write=False) as connection:
            rounds = map(RoundSummary._make, connection.execute(query, values))
            if not filters:
                return list(rounds)
            return [summary for summary in rounds if summary.passes(filters)]

    def traces(self, trace_ids: Iterable[bytes], *, with_text: bool) -> Iterator[list[Span]]:
        """Yield the spans of each of these traces, children before their parents where the source gave them so."""
        for trace_id in trace_ids:
            with self.file.transaction(write=False) as connection:
                spans = _load_trace(connection, trace_id, with_text)
            yield spans

    def live_root_ids(self) -> frozenset[bytes]:
        """Return the span ids of the rounds that live tracing has seen."""
        with self.file.transaction(write=False) as connection:
            return frozenset(span_id for (span_id,) in connection.execute("SELECT span_id FROM live_roots"))

    def superseded_among(self, span_ids: Iterable[bytes]) -> set[bytes]:
        """Return those of these spans whose work live tracing has archived under other ids."""
        with self.file.transaction(write=False) as connection:
            return _superseded_among(connection, span_ids)

    def files_of(self, trace_ids: Sequence[bytes], *, only_if_text_is_erased: bool) -> set[str]:
        """Return the paths of the files that these traces were read from. They may be gone."""
        jobs = "SELECT job FROM chunks WHERE trace_id = ? AND (texts IS NULL OR NOT ?)"
        query = f"SELECT path FROM files WHERE job IN ({jobs})"
        paths = set()
        with self.file.transaction(write=False) as connection:
            for trace_id in trace_ids:
                for (path,) in connection.execute(query, (trace_id, only_if_text_is_erased)):
                    paths.add(os.fsdecode(path))
        return paths

    def _index_stale_traces(self) -> None:
        with self.file.transaction(write=False) as connection:
            (count,) = connection.execute("SELECT count(*) FROM stale").fetchone()

        for _ in range(0, count, _TRACES_PER_TRANSACTION):
            with self.file.transaction(write=True) as connection:
                stale = connection.execute("SELECT trace_id FROM stale LIMIT ?", (_TRACES_PER_TRANSACTION,)).fetchall()
                connection.executemany("DELETE FROM stale WHERE trace_id = ?", stale)
                connection.executemany("DELETE FROM rounds WHERE trace_id = ?", stale)
                for (trace_id,) in stale:
                    if spans := _load_trace(connection, trace_id, with_text=False):
                        rows = map(_storable, summarise_trace(spans))
                        connection.executemany(_INSERT_ROUND, rows)


def _storable(summary: RoundSummary) -> RoundSummary:
    return summary._replace(
        start_ns=storable_time(summary.start_ns),
        end_ns=storable_time(summary.end_ns),
        last_ns=storable_time(summary.last_ns),
        waiting_ns=storable_time(summary.waiting_ns),
    )


def _load_trace(connection: sqlite3.Connection, trace_id: bytes, with_text: bool) -> list[Span]:
    """Merge the chunks of a trace. Those from files come first, and a later live span replaces no earlier one."""
    query = "SELECT job, version, spans, texts FROM chunks WHERE trace_id = ? ORDER BY job IS NULL, id"
    spans: dict[bytes, Span] = {}
    live_ids = set()
    file_version = ""
    for job, version, encoded, texts in connection.execute(query, (trace_id,)):
        decoded = decode_chunk(trace_id, encoded, texts if with_text else None)
        if job is not None:
            file_version = version
            spans.update({span.span_id: span for span in decoded})
            continue

        file_is_newer = file_version == __version__ != version
        for span in decoded:
            if span.span_id in live_ids:
                continue  # The worker repeats spans after a crash, and the backend has the first.
            live_ids.add(span.span_id)
            from_file = spans.get(span.span_id)
            spans[span.span_id] = merge_span(from_file, span, file_is_newer=file_is_newer) if from_file else span

    if live_ids:
        for span_id in _superseded_among(connection, spans.keys() - live_ids):
            del spans[span_id]
    return list(spans.values())


def _superseded_among(connection: sqlite3.Connection, span_ids: Iterable[bytes]) -> set[bytes]:
    query = "SELECT 1 FROM superseded WHERE span_id = ?"
    return {span_id for span_id in span_ids if connection.execute(query, (span_id,)).fetchone()}
