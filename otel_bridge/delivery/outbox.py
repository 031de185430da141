"""The outbox keeps spans on disk until the backend has accepted them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple
from zlib import crc32

from otel_bridge.delivery.accounts import ledger_name
from otel_bridge.delivery.balance import (
    ADDED,
    DELIVERED,
    DROPPED,
    REJECTED,
    SEND_AGAIN,
    WARNED,
    Balance,
    add_to_tally,
    balance_for,
    read_balances,
)
from otel_bridge.delivery.database import BUSY_SECONDS, Database, OutboxError, update_batches
from otel_bridge.delivery.ledger import Ledger
from otel_bridge.delivery.otlp import MAX_INT64
from otel_bridge.delivery.parcels import Parcel, cut, pack, span_count
from otel_bridge.delivery.protobuf import EncodedSpan, request_body, spans_in
from otel_bridge.settings.endpoint import Account

# An uplink of 0.5 Mbit/s carries this much within the default timeout.
BATCH_BYTES = 512 * 1024
# The exporter stores each span as a batch of its own, and this many of those make a request of about a megabyte.
_MAX_BATCHES_PER_REQUEST = 2000
_BAD_CHECKSUM = "damaged on disk"

_BATCH_COLUMNS = "id, spans, strikes, checksum, body"
_QUEUE = "FROM batches WHERE destination = ? AND refusal IS NULL ORDER BY strikes, id LIMIT ?"
# Ids start again in a new outbox, so the id alone could name another batch.
_THIS_BATCH = "id = ? AND checksum = ?"


class OutboxFull(OutboxError):
    """The outbox has reached `max_disk_mb`, and has stored none of the spans."""


class Batch(NamedTuple):
    """A batch is one row of the outbox. Its body is an export request with `spans` spans."""

    id: int
    spans: int
    server_errors: int
    checksum: int
    body: bytes

    @property
    def is_intact(self) -> bool:
        """Tell whether the body is as it was written, which SQLite does not check."""
        return crc32(self.body) == self.checksum


class Outbox:
    """This is one destination's part of the outbox. Its methods raise OutboxError if the disk fails."""

    def __init__(
        self,
        folder: Path,
        destination: str,
        max_mb: float = 1024,
        busy_seconds: float = BUSY_SECONDS,
        warn: Callable[[str], None] = lambda message: None,
        account: Account | None = None,
    ) -> None:
        """`warn` is told at once of a damaged file. A command needs none, since it reports its balance in the end."""
        self.folder = folder
        self.destination = destination
        self._max_mb = max_mb
        self._warn = warn
        self._account = account or Account()
        self._is_account_noted = not self._account.label
        self._damage_found: list[str] = []
        self._newest_half_id = 0  # The halves of a batch have new ids, though their spans are not new.
        self._database = Database(folder / "outbox.db", busy_seconds, self._report_damage)

    @property
    def sender_lock_path(self) -> Path:
        """Return the path of the lock that lets one process at a time send to this destination."""
        return self.folder / f"sender-{Ledger(self.destination).salt % 2**64:016x}.lock"

    def add(self, spans: Sequence[EncodedSpan], *, again: bool = False, deduplicate: bool = True) -> int:
        """Store the spans that this destination has not had, or all of them with `again`. Return how many.

        Spans with random ids never come twice. Without `deduplicate`, they take no room in the ledger.
        """
        return self.add_parcels(pack(spans), again=again, deduplicate=deduplicate)

    def add_parcels(self, parcels: Sequence[Parcel], *, again: bool = False, deduplicate: bool = True) -> int:
        """Do as `add` does, with spans that are packed already."""

        def work(db: Connection) -> int:
            ledger = self._ledger(db)
            if again:
                ledger.forget_spans(db, parcels)
            new_parcels = ledger.add_spans(db, parcels) if deduplicate else parcels
            if not new_parcels:
                return 0
            (used_bytes,) = db.execute("SELECT bytes FROM usage").fetchone()
            if used_bytes >= self._max_mb * 2**20:
                # This rolls the transaction back, so the ledger does not keep them either.
                raise OutboxFull(f"the outbox is at its cap of {self._max_mb:g} MB (max_disk_mb)")
            self._store(db, new_parcels)
            return span_count(new_parcels)

        if not parcels:
            return 0
        return self._database.run(work)

    def rule_out(self, span_ids: Sequence[bytes]) -> None:
        """Treat spans as sent, because the destination has had their work under other ids."""
        if span_ids:
            self._database.run(lambda db: self._ledger(db).add_ids(db, span_ids))

    def count_dropped(self, spans: int, reason: str) -> None:
        """Count spans that were never stored. They stay out of the ledger, so a later import can still add them."""

        def work(db: Connection) -> None:
            add_to_tally(db, self.destination, ADDED, spans)
            add_to_tally(db, self.destination, DROPPED, spans, reason)

        self._database.run(work)

    def has_had(self, span_id: bytes) -> bool:
        """Say whether a span with this id was ever stored. The outbox must be opened under its `ledger_name`."""
        return self._database.run(lambda db: Ledger(self.destination).has_span(db, span_id), write=False)

    def has_waiting(self, up_to: int = MAX_INT64) -> bool:
        """Tell whether any span waits. With `up_to`, those added after the batch with this id do not count."""
        query = "SELECT 1 FROM batches WHERE destination = ? AND refusal IS NULL AND id <= ? LIMIT 1"

        def work(db: Connection) -> bool:
            return db.execute(query, (self.destination, max(up_to, self._newest_half_id))).fetchone() is not None

        self.note_account()
        return self._database.run(work, write=False)

    def newest_batch_id(self) -> int:
        query = "SELECT coalesce(max(id), 0) FROM batches"
        return self._database.run(lambda db: int(db.execute(query).fetchone()[0]), write=False)

    def ledger_name(self) -> str:
        """Return the name under which the ledger knows what this destination has had."""
        return self._database.run(lambda db: ledger_name(db, self.destination, self._account))

    def note_account(self) -> None:
        """Make the account known to the outbox, which may give it the spans that an earlier release left."""
        if not self._is_account_noted:
            self.ledger_name()
            self._is_account_noted = True

    def next_batches(self, max_bytes: int) -> list[Batch]:
        """Return the first waiting batches that fit `max_bytes`, and at least one. Damaged ones are dropped."""
        while True:
            batches = self._database.run(lambda db: self._read_queue(db, max_bytes), write=False)
            damaged = [batch for batch in batches if not batch.is_intact]
            if not damaged:
                return batches
            self._drop_damaged(damaged)

    def remove(self, batches: Sequence[Batch], rejected: int = 0, reason: str = "") -> None:
        """Delete batches that the backend has accepted. It rejected `rejected` of their spans, for `reason`.

        A reason without rejected spans is a warning.
        """

        def work(db: Connection) -> None:
            removed = _delete(db, batches)
            lost = min(rejected, removed)
            if lost:
                add_to_tally(db, self.destination, REJECTED, lost, reason)
            elif reason and removed:
                add_to_tally(db, self.destination, WARNED, removed, reason)
            add_to_tally(db, self.destination, DELIVERED, removed - lost)
            db.execute("DELETE FROM problems WHERE destination = ?", (self.destination,))

        self._database.run(work)
        if reason and not rejected:
            self._warn(f"otel_bridge has delivered spans, and the backend warns: {reason}")
        elif reason:
            self._warn(f"otel_bridge has lost spans that the backend rejected: {reason}")

    def split(self, batch: Batch) -> list[Batch]:
        """Replace a batch by its two halves and return them, or return nothing if the batch is gone."""
        spans = spans_in(batch.body)
        middle = len(spans) // 2

        def work(db: Connection) -> list[Batch]:
            if not _delete(db, [batch]):
                return []
            first = self._insert(db, pack(spans[:middle]), batch.server_errors)
            second = self._insert(db, pack(spans[middle:]), batch.server_errors)
            self._newest_half_id = second.id
            return [first, second]

        return self._database.run(work)

    def set_aside(self, batches: Sequence[Batch], reason: str) -> None:
        """Mark batches as refused. They stay on disk, and are not sent until `retry_refused`."""
        rows = [(reason, batch.id, batch.checksum) for batch in batches]
        self._database.run(lambda db: db.executemany(f"UPDATE batches SET refusal = ? WHERE {_THIS_BATCH}", rows))

    def postpone(self, batches: Sequence[Batch]) -> None:
        """Put batches that met a server error behind the others, in case they are what the server fails on."""
        statement = f"UPDATE batches SET strikes = strikes + 1 WHERE {_THIS_BATCH}"
        rows = [(batch.id, batch.checksum) for batch in batches]
        self._database.run(lambda db: db.executemany(statement, rows))

    def retry_refused(self) -> None:
        """Make the batches that were set aside wait again."""
        condition = "destination = :destination AND (refusal IS NOT NULL OR strikes)"
        values: dict[str, object] = {"destination": self.destination}
        self._database.run(lambda db: update_batches(db, "refusal = NULL, strikes = 0", condition, values))

    def discard_refused(self) -> int:
        """Delete the batches that were set aside, count their spans as dropped, and return how many they were.

        The ledger keeps their ids, so that the next import does not bring them back.
        """
        refused = "FROM batches WHERE destination = ? AND refusal IS NOT NULL"

        def work(db: Connection) -> int:
            query = f"SELECT refusal, sum(spans) {refused} GROUP BY refusal"
            spans_by_refusal: dict[str, int] = dict(db.execute(query, (self.destination,)))
            for refusal, spans in spans_by_refusal.items():
                add_to_tally(db, self.destination, DROPPED, spans, f"discarded after the backend refused: {refusal}")
            db.execute(f"DELETE {refused}", (self.destination,))
            return sum(spans_by_refusal.values())

        return self._database.run(work)

    def note_problem(self, reason: str) -> None:
        """Keep the reason why the last attempt failed, so that `status` can show it."""
        statement = "INSERT OR REPLACE INTO problems VALUES (?, ?)"
        self._database.run(lambda db: db.execute(statement, (self.destination, reason)))

    def take_over(self, other: str) -> int:
        """Move all that is stored for the destination `other` to this one, and return the number of spans.

        Those that this destination has had are not stored again, and `other` no longer counts as having had any.
        """
        if other == self.destination:
            return 0
        total = 0
        # Each batch has its own transaction, so that other processes are not locked out for long.
        while moved := self._database.run(lambda db: self._take_over_batch(db, other)):
            total += moved
        return total

    def balance(self) -> Balance:
        return balance_for(self.destination, self.balances())

    def balances(self) -> dict[str, Balance]:
        """Return the balance of every destination. The loss of a damaged outbox is under `UNKNOWN_DESTINATION`."""
        return self._database.run(read_balances, write=False)

    def without_new_damage(self, balance: Balance) -> Balance:
        """Leave out the damage that this object has found, so that a command that starts from here reports it."""
        dropped = {reason: spans for reason, spans in balance.dropped.items() if reason not in self._damage_found}
        return replace(balance, dropped=dropped)

    def files_read(self, fingerprints: Iterable[str]) -> set[str]:
        """Return those of `fingerprints` that were marked as read."""
        wanted = list(fingerprints)
        return self._database.run(lambda db: self._ledger(db).known_files(db, wanted))

    def mark_files_read(self, fingerprints: Iterable[str]) -> None:
        """Remember files of which all spans have been stored, so that the next import can skip them."""
        finished = list(fingerprints)
        if finished:
            self._database.run(lambda db: self._ledger(db).add_files(db, finished))

    def close(self) -> None:
        self._database.close()

    def _ledger(self, db: Connection) -> Ledger:
        return Ledger(ledger_name(db, self.destination, self._account))

    def _report_damage(self, reason: str) -> None:
        self._damage_found.append(reason)
        self._warn(f"otel_bridge has lost the spans that waited: {reason}. {SEND_AGAIN}")

    def _store(self, db: Connection, parcels: Sequence[Parcel]) -> None:
        for part in cut(parcels, BATCH_BYTES):
            self._insert(db, part)
        add_to_tally(db, self.destination, ADDED, span_count(parcels))

    def _insert(self, db: Connection, parcels: Sequence[Parcel], server_errors: int = 0) -> Batch:
        spans = span_count(parcels)
        body = request_body(parcels)
        checksum = crc32(body)
        cursor = db.execute(
            "INSERT INTO batches (destination, spans, size, checksum, strikes, body) VALUES (?, ?, ?, ?, ?, ?)",
            (self.destination, spans, len(body), checksum, server_errors, body),
        )
        return Batch(cursor.lastrowid or 0, spans, server_errors, checksum, body)

    def _read_queue(self, db: Connection, max_bytes: int) -> list[Batch]:
        # The index holds the sizes, so only the bodies that will be sent are read.
        queue = db.execute(f"SELECT size, strikes {_QUEUE}", (self.destination, _MAX_BATCHES_PER_REQUEST)).fetchall()
        if not queue:
            return []

        total_bytes, fewest_errors = queue[0]
        count = 1
        for size, server_errors in queue[1:]:
            total_bytes += size
            # A postponed batch must not make those before it fail too.
            if total_bytes > max_bytes or server_errors > fewest_errors:
                break
            count += 1
        rows = db.execute(f"SELECT {_BATCH_COLUMNS} {_QUEUE}", (self.destination, count))
        return [Batch(*row) for row in rows]

    def _drop_damaged(self, batches: Sequence[Batch]) -> None:
        def work(db: Connection) -> None:
            if removed := _delete(db, batches):
                add_to_tally(db, self.destination, DROPPED, removed, _BAD_CHECKSUM)

        self._database.run(work)

    def _take_over_batch(self, db: Connection, other: str) -> int:
        """Move one batch from `other`, and return the number of its spans. Return 0 if none is left."""
        row = db.execute(f"SELECT {_BATCH_COLUMNS} FROM batches WHERE destination = ? LIMIT 1", (other,)).fetchone()
        if row is None:
            db.execute("DELETE FROM problems WHERE destination = ?", (other,))
            return 0

        batch = Batch(*row)
        _delete(db, [batch])
        add_to_tally(db, other, ADDED, -batch.spans)
        if not batch.is_intact:
            add_to_tally(db, self.destination, ADDED, batch.spans)
            add_to_tally(db, self.destination, DROPPED, batch.spans, _BAD_CHECKSUM)
            return batch.spans

        parcels = pack(spans_in(batch.body))
        other_ledger = Ledger(ledger_name(db, other, Account()))
        other_ledger.forget_spans(db, parcels)
        other_ledger.forget_files(db)
        if new_parcels := self._ledger(db).add_spans(db, parcels):
            self._store(db, new_parcels)
        return batch.spans


def _delete(db: Connection, batches: Sequence[Batch]) -> int:
    """Delete those of the batches that are still there, and return the number of their spans."""
    removed = 0
    for batch in batches:
        cursor = db.execute(f"DELETE FROM batches WHERE {_THIS_BATCH}", (batch.id, batch.checksum))
        if cursor.rowcount:
            removed += batch.spans
    return removed
