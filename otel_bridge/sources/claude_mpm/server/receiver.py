"""Turns the body of a post into a masked event in the journal."""

import threading
import time
from collections.abc import Callable

import msgspec

from otel_bridge.assembly.lenient_json import load
from otel_bridge.model.span import Timing
from otel_bridge.pipeline.configuration import options_from, policy_from
from otel_bridge.settings.load import Settings
from otel_bridge.sources.claude_mpm.assembly.envelopes import unwrap
from otel_bridge.sources.claude_mpm.assembly.events import MpmEvent
from otel_bridge.sources.claude_mpm.assembly.parsing import SUBTYPES_WITHOUT_SPAN, read_event
from otel_bridge.sources.claude_mpm.server.journal import EventJournal


class InvalidEventError(Exception):
    """The body of a post is not a hook event of claude-mpm."""


class EventReceiver:
    """Stores posted events, so that the disk never holds more text than may be sent. Threads may share it."""

    def __init__(
        self, settings: Settings, journal: EventJournal, on_stored: Callable[[], None], warn: Callable[[str], None]
    ) -> None:
        self._options = options_from(settings)
        self._policy = policy_from(settings)
        self._journal = journal
        self._on_stored = on_stored
        self._warn = warn
        # One body is parsed at a time, which bounds memory.
        self._lock = threading.Lock()

    def receive(self, body: bytes) -> None:
        """Store the event in `body`, or raise InvalidEventError or EventJournalError."""
        with self._lock:
            event = self._parse(body)
            if event is None:
                return
            _stamp_arrival(event)
            self._mask(event)
            self._journal.append(event.session, msgspec.json.encode(event))
        self._on_stored()

    def _parse(self, body: bytes) -> MpmEvent | None:
        """Return the event, or None if it is of a type that makes no span."""
        record = load(body)
        if not isinstance(record, dict):
            raise InvalidEventError("the body is not a JSON object")
        found = unwrap(record)
        if found is None:
            raise InvalidEventError('the body holds no claude-mpm hook event, which has "type", "subtype" and "data"')
        event = read_event(found, self._options)
        if event is None and found.subtype not in SUBTYPES_WITHOUT_SPAN:
            self._warn(f"skipped an event of the unknown type {self._policy.line(found.subtype)}")
        return event

    def _mask(self, event: MpmEvent) -> None:
        policy = self._policy
        policy.clean(event.attributes)
        policy.clean(event.context)
        event.name = policy.label(event.name)
        event.content = policy.masked_tree(event.content)
        event.summary = policy.line(event.summary)
        event.error = policy.line(event.error)


def _stamp_arrival(event: MpmEvent) -> None:
    """Note when the event arrived. That also stands in for a missing time, and then tells its key from others."""
    event.arrived_ns = time.time_ns()
    if not event.time_ns:
        event.time_ns = event.arrived_ns
        event.timing = Timing.INFERRED
        event.key += f" {event.arrived_ns}"
