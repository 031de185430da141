"""Commands read rounds and traces from the archive here."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from otel_bridge.archive.chunks import storable_time
from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.index import index_stale_traces
from otel_bridge.archive.jobs import directory_from
from otel_bridge.archive.merging import load_trace, superseded_among
from otel_bridge.archive.tidying import used_bytes
from otel_bridge.model.filters import Filters
from otel_bridge.model.rounds import RoundSummary
from otel_bridge.model.span import Span


class ArchiveContents(NamedTuple):
    """Says how much the archive holds."""

    traces: int
    sessions: int
    oldest_ns: int
    size: int


class ArchiveReader(msgspec.Struct, frozen=True):
    """Reads the archive. Every method may raise ArchiveError."""

    file: ArchiveFile

    def rounds(self, filters: Filters) -> list[RoundSummary]:
        """Return the rounds that pass the filters, the oldest first."""
        index_stale_traces(self.file)
        query = "SELECT * FROM rounds WHERE last_ns >= ? AND substr(session, 1, ?) = ? ORDER BY start_ns, trace_id"
        values = (storable_time(filters.since_ns), len(filters.session), filters.session)
        with self.file.transaction(write=False) as connection:
            rounds = map(RoundSummary._make, connection.execute(query, values))
            if not filters:
                return list(rounds)
            return [summary for summary in rounds if summary.passes(filters)]

    def traces(
        self, trace_ids: Iterable[bytes], *, with_text: bool, with_exported: bool = True
    ) -> Iterator[list[Span]]:
        """Yield the spans of each of these traces, children before their parents where the source gave them so."""
        for trace_id in trace_ids:
            with self.file.transaction(write=False) as connection:
                spans = load_trace(connection, trace_id, with_text=with_text, with_exported=with_exported)
            yield spans

    def directory_of(self, trace_id: bytes) -> str:
        """Return the working directory of a trace's session, or an empty string."""
        query = "SELECT coalesce(max(directory), x'') FROM chunks WHERE trace_id = ?"
        with self.file.transaction(write=False) as connection:
            return directory_from(connection.execute(query, (trace_id,)).fetchone()[0])

    def traces_without_files(self) -> dict[bytes, str]:
        """Return the working directory of each agent's trace that no known file holds whole, by the trace's id."""
        query = """
            WITH whole AS (SELECT job FROM jobs WHERE is_whole)
            SELECT trace_id, max(directory) FROM chunks
            WHERE trace_id IN (SELECT trace_id FROM chunks WHERE job IS NULL OR job NOT IN whole)
                AND directory IS NOT NULL
            GROUP BY trace_id HAVING NOT max(coalesce(job IN whole, 0))
        """
        with self.file.transaction(write=False) as connection:
            return {trace_id: directory_from(directory) for trace_id, directory in connection.execute(query)}

    def live_root_ids(self) -> frozenset[bytes]:
        """Return the span ids of the rounds that live tracing has seen."""
        with self.file.transaction(write=False) as connection:
            return frozenset(span_id for (span_id,) in connection.execute("SELECT span_id FROM live_roots"))

    def superseded_among(self, span_ids: Iterable[bytes]) -> set[bytes]:
        """Return those of these spans whose work live tracing has archived under other ids."""
        with self.file.transaction(write=False) as connection:
            return superseded_among(connection, span_ids)

    def files_of(self, trace_ids: Sequence[bytes], *, only_if_text_is_erased: bool) -> set[str]:
        """Return the paths of the files that these traces were read from."""
        jobs = "SELECT job FROM chunks WHERE trace_id = ? AND (texts IS NULL OR NOT ?)"
        query = f"SELECT path FROM files WHERE job IN ({jobs})"
        paths = set()
        with self.file.transaction(write=False) as connection:
            for trace_id in trace_ids:
                for (path,) in connection.execute(query, (trace_id, only_if_text_is_erased)):
                    paths.add(os.fsdecode(path))
        return paths

    def is_empty(self) -> bool:
        with self.file.transaction(write=False) as connection:
            return connection.execute("SELECT 1 FROM chunks").fetchone() is None

    def contents(self) -> ArchiveContents:
        """Count what the archive holds, without writing to it."""
        query = "SELECT count(DISTINCT trace_id), count(DISTINCT nullif(session, '')), min(end_ns) FROM chunks"
        with self.file.transaction(write=False) as connection:
            traces, sessions, oldest_ns = connection.execute(query).fetchone()
            return ArchiveContents(traces, sessions, oldest_ns or 0, used_bytes(connection))
