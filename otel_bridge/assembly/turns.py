"""This module holds what a round says in the same way in every source, whether or not it uses the span builder."""

from typing import Any

from otel_bridge.model import names
from otel_bridge.model.limits import LONGEST_OPEN_CALL_NS
from otel_bridge.model.span import Link, SpanEvent, Timing
from otel_bridge.model.times import HOUR, to_datetime
from otel_bridge.privacy.content import text_message

# A silent session may still go on for this long. Real turns have run for an hour between events.
IDLE_TIMEOUT = HOUR
# With a tool call open, it may go on for this long.
CALL_TIMEOUT = LONGEST_OPEN_CALL_NS


def previous_round(trace_id: bytes, span_id: bytes) -> Link:
    """Return the link from a round to the one before it."""
    return Link(trace_id, span_id, "previous_round")


def prompt_event(time_ns: int, length: int, trigger: str = "prompt") -> SpanEvent:
    """Return the span event for a prompt of `length` characters."""
    return SpanEvent("prompt", time_ns, {names.TRIGGER: trigger, names.PROMPT_LENGTH: length})


def conversation(prompt: str | None, reply: str | None) -> dict[str, Any]:
    """Return the content of a span that has one prompt and one reply, either of which may be missing."""
    return {
        names.INPUT_MESSAGES: [text_message("user", prompt)] if prompt else None,
        names.OUTPUT_MESSAGES: [text_message("assistant", reply, "stop")] if reply else None,
    }


def timing_without_end(start_ns: int, last_heard_ns: int) -> Timing:
    """Return the timing of a span whose start or end was not recorded, and which covers the work that was."""
    return Timing.INFERRED if last_heard_ns > start_ns else Timing.UNKNOWN


def describe_open(what: str, session_id: object, since_ns: int) -> str:
    """Describe work that is held back, for a message to the user."""
    return f"{what} of session {session_id}, open since {to_datetime(since_ns):%Y-%m-%d %H:%M:%S} UTC"
