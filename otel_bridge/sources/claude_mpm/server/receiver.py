"""From the body of a post to a masked event on disk."""

import threading
import time
from collections.abc import Callable

import msgspec

from otel_bridge.assembly.assembler import Options
from otel_bridge.assembly.lenient_json import load
from otel_bridge.model.span import Timing
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.settings.load import Settings
from otel_bridge.sources.claude_mpm.assembly.envelopes import unwrap
from otel_bridge.sources.claude_mpm.assembly.events import NO_SPAN, read_event
from otel_bridge.sources.claude_mpm.server.journal import Journal


class BadEvent(Exception):
    pass


class Receiver:
    def __init__(
        self, settings: Settings, journal: Journal, on_stored: Callable[[], None], warn: Callable[[str], None]
    ) -> None:
        self._options = Options(settings.content, settings.zone)
        self._policy = ContentPolicy(settings.content, settings.mask)
        self._journal = journal
        self._on_stored = on_stored
        self._warn = warn
        self._lock = threading.Lock()  # one body is parsed at a time, which bounds memory

    def receive(self, body: bytes) -> None:
        """Raises BadEvent, or JournalError if the event could not be stored."""
        with self._lock:
            record = load(body)
            if not isinstance(record, dict):
                raise BadEvent("the body is not a JSON object")
            found = unwrap(record)
            if found is None:
                raise BadEvent('the body holds no claude-mpm hook event, which has "type", "subtype" and "data"')
            event = read_event(found, self._options)
            if event is None:
                if found.subtype not in NO_SPAN:
                    self._warn(f"skipped an event of the unknown type {self._policy.line(found.subtype)}")
                return
            event.arrived_ns = time.time_ns()
            policy = self._policy
            if not event.time_ns:
                event.time_ns = event.arrived_ns
                event.timing = Timing.INFERRED
                event.key += f" {event.arrived_ns}"
            policy.clean(event.attributes)
            policy.clean(event.context)
            event.name = policy.label(event.name)
            event.content = policy.masked_tree(event.content)
            event.summary = policy.line(event.summary)
            event.error = policy.line(event.error)
            self._journal.append(event.session, msgspec.json.encode(event))
        self._on_stored()
