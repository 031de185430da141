"""Spans on disk until the backend has accepted them, and the record of which were taken in.

For each destination, spans added = delivered + waiting + refused + rejected + dropped, after every transaction.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from pathlib import Path
from sqlite3 import Connection
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

from otel_bridge.delivery.database import BUSY_SECONDS, Damage, Database, OutboxError

if TYPE_CHECKING:
    from otel_bridge.delivery.protobuf import EncodedSpan

ADDED = "added"
DELIVERED = "delivered"
REJECTED = "rejected"
DROPPED = "dropped"
BATCH_BYTES = 512 * 1024  # which an uplink of 0.5 Mbit/s carries within the default timeout
SUSPECT = 2  # server errors after which a batch travels alone. One is common enough to be chance.
_MOST_BATCHES = 2000  # in one request
_MOST_REASONS = 50  # kept apart in the tally; a backend may word each one differently
_MOST_VARIABLES = 900  # old SQLite versions allow 999


class OutboxFull(OutboxError):
    pass


class Batch(NamedTuple):
    id: int
    spans: int
    strikes: int
    checksum: int  # of the body as it was written
    body: bytes


@dataclass(slots=True)
class Balance:
    """Counts of spans. The mappings are by reason."""

    added: int = 0
    delivered: int = 0
    waiting: int = 0
    refused: dict[str, int] = field(default_factory=dict)  # set aside, and still on disk
    rejected: dict[str, int] = field(default_factory=dict)  # by a partial success, which does not say which
    dropped: dict[str, int] = field(default_factory=dict)  # at the disk cap, or damaged
    problem: str = ""  # why the last attempt failed

    @property
    def undeliverable(self) -> int:
        return sum(sum(reasons.values()) for reasons in (self.refused, self.rejected, self.dropped))


class Outbox:
    """One destination's part of the outbox."""

    def __init__(
        self, folder: Path, destination: str, max_mb: float = 1024, busy_seconds: float = BUSY_SECONDS
    ) -> None:
        self.folder = folder
        self.destination = destination
        self.salt = _hash(destination)
        self._max_bytes = max_mb * 1024 * 1024
        self._database = Database(folder / "outbox.db", busy_seconds)

    def add(self, spans: Sequence["EncodedSpan"], *, again: bool = False, remember: bool = True) -> int:
        """Store the spans that this destination has not had, or all with `again`. Returns how many.

        Spans with random ids never come twice, and need not be remembered.
        """
        from otel_bridge.delivery.protobuf import request_body

        salt = self.salt
        by_key = {int.from_bytes(span.span_id, signed=True) ^ salt: span for span in reversed(spans)}

        def work(db: Connection) -> int:
            known = set() if again or not remember else _present(db, "ledger", list(by_key))
            fresh = [span for key, span in by_key.items() if key not in known][::-1] if remember else spans
            if not fresh:
                return 0
            if db.execute("SELECT bytes FROM usage").fetchone()[0] >= self._max_bytes:
                raise OutboxFull(f"the outbox is at its cap of {self._max_bytes / 2**20:g} MB (max_disk_mb)")
            if remember:
                _record(db, sorted(by_key.keys() - known))
            for part in _parts(fresh):
                insert_batch(db, self.destination, len(part), request_body(part))
            count(db, self.destination, ADDED, len(fresh))
            return len(fresh)

        return self._database.run(work) if spans else 0

    def count_dropped(self, spans: int, reason: str) -> None:
        """They stay out of the ledger, so that a later import can still bring them in."""

        def work(db: Connection) -> None:
            count(db, self.destination, ADDED, spans)
            count(db, self.destination, DROPPED, spans, reason)

        self._database.run(work)

    def next_batches(self, max_bytes: int) -> list[Batch]:
        """The oldest that fit one request. One that may have caused a server error goes last, and alone."""

        def work(db: Connection) -> list[Batch]:
            query = "SELECT id, spans, strikes, size FROM batches WHERE destination = ? AND refusal IS NULL"
            chosen: list[Batch] = []
            room = max_bytes
            rows = db.execute(f"{query} ORDER BY strikes, id LIMIT ?", (self.destination, _MOST_BATCHES)).fetchall()
            for batch_id, spans, strikes, size in rows:
                _expect(int, spans, strikes, size)
                room -= size
                if chosen and (room < 0 or strikes >= SUSPECT):
                    break
                row = db.execute("SELECT checksum, body FROM batches WHERE id = ?", (batch_id,)).fetchone()
                if row is None or not (isinstance(row[0], int) and isinstance(row[1], bytes)):
                    raise Damage("a batch cannot be read")
                chosen.append(Batch(batch_id, spans, strikes, *row))
            return chosen

        while True:
            chosen = self._database.run(work, write=False)
            damaged = [batch for batch in chosen if crc32(batch.body) != batch.checksum]
            if not damaged:
                return chosen
            self.remove(damaged, DROPPED, sum(batch.spans for batch in damaged), "damaged on disk")

    def remove(self, batches: Sequence[Batch], fate: str = DELIVERED, spans: int = 0, reason: str = "") -> None:
        """`spans` of them met `fate` for `reason`. The others were delivered."""

        def work(db: Connection) -> None:
            total = sum(batch.spans for batch in batches if _delete(db, batch))
            if lost := min(spans, total):
                count(db, self.destination, fate, lost, reason)
            count(db, self.destination, DELIVERED, total - lost)
            db.execute("DELETE FROM problems WHERE destination = ?", (self.destination,))

        self._database.run(work)

    def split(self, batch: Batch) -> list[Batch]:
        from otel_bridge.delivery.protobuf import request_body, spans_in

        spans = spans_in(batch.body)
        halves = [(len(half), request_body(half)) for half in (spans[: len(spans) // 2], spans[len(spans) // 2 :])]

        def work(db: Connection) -> list[Batch]:
            if not _delete(db, batch):
                return []
            ids = [insert_batch(db, self.destination, size, body) for size, body in halves]
            db.execute("UPDATE batches SET strikes = ? WHERE id IN (?, ?)", (batch.strikes, *ids))
            return [Batch(id_, n, batch.strikes, crc32(body), body) for id_, (n, body) in zip(ids, halves, strict=True)]

        return self._database.run(work)

    def set_aside(self, batches: Sequence[Batch], reason: str) -> None:
        self._update("UPDATE batches SET refusal = ? WHERE id = ?", [(reason, batch.id) for batch in batches])

    def suspect(self, batches: Sequence[Batch]) -> None:
        self._update("UPDATE batches SET strikes = strikes + 1 WHERE id = ?", [(batch.id,) for batch in batches])

    def note_problem(self, reason: str) -> None:
        self._update("INSERT OR REPLACE INTO problems VALUES (?, ?)", [(self.destination, reason)])

    def retry_refused(self) -> None:
        self._update("UPDATE batches SET refusal = NULL, strikes = 0 WHERE destination = ?", [(self.destination,)])

    def take_over(self, other: str) -> int:
        """Move here all that is stored for the destination `other`. Returns the number of spans.

        Those that this destination has had are not stored again, and `other` no longer counts as having had any.
        """
        from otel_bridge.delivery.protobuf import request_body, spans_in

        other_salt = _hash(other)

        def move_one(db: Connection) -> int:
            query = "SELECT id, spans, strikes, checksum, body FROM batches WHERE destination = ? LIMIT 1"
            if (row := db.execute(query, (other,)).fetchone()) is None:
                db.execute("DELETE FROM problems WHERE destination = ?", (other,))
                return 0
            batch = Batch(*row)
            if not _delete(db, batch) or crc32(batch.body) != batch.checksum:
                raise Damage("a batch is not as it was written")
            spans = [(int.from_bytes(span.span_id, signed=True), span) for span in spans_in(batch.body)]
            known = _present(db, "ledger", [id_ ^ self.salt for id_, _ in spans])
            db.executemany("DELETE FROM ledger WHERE key = ?", [(id_ ^ other_salt,) for id_, _ in spans])
            db.executemany("INSERT OR IGNORE INTO ledger VALUES (?)", [(id_ ^ self.salt,) for id_, _ in spans])
            db.execute("DELETE FROM files")  # its keys do not tell their destination, and it only saves time
            count(db, other, ADDED, -batch.spans)
            if fresh := [span for id_, span in spans if id_ ^ self.salt not in known]:
                insert_batch(db, self.destination, len(fresh), request_body(fresh))
                count(db, self.destination, ADDED, len(fresh))
            return batch.spans

        return 0 if other == self.destination else sum(iter(lambda: self._database.run(move_one), 0))

    def has_waiting(self) -> bool:
        query = "SELECT 1 FROM batches WHERE destination = ? AND refusal IS NULL LIMIT 1"
        return self._database.run(lambda db: db.execute(query, (self.destination,)).fetchone(), write=False) is not None

    def balance(self) -> Balance:
        balances = self.balances()
        own = balances.get(self.destination) or Balance()
        own.dropped |= balances.get("", own).dropped  # a repair that could not tell whose spans it lost
        return own

    def balances(self) -> dict[str, Balance]:
        """Of every destination."""
        return self._database.run(_balances, write=False)

    def without_repairs(self, balance: Balance) -> Balance:
        """As it was before this object came upon damage. A command that starts from it reports that loss too."""
        repairs = self._database.repairs
        return replace(balance, dropped={why: n for why, n in balance.dropped.items() if why not in repairs})

    def files_read(self, fingerprints: Iterable[str]) -> set[str]:
        """Those of `fingerprints` that were marked as read."""
        keys = {_hash(fingerprint) ^ self.salt: fingerprint for fingerprint in fingerprints}
        return {keys[key] for key in self._database.run(lambda db: _present(db, "files", list(keys)), write=False)}

    def mark_files_read(self, fingerprints: Iterable[str]) -> None:
        self._update("INSERT OR IGNORE INTO files VALUES (?)", [(_hash(each) ^ self.salt,) for each in fingerprints])

    def close(self) -> None:
        self._database.close()

    def _update(self, statement: str, rows: Sequence[tuple[object, ...]]) -> None:
        if rows:
            self._database.run(lambda db: db.executemany(statement, rows))


def insert_batch(
    db: Connection, destination: str, spans: int, body: bytes, refusal: str | None = None, batch_id: int | None = None
) -> int:
    statement = "INSERT INTO batches (id, destination, spans, size, checksum, refusal, body) VALUES (?,?,?,?,?,?,?)"
    return db.execute(statement, (batch_id, destination, spans, len(body), crc32(body), refusal, body)).lastrowid or 0


def count(db: Connection, destination: str, fate: str, spans: int, reason: str = "") -> None:
    if reason:
        query = "SELECT reason FROM tally WHERE destination = ? AND fate = ?"
        reasons = [row[0] for row in db.execute(query, (destination, fate))]
        if len(reasons) >= _MOST_REASONS and reason not in reasons:
            reason = "other reasons"
    db.execute(
        "INSERT INTO tally VALUES (?, ?, ?, ?)"
        " ON CONFLICT (destination, fate, reason) DO UPDATE SET spans = spans + excluded.spans",
        (destination, fate, reason, spans),
    )


def _delete(db: Connection, batch: Batch) -> bool:
    # Ids start again in an outbox that was deleted, so the id alone could name another batch.
    return bool(db.execute("DELETE FROM batches WHERE id = ? AND checksum = ?", (batch.id, batch.checksum)).rowcount)


def _balances(db: Connection) -> dict[str, Balance]:
    found: dict[str, Balance] = {}
    for destination, fate, reason, spans in db.execute("SELECT * FROM tally").fetchall():
        _expect(str, destination, reason)
        _expect(int, spans)
        balance = found.setdefault(destination, Balance())
        if fate in (ADDED, DELIVERED):
            setattr(balance, fate, spans)
        elif fate in (REJECTED, DROPPED):
            getattr(balance, fate)[reason] = spans
    query = "SELECT destination, refusal, sum(spans) FROM batches GROUP BY destination, refusal"
    for destination, refusal, spans in db.execute(query).fetchall():
        _expect(int, spans)
        balance = found.setdefault(destination, Balance())
        if refusal is None:
            balance.waiting = spans
        else:
            balance.refused[refusal] = spans
    for destination, reason in db.execute("SELECT * FROM problems").fetchall():
        found.setdefault(destination, Balance()).problem = reason
    if any(each.added != each.delivered + each.waiting + each.undeliverable for each in found.values()):
        raise Damage("the counts do not add up")
    return found


def _expect(kind: type, *values: object) -> None:
    if not all(isinstance(value, kind) for value in values):
        raise Damage("a value has the wrong type")


def _record(db: Connection, keys: list[int]) -> None:
    for start in range(0, len(keys), _MOST_VARIABLES):
        part = keys[start : start + _MOST_VARIABLES]
        db.execute(f"INSERT OR IGNORE INTO ledger VALUES {','.join(['(?)'] * len(part))}", part)


def _present(db: Connection, table: str, keys: list[int]) -> set[int]:
    found: set[int] = set()
    for start in range(0, len(keys), _MOST_VARIABLES):
        part = keys[start : start + _MOST_VARIABLES]
        rows = db.execute(f"SELECT key FROM {table} WHERE key IN ({','.join('?' * len(part))})", part)
        found.update(key for (key,) in rows)
    return found


def _parts(spans: Sequence["EncodedSpan"]) -> Iterator[Sequence["EncodedSpan"]]:
    start = size = 0
    for index, span in enumerate(spans):
        size += len(span.data)
        if size > BATCH_BYTES and index > start:
            yield spans[start:index]
            start = index
            size = len(span.data)
    yield spans[start:]


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)
