"""An import lets its assemblers ask which spans the backend has had, in whichever process they run."""

from pathlib import Path

import msgspec

from otel_bridge.delivery.outbox import Outbox


class SentSpans(msgspec.Struct):
    """Looks span ids up in the outbox's record for one destination. It can be pickled until it is first used."""

    state: Path
    ledger: str  # as `Outbox.ledger_name` gives it
    live_root_ids: frozenset[bytes] = frozenset()  # These rounds keep the ids that they have in the archive.
    _outbox: Outbox | None = None  # Each process opens its own.

    def has(self, span_id: bytes) -> bool:
        if span_id in self.live_root_ids:
            return True
        if self._outbox is None:
            self._outbox = Outbox(self.state, self.ledger)
        return self._outbox.has_had(span_id)

    def close(self) -> None:
        if self._outbox is not None:
            self._outbox.close()
