"""The balance says what has become of each destination's spans. The outbox's `tally` table holds its counts."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from sqlite3 import Connection

# These states are stored in the `fate` column. Spans that wait or were refused are counted from their batches.
ADDED = "added"
DELIVERED = "delivered"
REJECTED = "rejected"
DROPPED = "dropped"
# This is no state. It counts the delivered spans whose request got a warning.
WARNED = "warned"

# A damaged outbox takes its counts with it, so its loss is recorded without a destination and without a number.
UNKNOWN_DESTINATION = ""
UNKNOWN_COUNT = 0

SEND_AGAIN = "`otel-bridge import --again [PATH...]` restores those that came from files."

# A backend may word each rejection differently, and the table must not grow without end. Nobody reads more than these.
_MAX_REASONS = 50


@dataclass(slots=True)
class Balance:
    """A balance holds counts of spans, of which `added` is the sum of the others. The mappings count by reason."""

    added: int = 0
    delivered: int = 0
    waiting: int = 0
    refused: dict[str, int] = field(default_factory=dict)
    rejected: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    warned: dict[str, int] = field(default_factory=dict)  # These are among the delivered.
    problem: str = ""  # This says why the last attempt failed.

    @property
    def on_disk(self) -> int:
        return self.waiting + sum(self.refused.values())

    @property
    def undeliverable(self) -> int:
        return sum(self.refused.values()) + sum(self.rejected.values()) + sum(self.dropped.values())

    def since(self, earlier: "Balance") -> "Balance":
        """Return what has been delivered and lost since `earlier`."""
        new_reasons = self.dropped.keys() - earlier.dropped.keys()
        if any(self.dropped[reason] == UNKNOWN_COUNT for reason in new_reasons):
            return self  # The outbox was replaced, so all of its counts are new.

        return Balance(
            delivered=self.delivered - earlier.delivered,
            refused=Counter(self.refused) - Counter(earlier.refused),
            rejected=Counter(self.rejected) - Counter(earlier.rejected),
            dropped=Counter(self.dropped) - Counter(earlier.dropped),
            warned=Counter(self.warned) - Counter(earlier.warned),
        )


def add_to_tally(db: Connection, destination: str, state: str, spans: int, reason: str = "") -> None:
    """Add `spans` to the count of a state. A span that is rejected or dropped has a `reason`."""
    if reason:
        rows = db.execute("SELECT reason FROM tally WHERE destination = ? AND fate = ?", (destination, state))
        reasons = [row[0] for row in rows]
        if len(reasons) >= _MAX_REASONS and reason not in reasons:
            reason = "other reasons"
    db.execute(
        "INSERT INTO tally VALUES (?, ?, ?, ?)"
        " ON CONFLICT (destination, fate, reason) DO UPDATE SET spans = spans + excluded.spans",
        (destination, state, reason, spans),
    )


def record_unknown_loss(db: Connection, reason: str) -> None:
    """Record that spans may have been lost, though nobody can tell whose or how many."""
    add_to_tally(db, UNKNOWN_DESTINATION, DROPPED, UNKNOWN_COUNT, reason)


def read_balances(db: Connection) -> dict[str, Balance]:
    """Return the balance of each destination, exactly as it is stored."""
    balances: defaultdict[str, Balance] = defaultdict(Balance)
    for destination, state, reason, spans in db.execute("SELECT destination, fate, reason, spans FROM tally"):
        balance = balances[destination]
        if state == ADDED:
            balance.added = spans
        elif state == DELIVERED:
            balance.delivered = spans
        elif state == REJECTED:
            balance.rejected[reason] = spans
        elif state == DROPPED:
            balance.dropped[reason] = spans
        elif state == WARNED:
            balance.warned[reason] = spans

    query = "SELECT destination, refusal, sum(spans) FROM batches GROUP BY destination, refusal"
    for destination, refusal, spans in db.execute(query):
        if refusal is None:
            balances[destination].waiting = spans
        else:
            balances[destination].refused[refusal] = spans

    for destination, reason in db.execute("SELECT destination, reason FROM problems"):
        balances[destination].problem = reason
    return dict(balances)


def balance_for(destination: str, balances: dict[str, Balance]) -> Balance:
    """Pick one destination's balance, and add the losses that may have been any destination's."""
    own = balances.get(destination, Balance())
    unassigned = balances.get(UNKNOWN_DESTINATION, Balance())
    return replace(own, dropped=own.dropped | unassigned.dropped)
