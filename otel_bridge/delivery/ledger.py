"""The ledger remembers which spans and files the outbox has taken in for a destination, so that none goes twice."""

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from sqlite3 import Connection

import msgspec

from otel_bridge.delivery.protobuf import EncodedSpan


class Ledger:
    """This is one destination's part of the tables `ledger` and `files`.

    A row is a single 64-bit key, the span's id or the file's hash XOR the destination's hash.
    """

    def __init__(self, destination: str) -> None:
        self.salt = _hash(destination)

    def add_spans(self, db: Connection, spans: Sequence[EncodedSpan]) -> list[EncodedSpan]:
        """Remember the spans. Return those that were new, each once and in their order."""
        by_key = self._by_key(spans)
        keys = _as_json(by_key)
        for key in _present(db, "ledger", keys):
            del by_key[key]
        _insert(db, "ledger", keys)
        return list(by_key.values())

    def has_span(self, db: Connection, span_id: bytes) -> bool:
        return db.execute("SELECT 1 FROM ledger WHERE key = ?", self._span_keys([span_id])).fetchone() is not None

    def add_ids(self, db: Connection, span_ids: Iterable[bytes]) -> None:
        _insert(db, "ledger", _as_json(self._span_keys(span_ids)))

    def forget_spans(self, db: Connection, spans: Sequence[EncodedSpan]) -> None:
        keys = _as_json(self._by_key(spans))
        db.execute("DELETE FROM ledger WHERE key IN (SELECT value FROM json_each(?))", (keys,))

    def add_files(self, db: Connection, fingerprints: Iterable[str]) -> None:
        _insert(db, "files", _as_json(map(self._file_key, fingerprints)))

    def known_files(self, db: Connection, fingerprints: Iterable[str]) -> set[str]:
        by_key = {self._file_key(fingerprint): fingerprint for fingerprint in fingerprints}
        return {by_key[key] for key in _present(db, "files", _as_json(by_key))}

    def forget_files(self, db: Connection) -> None:
        """Forget the files of every destination, since a key does not tell whose it is. They are only read again."""
        db.execute("DELETE FROM files")

    def _by_key(self, spans: Sequence[EncodedSpan]) -> dict[int, EncodedSpan]:
        by_key: dict[int, EncodedSpan] = {}
        for key, span in zip(self._span_keys([span.span_id for span in spans]), spans, strict=True):
            if key not in by_key:
                by_key[key] = span
        return by_key

    def _span_keys(self, span_ids: Iterable[bytes]) -> list[int]:
        return [int.from_bytes(span_id, signed=True) ^ self.salt for span_id in span_ids]

    def _file_key(self, fingerprint: str) -> int:
        return _hash(fingerprint) ^ self.salt


def _present(db: Connection, table: str, keys: str) -> list[int]:
    # The cross join makes SQLite look each key up, and build no table of them first.
    rows = db.execute(f"SELECT value FROM json_each(?) CROSS JOIN {table} ON {table}.key = value", (keys,))
    return [key for (key,) in rows]


def _insert(db: Connection, table: str, keys: str) -> None:
    db.execute(f"INSERT OR IGNORE INTO {table} SELECT value FROM json_each(?)", (keys,))


def _as_json(keys: Iterable[int]) -> str:
    """Pass any number of keys as one parameter. They are sorted, so that SQLite visits each page once."""
    return msgspec.json.encode(sorted(keys)).decode()


def _hash(text: str) -> int:
    digest = blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
