"""What a round says in the same way in every source."""

from typing import Any

from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Link, SpanEvent, Timing
from otel_bridge.model.times import HOUR, to_datetime
from otel_bridge.privacy.content import text_message

# How long a silent session may still go on. Real turns have run for an hour between events, and real approvals have
# waited 22.
IDLE_TIMEOUT = HOUR
CALL_TIMEOUT = 24 * HOUR


def previous_round(trace_id: bytes, span_id: bytes) -> Link:
    return Link(trace_id, span_id, "previous_round")


def prompt_event(time_ns: int, length: int, trigger: str = "prompt") -> SpanEvent:
    return SpanEvent("prompt", time_ns, {names.TRIGGER: trigger, names.PROMPT_LENGTH: length})


def conversation(prompt: str | None, reply: str | None) -> dict[str, Any]:
    """The content of a round or a subagent."""
    return {
        names.INPUT_MESSAGES: [text_message("user", prompt)] if prompt else None,
        names.OUTPUT_MESSAGES: [text_message("assistant", reply, "stop")] if reply else None,
    }


def project_attributes(cwd: str | None, branch: str | None) -> Attributes:
    attributes: Attributes = {}
    if project := (cwd or "").replace("\\", "/").rstrip("/").rpartition("/")[2]:
        attributes[names.PROJECT] = project
    if branch and branch != "HEAD":  # which is also what a folder outside any repository gets
        attributes[names.BRANCH] = branch
        if project:
            attributes[names.REPOSITORY] = project
    return attributes


def timing_without_end(start_ns: int, last_heard_ns: int) -> Timing:
    return Timing.INFERRED if last_heard_ns > start_ns else Timing.UNKNOWN


def describe_open(what: str, session_id: object, since_ns: int) -> str:
    return f"{what} of session {session_id}, open since {to_datetime(since_ns):%Y-%m-%d %H:%M:%S} UTC"
