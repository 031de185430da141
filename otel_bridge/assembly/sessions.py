"""Keeps the sessions of a log that interleaves many of them, in memory that follows the open work.

A session is *active* while it may have open work, and *resting* once it has none. A resting session is kept only for
its turn number and its last round, and the oldest are forgotten. An active session is closed when its deadline
passes, when the table is full, or when the input ends.
"""

from collections.abc import Collection, Hashable
from typing import Generic, Protocol, TypeVar

from otel_bridge.assembly.assembler import Output
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.recent import Recent

# Both are far above the tens of sessions that a machine runs at once, and cost some tens of megabytes at most.
MAX_ACTIVE_SESSIONS = 10_000
RESTING_SESSIONS_KEPT = 2000


class ExpiringSession(Protocol):
    """This is all that the table needs to know about a session."""

    @property
    def deadline_ns(self) -> int | None:
        """Return the time at which silence ends the open work, or None if nothing is open."""

    def describe(self) -> str:
        """Name the open work, for a message to the user."""

    def close(self) -> None:
        """Finish all open work as it is. The session may get more events afterwards."""


K = TypeVar("K", bound=Hashable)
S = TypeVar("S", bound=ExpiringSession)


class SessionTable(Generic[K, S]):
    """Holds active and resting sessions by key, and closes those that have fallen silent."""

    def __init__(self, out: Output) -> None:
        self._out = out
        self._active: dict[K, S] = {}
        self._resting: Recent[K, S] = Recent(RESTING_SESSIONS_KEPT)
        self._heard_since_sweep: set[K] = set()
        self._last_sweep_ns = 0

    @property
    def is_full(self) -> bool:
        """Tell whether one more active session would close the oldest."""
        return len(self._active) >= MAX_ACTIVE_SESSIONS

    def find(self, key: K) -> S | None:
        """Return the active or resting session, or None if it is new or has been forgotten."""
        return self._active.get(key) or self._resting.get(key)

    def activate(self, key: K, session: S, location: Location) -> None:
        """Note that the session had an event at `location`, which spares it in the next sweep."""
        if key not in self._active:
            if self.is_full:
                self._close_oldest(location)
            self._resting.pop(key)
            self._active[key] = session
        self._heard_since_sweep.add(key)

    def rest(self, key: K, session: S) -> None:
        """Put away a session that has nothing open."""
        self._active.pop(key, None)
        self._resting[key] = session

    def sweep(self, event_time_ns: int) -> None:
        """Close the sessions that the log has left behind. Call this every few thousand events.

        A deadline must have passed at two sweeps in a row, so that one wrong time in the log closes nothing.
        """
        self._expire(min(event_time_ns, self._last_sweep_ns), spared=self._heard_since_sweep)
        self._heard_since_sweep = set()
        self._last_sweep_ns = event_time_ns

    def advance(self, now_ns: int) -> list[str]:
        """Close the sessions whose deadline has passed, and describe those that are still open."""
        self._expire(now_ns, spared=())
        return [session.describe() for session in self._active.values()]

    def close(self) -> None:
        """Close every active session."""
        for key, session in list(self._active.items()):
            session.close()
            self.rest(key, session)

    def _expire(self, now_ns: int, spared: Collection[K]) -> None:
        for key, session in list(self._active.items()):
            if key in spared:
                continue
            close_if_overdue(session, now_ns)
            if session.deadline_ns is None:
                self.rest(key, session)

    def _close_oldest(self, location: Location) -> None:
        key, session = next(iter(self._active.items()))
        if session.deadline_ns is not None:
            message = f"over {MAX_ACTIVE_SESSIONS:,} sessions are open; {session.describe()} is closed as it is"
            self._out.report(Rule.OVER_LIMIT, location, message)
        session.close()
        self.rest(key, session)


def close_if_overdue(session: ExpiringSession, now_ns: int) -> None:
    """Close the session if it has open work whose deadline has passed."""
    deadline_ns = session.deadline_ns
    if deadline_ns is not None and now_ns >= deadline_ns:
        session.close()
