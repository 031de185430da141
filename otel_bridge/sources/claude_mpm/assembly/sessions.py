"""Sends each event to its session, once. Files and `serve` both feed this."""

from collections.abc import Sequence
from typing import Any

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.assembly.fields import text
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.recent import Recent
from otel_bridge.sources.claude_mpm.assembly.envelopes import unwrap
from otel_bridge.sources.claude_mpm.assembly.events import NO_SPAN, Event, read_event
from otel_bridge.sources.claude_mpm.assembly.session import Checkpoint, Session
from otel_bridge.sources.claude_mpm.assembly.spans import Half

SESSIONS_REMEMBERED = 2000  # of those with nothing open, for their turn number and their last round
_EVENTS_REMEMBERED = 50_000  # beyond that, repeats are caught on their way out
_EVENTS_PER_SWEEP = 5000


class Sessions:
    def __init__(self, out: Output, options: Options) -> None:
        self._out = out
        self._options = options
        self._active: dict[str, Session] = {}
        self._resting: Recent[str, Session] = Recent(SESSIONS_REMEMBERED)
        self._fingerprints: Recent[str, bool] = Recent(_EVENTS_REMEMBERED)
        self._keys: Recent[str, int] = Recent(_EVENTS_REMEMBERED)
        self._heard: set[str] = set()  # since the last sweep
        self._events = self._swept_ns = self._fallback_ns = 0

    def begin(self, file: FileInfo) -> None:
        self._fallback_ns = file.modified_ns

    def feed(self, record: Record, location: Location) -> None:
        found = unwrap(record)
        event = found and read_event(found, self._options)
        if event:
            self.take(event, location)
        elif found is None or found.subtype not in NO_SPAN:
            self._out.skipped[found.subtype if found else text(record, "type", "event") or "(no type)"] += 1

    def take(self, event: Event, location: Location) -> None:
        if event.fingerprint:
            if event.fingerprint in self._fingerprints:
                self._out.report(Rule.DUPLICATE, location, f"this {event.step} repeats an earlier event")
                return
            self._fingerprints[event.fingerprint] = True
        namesakes = self._keys.get(event.key) or 0
        self._keys[event.key] = namesakes + 1
        if namesakes:
            event.key += f" {namesakes}"
        session = self._active.get(event.session) or self._resting.pop(event.session) or Session(self._out)
        session.feed(Half(event, location), self._fallback_ns)
        self._file_away(event.session, session)
        self._heard.add(event.session)
        self._events += 1
        if len(self._active) > MAX_OPEN_CALLS:
            key, oldest = next(iter(self._active.items()))
            message = f"over {MAX_OPEN_CALLS:,} sessions are open; {oldest.describe()} is closed as it is"
            self._out.report(Rule.OVER_LIMIT, location, message)
            oldest.close()
            self._file_away(key, oldest)
        if not self._events % _EVENTS_PER_SWEEP:  # it takes two sweeps, so one wrong time closes nothing
            self._expire(min(session.heard_ns, self._swept_ns), spare=self._heard)
            self._swept_ns = session.heard_ns
            self._heard = set()

    def advance(self, now_ns: int) -> Sequence[str]:
        self._expire(now_ns, spare=set())
        return [session.describe() for session in self._active.values()]

    def close(self) -> None:
        for key, session in list(self._active.items()):
            session.close()
            self._file_away(key, session)

    def checkpoint(self, key: str) -> Checkpoint | None:
        """None for a session that has been forgotten."""
        session = self._active.get(key) or self._resting.get(key)
        return session.checkpoint() if session else None

    def restore(self, key: str, state: dict[str, Any]) -> None:
        self._resting[key] = Session(self._out, state)

    def _expire(self, now_ns: int, spare: set[str]) -> None:
        for key, session in list(self._active.items()):
            if key not in spare and now_ns >= session.heard_ns + session.patience_ns:
                session.close()
                self._file_away(key, session)

    def _file_away(self, key: str, session: Session) -> None:
        if session.idle:
            self._active.pop(key, None)
            self._resting[key] = session
        else:
            self._active[key] = session
