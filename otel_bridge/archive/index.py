"""The table of rounds is an index of the chunks. It lets a view choose rounds without decoding their spans."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any
from zlib import crc32

import msgspec

from otel_bridge.archive.chunks import Chunk, storable_time
from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.merging import load_trace
from otel_bridge.model.rounds import RoundSummary, summarise_trace

_TRACES_PER_TRANSACTION = 200  # Indexing these takes about 50 ms, for which writers have to wait.
_IDS_PER_STATEMENT = 500  # Before version 3.32, SQLite takes at most 999 parameters.
_INSERT_ROUND = f"INSERT INTO rounds VALUES ({', '.join('?' * len(RoundSummary._fields))})"


class _IndexedTrace(msgspec.Struct):
    """Holds the rounds of a trace, and the encoded spans of all its chunks."""

    trace_id: bytes
    rounds: Sequence[RoundSummary]
    bodies: Sequence[bytes]


def execute_for_traces(connection: sqlite3.Connection, statement: str, trace_ids: Iterable[bytes]) -> list[Any]:
    """Run a statement whose `{}` stands for a list of trace ids, and return its rows."""
    rows = []
    remaining = iter(trace_ids)
    while some := list(islice(remaining, _IDS_PER_STATEMENT)):
        rows += connection.execute(statement.format(", ".join("?" * len(some))), some).fetchall()
    return rows


def mark_stale(connection: sqlite3.Connection, trace_ids: Iterable[bytes]) -> None:
    """Have the next reader index these traces again."""
    connection.executemany("INSERT OR IGNORE INTO stale VALUES (?)", [(trace_id,) for trace_id in trace_ids])


def delete_chunks(connection: sqlite3.Connection, condition: str, values: Sequence[object]) -> None:
    """Delete the chunks that meet an SQL condition, and mark their traces as stale."""
    connection.execute(f"INSERT OR IGNORE INTO stale SELECT trace_id FROM chunks WHERE {condition}", values)
    connection.execute(f"DELETE FROM chunks WHERE {condition}", values)


def index_new_traces(connection: sqlite3.Connection, chunks: Sequence[Chunk]) -> None:
    """Index each chunk that was just stored and is a whole trace, and mark the other traces as stale."""
    query = "SELECT trace_id FROM chunks WHERE trace_id IN ({}) GROUP BY trace_id HAVING count(*) > 1"
    in_parts = {trace_id for (trace_id,) in execute_for_traces(connection, query, {each.trace_id for each in chunks})}
    whole = []
    others = []
    for chunk in chunks:
        if chunk.rounds and chunk.trace_id not in in_parts:
            whole.append(_IndexedTrace(chunk.trace_id, chunk.rounds, [chunk.spans]))
        else:
            others.append(chunk.trace_id)
    _replace_rounds(connection, whole)
    if others:
        mark_stale(connection, others)


def index_stale_traces(file: ArchiveFile) -> None:
    """Bring the index up to date with all that was written before this call."""
    with file.transaction(write=False) as connection:
        stale = [trace_id for (trace_id,) in connection.execute("SELECT trace_id FROM stale")]

    for start in range(0, len(stale), _TRACES_PER_TRANSACTION):
        with file.transaction(write=True) as connection:
            for trace_id in stale[start : start + _TRACES_PER_TRANSACTION]:
                spans = load_trace(connection, trace_id, with_text=False)
                rows = connection.execute("SELECT spans FROM chunks WHERE trace_id = ? ORDER BY id", (trace_id,))
                bodies = [body for (body,) in rows]
                _replace_rounds(connection, [_IndexedTrace(trace_id, summarise_trace(spans) if spans else [], bodies)])


def _replace_rounds(connection: sqlite3.Connection, traces: Sequence[_IndexedTrace]) -> None:
    trace_ids = [trace.trace_id for trace in traces]
    execute_for_traces(connection, "DELETE FROM stale WHERE trace_id IN ({})", trace_ids)
    execute_for_traces(connection, "DELETE FROM rounds WHERE trace_id IN ({})", trace_ids)
    rows = []
    for trace in traces:
        revision = 1 + crc32(b"".join(trace.bodies))
        rows += [_storable(summary, revision) for summary in trace.rounds]
    connection.executemany(_INSERT_ROUND, rows)


def _storable(summary: RoundSummary, revision: int) -> RoundSummary:
    return summary._replace(
        start_ns=storable_time(summary.start_ns),
        end_ns=storable_time(summary.end_ns),
        last_ns=storable_time(summary.last_ns),
        waiting_ns=storable_time(summary.waiting_ns),
        revision=revision,
    )
