"""Moves a damaged outbox aside, and carries over all that can still be read."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from zlib import crc32

from filelock import FileLock

from otel_bridge.delivery.outbox import ADDED, DROPPED, count, insert_batch

_FURTHEST_JUMP = 1 << 20


def rebuild(path: Path, inode: int, connect: Callable[[Path], sqlite3.Connection]) -> None:
    with FileLock(path.with_suffix(".repair.lock")):
        if path.stat().st_ino != inode:
            return  # another process was quicker
        aside = path.with_name(f"{path.stem}-damaged-{time.time_ns()}{path.suffix}")
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").replace(f"{aside}{suffix}")
        path.touch(0o600)
        with closing(sqlite3.connect(aside)) as old, closing(connect(path)) as new:
            _rows(old, "PRAGMA writable_schema = ON")  # lets SQLite read a file that was cut short
            new.execute("BEGIN IMMEDIATE")
            with new:
                _carry_over(old, new, f"the outbox was damaged; its remains are in {aside.name}")


def _carry_over(old: sqlite3.Connection, new: sqlite3.Connection, reason: str) -> None:
    missing: dict[str, int] = {}
    for destination, fate, why, spans in _rows(old, "SELECT destination, fate, reason, spans FROM tally"):
        if isinstance(spans, int):
            count(new, destination, fate, spans, why)
            missing[destination] = missing.get(destination, 0) + (spans if fate == ADDED else -spans)
    for destination, spans, checksum, refusal, body in _batches(old):
        if isinstance(body, bytes) and crc32(body) == checksum:
            insert_batch(new, destination, spans, body, refusal)
            if destination in missing:
                missing[destination] -= spans
            else:
                count(new, destination, ADDED, spans)
    new.executemany("INSERT OR IGNORE INTO ledger VALUES (?)", _rows(old, "SELECT key FROM ledger"))
    # A count of 0 still shows in `status`, for the case that the counts themselves were lost.
    for destination, spans in (missing or {"": 0}).items():
        if spans > 0 or not missing:
            count(new, destination, DROPPED, spans, reason)


def _batches(old: sqlite3.Connection) -> Iterator[Any]:
    """Row by row, jumping over the parts that cannot be read."""
    last, jump = 0, 1
    while jump < _FURTHEST_JUMP:
        try:
            query = "SELECT id, destination, spans, checksum, refusal, body FROM batches WHERE id > ? ORDER BY id"
            row = old.execute(query + " LIMIT 1", (last,)).fetchone()
        except sqlite3.Error:
            last, jump = last + 1 + jump // 1000, jump + 1 + jump // 1000
            continue
        if row is None or row[0] <= last:
            return
        last, jump = row[0], 1
        yield row[1:]


def _rows(old: sqlite3.Connection, query: str) -> list[Any]:
    rows = []
    with suppress(sqlite3.Error):
        for row in old.execute(query):
            rows.append(row)
    return rows
