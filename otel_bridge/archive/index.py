"""The table of rounds is an index of the chunks. It lets a view choose rounds without decoding their spans."""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

from otel_bridge.archive.chunks import Chunk, RoundRow, round_rows
from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.merging import load_trace
from otel_bridge.model.rounds import RoundSummary

_TRACES_PER_TRANSACTION = 200  # Indexing these takes about 50 ms, for which writers have to wait.
_IDS_PER_STATEMENT = 500  # Before version 3.32, SQLite takes at most 999 parameters.
_INSERT_ROUND = f"INSERT INTO rounds VALUES ({', '.join('?' * len(RoundSummary._fields))})"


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


def delete_chunks(connection: sqlite3.Connection, condition: str, values: Sequence[Sequence[object]]) -> None:
    """Delete the chunks that meet an SQL condition with any of these sets of values, and mark their traces as stale."""
    connection.executemany(f"INSERT OR IGNORE INTO stale SELECT trace_id FROM chunks WHERE {condition}", values)
    connection.executemany(f"DELETE FROM chunks WHERE {condition}", values)


def index_new_traces(connection: sqlite3.Connection, chunks: Sequence[Chunk]) -> None:
    """Index each chunk that was just stored and is a whole trace, and mark the other traces as stale."""
    query = "SELECT trace_id FROM chunks WHERE trace_id IN ({}) GROUP BY trace_id HAVING count(*) > 1"
    in_parts = {trace_id for (trace_id,) in execute_for_traces(connection, query, {each.trace_id for each in chunks})}
    whole = []
    rows: list[RoundRow] = []
    others = []
    for chunk in chunks:
        if chunk.rounds and chunk.trace_id not in in_parts:
            whole.append(chunk.trace_id)
            rows += chunk.rounds
        else:
            others.append(chunk.trace_id)
    _replace_rounds(connection, whole, rows)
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
                _replace_rounds(connection, [trace_id], round_rows(spans, bodies) if spans else [])


def _replace_rounds(connection: sqlite3.Connection, trace_ids: Sequence[bytes], rows: Sequence[RoundRow]) -> None:
    execute_for_traces(connection, "DELETE FROM stale WHERE trace_id IN ({})", trace_ids)
    execute_for_traces(connection, "DELETE FROM rounds WHERE trace_id IN ({})", trace_ids)
    connection.executemany(_INSERT_ROUND, rows)
