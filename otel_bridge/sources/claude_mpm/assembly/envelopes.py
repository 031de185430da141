"""Finds the event inside a post, a Socket.IO message or the event bus's envelope."""

from datetime import tzinfo
from typing import Any, NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import mapping, text
from otel_bridge.model.span import Timing
from otel_bridge.model.times import SECOND, parse_time

# A post has the `type` "hook". On Socket.IO, `type` is the name of the message.
_HOOK_TYPES = frozenset({"hook", "claude_event", "mpm_event", "hook_event", "tool_event", "session_event"})
_TOPIC_PREFIX = "hook."
# A post has its event one level down, and a saved message may wrap that once more.
_MAX_DEPTH = 3
# The shell hook reads the clock twice, and cuts the first time down to the second.
_SHELL_CLOCK_SKEW = 2 * SECOND


class UnwrappedEvent(NamedTuple):
    """Holds the parts of an event as claude-mpm wrote them."""

    subtype: str
    details: dict[str, Any]  # This is the event's `data`.
    envelope: dict[str, Any]  # This is the object around the details.
    fields: dict[str, Any]  # These are the fields of both. A detail wins unless it is empty.

    @property
    def is_forwarded(self) -> bool:
        """Tell whether the details are Claude Code's own hook payload."""
        return "hook_event_name" in self.details


def unwrap(record: Record) -> UnwrappedEvent | None:
    """Return the hook event in the record, or None if it holds none."""
    envelope = record
    for _ in range(_MAX_DEPTH):
        details = mapping(envelope, "data")
        subtype = _subtype_of(envelope)
        if subtype and "data" in envelope:
            stated = {key: value for key, value in details.items() if value not in (None, "")}
            return UnwrappedEvent(subtype, details, envelope, envelope | stated)
        envelope = details
    return None


def is_event(record: Record) -> bool:
    """Tell whether the record holds a hook event of claude-mpm."""
    return unwrap(record) is not None


def first_time(record: Record) -> int:
    """Return the time by which a file that begins with this record is sorted, or 0 if it has none."""
    found = unwrap(record)
    if found is None:
        return 0
    time_ns, _ = time_of(found, None)
    return time_ns


def time_of(found: UnwrappedEvent, zone: tzinfo | None) -> tuple[int, Timing]:
    """Return the event's time and how well it is known. An unknown time is 0."""
    # The details are stamped when the hook ran, and the envelope when it was posted.
    time_ns = parse_time(found.details.get("timestamp"), zone) or parse_time(found.envelope.get("timestamp"), zone)
    if time_ns is None:
        return 0, Timing.UNKNOWN
    if has_fraction(time_ns) or not found.is_forwarded:
        return time_ns, Timing.MEASURED
    # The shell hook stamps whole seconds, but ends its correlation id with a finer time.
    finer_ns = parse_time(text(found.fields, "correlation_id").rpartition("_")[2])
    if finer_ns is not None and has_fraction(finer_ns) and abs(finer_ns - time_ns) < _SHELL_CLOCK_SKEW:
        return finer_ns, Timing.MEASURED
    return time_ns, Timing.INFERRED


def has_fraction(time_ns: int) -> bool:
    """Tell whether the time is more precise than a second."""
    return time_ns % SECOND != 0


def _subtype_of(envelope: Record) -> str:
    envelope_type = text(envelope, "type")
    subtype = text(envelope, "subtype")
    if subtype and envelope_type in _HOOK_TYPES:
        return subtype
    for name in (text(envelope, "topic"), envelope_type):
        if name.startswith(_TOPIC_PREFIX):
            return name.removeprefix(_TOPIC_PREFIX)
    return ""
