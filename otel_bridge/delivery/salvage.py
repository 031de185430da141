"""Moves a damaged outbox aside, and carries over all that can still be read.

A note on disk joins the two steps, so that a repair that is killed or finds the disk full is taken up again.
"""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from zlib import crc32

from otel_bridge.delivery.database import first_page, folder_lock, repair_note
from otel_bridge.delivery.outbox import ADDED, DELIVERED, DROPPED, REJECTED, count, insert_batch

_FURTHEST_JUMP = 1 << 20
_UNREADABLE = (sqlite3.Error, UnicodeDecodeError)
_TALLY = "SELECT destination, fate, reason, spans FROM tally"
_BATCHES = "SELECT id, destination, spans, checksum, refusal, body FROM batches"
_PAGE_COUNT = slice(28, 32)  # in SQLite's header. With 0 there, it goes by the size of the file.


def move_aside(path: Path, inode: int) -> None:
    with folder_lock(path, alone=True):
        if _has_moved(path, inode):
            return  # another process was quicker
        aside = path.with_name(f"{path.stem}-damaged-{time.time_ns()}{path.suffix}")
        repair_note(path).write_text(aside.name)
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").replace(f"{aside}{suffix}")


def carry_over(path: Path, inode: int, new: sqlite3.Connection) -> list[str]:
    """Returns the reason under which losses were counted, unless another process did the work."""
    note = repair_note(path)
    reasons = []
    with folder_lock(path, alone=True):
        if _has_moved(path, inode):
            return []  # `new` is the damaged file, opened just before it was moved
        name = note.read_text(errors="replace") if note.exists() else ""
        aside = next((file for file in path.parent.iterdir() if file.name == name), None)
        new.execute("BEGIN IMMEDIATE")
        with new:
            # Nobody writes to the new file while the note is there, so a count in it shows that this was done.
            if aside and not new.execute(_TALLY).fetchone():
                reasons.append(f"the outbox was damaged; its remains are in {name}")
                with closing(_open_remains(aside)) as old:
                    _copy(old, new, reasons[0])
        note.unlink(missing_ok=True)
    return reasons


def _has_moved(path: Path, inode: int) -> bool:
    return not path.exists() or path.stat().st_ino != inode


def _open_remains(path: Path) -> sqlite3.Connection:
    old = _open_leniently(path)
    try:
        old.execute(f"{_TALLY} LIMIT 0")
        old.execute(f"{_BATCHES} LIMIT 0")
    except _UNREADABLE:
        old.close()
        page = bytearray(first_page())
        page[_PAGE_COUNT] = bytes(4)
        with path.open("r+b") as file:
            file.write(page)
        old = _open_leniently(path)
    _rows(old, "BEGIN IMMEDIATE")  # waits for a process that was writing when the file moved
    return old


def _open_leniently(path: Path) -> sqlite3.Connection:
    old = sqlite3.connect(path, isolation_level=None)
    old.text_factory = lambda data: data.decode(errors="replace")
    _rows(old, "PRAGMA writable_schema = ON")  # lets SQLite read a file that was cut short
    return old


def _copy(old: sqlite3.Connection, new: sqlite3.Connection, reason: str) -> None:
    missing: Counter[str] = Counter()
    counted = set()
    for destination, fate, why, spans in _rows(old, _TALLY):
        is_sound = _are(str, destination, why) and _are(int, spans) and spans >= 0
        if is_sound and fate in (ADDED, DELIVERED, REJECTED, DROPPED):
            count(new, destination, fate, spans, why if fate in (REJECTED, DROPPED) else "")
            missing[destination] += spans if fate == ADDED else -spans
            if fate == ADDED:
                counted.add(destination)
    has_gaps = False
    for batch_id, destination, spans, checksum, refusal, body in _batches(old):
        if _are(bytes, body) and crc32(body) == checksum and _are(str, destination) and _are(int, spans) and spans > 0:
            # Under its old id, since a sender may have it in hand.
            insert_batch(new, destination, spans, body, refusal if _are(str, refusal) else None, batch_id)
            missing[destination] -= spans
        else:
            has_gaps = True
    keys = [row for row in _rows(old, "SELECT key FROM ledger") if _are(int, *row)]
    new.executemany("INSERT OR IGNORE INTO ledger VALUES (?)", keys)
    for destination, spans in missing.items():
        if spans:
            count(new, destination, *((DROPPED, spans, reason) if spans > 0 else (ADDED, -spans)))
    # A count of 0 is shown as "an unknown number", for the case that the counts themselves were lost.
    if has_gaps and not any(missing[destination] > 0 for destination in counted):
        count(new, "", DROPPED, 0, reason)


def _batches(old: sqlite3.Connection) -> Iterator[Any]:
    """Row by row, with a row of None for each part that cannot be read and is jumped over."""
    last = 0
    jump = 1
    while jump < _FURTHEST_JUMP:
        try:
            row = old.execute(f"{_BATCHES} WHERE id > ? ORDER BY id LIMIT 1", (last,)).fetchone()
            if row is not None and row[0] <= last:
                raise sqlite3.DatabaseError("rows out of order")
        except _UNREADABLE:
            last = last + 1 + jump // 1000
            jump = jump + 1 + jump // 1000
            yield (None,) * 6
            continue
        if row is None:
            return
        last = row[0]
        jump = 1
        yield row


def _rows(old: sqlite3.Connection, query: str) -> list[Any]:
    rows = []
    with suppress(*_UNREADABLE):
        for row in old.execute(query):
            rows.append(row)
    return rows


def _are(kind: type, *values: object) -> bool:
    return all(isinstance(value, kind) for value in values)
