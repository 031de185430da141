"""Chunks leave the archive here, when they are too old or the file is too large."""

import sqlite3
import time

from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.index import delete_chunks
from otel_bridge.archive.jobs import TO_READ_AGAIN
from otel_bridge.archive.terms import DAY
from otel_bridge.settings.load import ArchiveLimits

MEGABYTE = 1024 * 1024
_SHARE_LEFT_AT_THE_CAP = 0.9  # Some room is made, so that not every later write has to make more.


def tidy(file: ArchiveFile, limits: ArchiveLimits) -> int:
    """Erase old summaries, and drop what is too old or over the cap. Return the horizon that the cap sets, or 0."""
    now_ns = time.time_ns()
    with file.transaction(write=True) as connection:
        changes_before = connection.total_changes
        query = "UPDATE chunks SET texts = NULL, text_expires_ns = NULL WHERE text_expires_ns < ?"
        connection.execute(query, (now_ns,))
        _drop(connection, "expires_ns < ?", now_ns)
        if limits.days:
            _drop(connection, "end_ns < ? AND expires_ns IS NULL", horizon_of(limits.days))
        horizon_ns = _keep_under_the_cap(connection, limits.megabytes * MEGABYTE)
        has_erased = connection.total_changes > changes_before
    if has_erased:
        file.empty_journal()
    return horizon_ns


def horizon_of(days: float) -> int:
    """Return the time before which spans are older than this many days."""
    return max(time.time_ns() - int(days * DAY), 0)


def used_bytes(connection: sqlite3.Connection) -> int:
    """Return the size that the file has once its journal has been written into it."""
    pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    query = f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}"
    return int(connection.execute(query).fetchone()[0])


def _keep_under_the_cap(connection: sqlite3.Connection, cap: float) -> int:
    """Drop the oldest chunks until the rest fit. Return the time before which nothing fits, or 0."""
    if used_bytes(connection) < cap / 2:
        connection.execute("DELETE FROM horizon")  # The user has raised the cap.
    if used_bytes(connection) > cap:
        connection.execute("DELETE FROM sums")

    while (used := used_bytes(connection)) > cap:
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


def _drop(connection: sqlite3.Connection, condition: str, time_ns: int) -> None:
    """Drop old chunks with all that was derived from them. Their files are read again, which may still hold them."""
    if not connection.execute(f"SELECT 1 FROM chunks WHERE {condition}", (time_ns,)).fetchone():
        return
    jobs = f"SELECT job FROM chunks WHERE {condition}"
    traces = f"SELECT trace_id FROM chunks WHERE {condition}"
    connection.execute(f"UPDATE files SET state = ? WHERE job IN ({jobs})", (TO_READ_AGAIN, time_ns))
    connection.execute(f"UPDATE jobs SET checkpoint = x'' WHERE job IN ({jobs})", (time_ns,))
    connection.execute(f"DELETE FROM rounds WHERE trace_id IN ({traces})", (time_ns,))
    connection.execute("DELETE FROM sums")
    delete_chunks(connection, condition, [(time_ns,)])
    for table in ("live_roots", "superseded"):
        connection.execute(f"DELETE FROM {table} WHERE time_ns < (SELECT min(end_ns) FROM chunks)")
