"""The ledger remembers which spans and files the outbox has taken in for a destination, so that none goes twice."""

import struct
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import chain
from sqlite3 import Connection

import msgspec

from otel_bridge.delivery.parcels import SPAN_ID_BYTES, Parcel, pack


class Ledger:
    """This is one destination's part of the tables `ledger` and `files`.

    A row is a single 64-bit key, the span's id or the file's hash XOR the destination's hash.
    """

    def __init__(self, destination: str) -> None:
        self.salt = _hash(destination)

    def add_spans(self, db: Connection, parcels: Sequence[Parcel]) -> Sequence[Parcel]:
        """Remember the spans. Return those that were new, each once and in their order."""
        keys = self._span_keys(parcel.span_ids for parcel in parcels)
        listed = _as_json(keys)
        known = set(_present(db, "ledger", listed))
        if _insert(db, "ledger", listed) == len(keys):
            return parcels

        new_spans = []
        for key, span in zip(keys, chain.from_iterable(map(Parcel.spans, parcels)), strict=True):
            if key not in known:
                known.add(key)
                new_spans.append(span)
        return pack(new_spans)

    def has_span(self, db: Connection, span_id: bytes) -> bool:
        return db.execute("SELECT 1 FROM ledger WHERE key = ?", self._span_keys([span_id])).fetchone() is not None

    def add_ids(self, db: Connection, span_ids: Iterable[bytes]) -> None:
        _insert(db, "ledger", _as_json(self._span_keys(span_ids)))

    def forget_spans(self, db: Connection, parcels: Sequence[Parcel]) -> None:
        keys = _as_json(self._span_keys(parcel.span_ids for parcel in parcels))
        db.execute("DELETE FROM ledger WHERE key IN (SELECT value FROM json_each(?))", (keys,))

    def add_files(self, db: Connection, fingerprints: Iterable[str]) -> None:
        _insert(db, "files", _as_json(map(self._file_key, fingerprints)))

    def known_files(self, db: Connection, fingerprints: Iterable[str]) -> set[str]:
        by_key = {self._file_key(fingerprint): fingerprint for fingerprint in fingerprints}
        return {by_key[key] for key in _present(db, "files", _as_json(by_key))}

    def forget_files(self, db: Connection) -> None:
        """Forget the files of every destination, since a key does not tell whose it is. They are only read again."""
        db.execute("DELETE FROM files")

    def _span_keys(self, span_ids: Iterable[bytes]) -> list[int]:
        """Return the key of each id. An item may hold several ids, as a parcel's does."""
        joined = b"".join(span_ids)
        numbers = struct.unpack(f">{len(joined) // SPAN_ID_BYTES}q", joined)
        return [number ^ self.salt for number in numbers]

    def _file_key(self, fingerprint: str) -> int:
        return _hash(fingerprint) ^ self.salt


def _present(db: Connection, table: str, keys: str) -> list[int]:
    # The cross join makes SQLite look each key up, and build no table of them first.
    rows = db.execute(f"SELECT value FROM json_each(?) CROSS JOIN {table} ON {table}.key = value", (keys,))
    return [key for (key,) in rows]


def _insert(db: Connection, table: str, keys: str) -> int:
    """Add the keys, and return how many of them were new."""
    return db.execute(f"INSERT OR IGNORE INTO {table} SELECT value FROM json_each(?)", (keys,)).rowcount


def _as_json(keys: Iterable[int]) -> str:
    """Pass any number of keys as one parameter. They are sorted, so that SQLite visits each page once."""
    return msgspec.json.encode(sorted(keys)).decode()


def _hash(text: str) -> int:
    digest = blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
