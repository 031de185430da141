"""Sends each event to its session, once. Both the reader of files and `serve` feed this assembler."""

from collections.abc import Sequence
from typing import Any

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.assembly.fields import text
from otel_bridge.assembly.sessions import SessionTable
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.recent import Recent
from otel_bridge.sources.claude_mpm.assembly.envelopes import unwrap
from otel_bridge.sources.claude_mpm.assembly.events import LocatedEvent, MpmEvent
from otel_bridge.sources.claude_mpm.assembly.parsing import SUBTYPES_WITHOUT_SPAN, read_event
from otel_bridge.sources.claude_mpm.assembly.session import MpmSession, SessionCheckpoint

# These are the events of some thousand rounds. The spans of an older repeat are dropped on their way out.
_EVENTS_REMEMBERED = 50_000
# A sweep looks at every active session, and at this distance that costs little beside reading the events.
_EVENTS_PER_SWEEP = 5000


class MpmAssembler:
    """Turns the events of any number of claude-mpm sessions into spans, in bounded memory."""

    def __init__(self, out: Output, options: Options) -> None:
        self._out = out
        self._options = options
        self._sessions: SessionTable[str, MpmSession] = SessionTable(out)
        self._fingerprints: Recent[str, bool] = Recent(_EVENTS_REMEMBERED)
        self._uses_by_key: Recent[str, int] = Recent(_EVENTS_REMEMBERED)
        self._event_count = 0
        self._file_modified_ns = 0

    def begin(self, file: FileInfo) -> None:
        """Note the file's time, which stands in until a session has an event with a time of its own."""
        self._file_modified_ns = file.modified_ns

    def feed(self, record: Record, location: Location) -> None:
        """Take a record in any of claude-mpm's envelopes."""
        found = unwrap(record)
        if found is None:
            self._out.skipped[text(record, "type", "event") or "(no type)"] += 1
        elif event := read_event(found, self._options):
            if not event.time_ns:
                written = text(found.details, "timestamp") or text(found.envelope, "timestamp")
                self._out.report_if_unreadable_time(written, location)
            self.feed_event(event, location)
        elif found.subtype not in SUBTYPES_WITHOUT_SPAN:
            self._out.skipped[found.subtype] += 1

    def feed_event(self, event: MpmEvent, location: Location) -> None:
        """Take an event that has been read already."""
        if event.fingerprint:
            if event.fingerprint in self._fingerprints:
                self._out.report(Rule.DUPLICATE, location, f"this {event.type} repeats an earlier event")
                return
            self._fingerprints[event.fingerprint] = True
        self._make_key_unique(event)

        session = self._sessions.find(event.session) or MpmSession(self._out, self._options)
        session.feed(LocatedEvent(event, location), self._file_modified_ns)
        if session.is_idle:
            self._sessions.rest(event.session, session)
        else:
            self._sessions.activate(event.session, session, location)
        self._event_count += 1
        if self._event_count % _EVENTS_PER_SWEEP == 0:
            self._sessions.sweep(session.last_heard_ns)

    def advance(self, now_ns: int) -> Sequence[str]:
        """Close the sessions that have been silent for too long, and describe the work that is still open."""
        return self._sessions.advance(now_ns)

    def close(self) -> None:
        """Finish the open work of every session."""
        self._sessions.close()

    def checkpoint(self, session_key: str) -> SessionCheckpoint | None:
        """Return the session's checkpoint, or None if the session has been forgotten."""
        session = self._sessions.find(session_key)
        return None if session is None else session.checkpoint()

    def restore(self, session_key: str, state: dict[str, Any]) -> None:
        """Bring back a session from the state of its checkpoint."""
        self._sessions.rest(session_key, MpmSession(self._out, self._options, state))

    def _make_key_unique(self, event: MpmEvent) -> None:
        """Number the events that share a key, so that each gets a span id of its own."""
        earlier_uses = self._uses_by_key.get(event.key) or 0
        self._uses_by_key[event.key] = earlier_uses + 1
        if earlier_uses:
            event.key += f" {earlier_uses}"
