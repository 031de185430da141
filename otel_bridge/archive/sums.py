"""The archive keeps a few partial sums, so that a later report need not decode the same traces again."""

from typing import NamedTuple

import msgspec

from otel_bridge.archive.database import ArchiveFile

_MOST_KEPT = 12  # Each takes about 2 MB for a gigabyte of history.


class SumKey(NamedTuple):
    """Says what a partial sum was made of."""

    question: bytes  # This is a digest of all that the sum depends on, apart from the traces.
    tier: int  # A question has one sum in each tier.
    traces: int
    digest: bytes  # of those traces and their revisions


class SumCache(msgspec.Struct, frozen=True):
    """Stores sums, whose form is the caller's. Every method may raise ArchiveError."""

    file: ArchiveFile

    def keys(self, question: bytes) -> list[SumKey]:
        """Return the keys of the sums for a question, the one with the most traces first."""
        query = "SELECT question, tier, traces, digest FROM sums WHERE question = ? ORDER BY traces DESC"
        with self.file.transaction(write=False) as connection:
            return list(map(SumKey._make, connection.execute(query, (question,))))

    def get(self, key: SumKey) -> bytes | None:
        query = "SELECT state FROM sums WHERE question = ? AND tier = ? AND traces = ? AND digest = ?"
        with self.file.transaction(write=False) as connection:
            row = connection.execute(query, key).fetchone()
        return bytes(row[0]) if row else None

    def put(self, key: SumKey, state: bytes) -> None:
        """Store a sum in the place of the one in its tier, and drop the oldest sums."""
        with self.file.transaction(write=True) as connection:
            connection.execute("INSERT OR REPLACE INTO sums VALUES (NULL, ?, ?, ?, ?, ?)", (*key, state))
            newest = "SELECT id FROM sums ORDER BY id DESC LIMIT ?"
            connection.execute(f"DELETE FROM sums WHERE id NOT IN ({newest})", (_MOST_KEPT,))
