"""Finds the event inside a post, a Socket.IO message or the event bus's envelope."""

from datetime import tzinfo
from typing import Any, NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import mapping, text
from otel_bridge.model.span import Timing
from otel_bridge.model.times import SECOND, parse_time

# On Socket.IO, `type` is the name of the message.
_TYPES = frozenset({"hook", "claude_event", "mpm_event", "hook_event", "tool_event", "session_event"})
_TOPIC = "hook."
_MOST_WRAPPERS = 3


class Unwrapped(NamedTuple):
    subtype: str
    details: dict[str, Any]
    fields: dict[str, Any]  # the details, over what the envelope says
    envelope: dict[str, Any]


def unwrap(record: Record) -> Unwrapped | None:
    for _ in range(_MOST_WRAPPERS):
        details = mapping(record, "data")
        if (subtype := _subtype_of(record)) and "data" in record:
            stated = {key: value for key, value in details.items() if value is not None and value != ""}
            return Unwrapped(subtype, details, record | stated, record)
        record = details
    return None


def is_event(record: Record) -> bool:
    return unwrap(record) is not None


def first_time(record: Record) -> int:
    found = unwrap(record)
    return time_of(found, None)[0] if found else 0


def time_of(found: Unwrapped, zone: tzinfo | None) -> tuple[int, Timing]:
    """The details are stamped when the hook ran, and the envelope when it was posted."""
    time_ns = parse_time(found.details.get("timestamp"), zone) or parse_time(found.envelope.get("timestamp"), zone)
    if time_ns is None:
        return 0, Timing.UNKNOWN
    if time_ns % SECOND or "hook_event_name" not in found.details:
        return time_ns, Timing.MEASURED
    # The shell hook stamps whole seconds, but ends its correlation id with a finer time.
    finer_ns = parse_time(text(found.fields, "correlation_id").rpartition("_")[2])
    if finer_ns is not None and finer_ns % SECOND and abs(finer_ns - time_ns) < 2 * SECOND:
        return finer_ns, Timing.MEASURED
    return time_ns, Timing.INFERRED


def _subtype_of(record: Record) -> str:
    kind = text(record, "type")
    if kind in _TYPES and (subtype := text(record, "subtype")):
        return subtype
    return next((name.removeprefix(_TOPIC) for name in (text(record, "topic"), kind) if name.startswith(_TOPIC)), "")
