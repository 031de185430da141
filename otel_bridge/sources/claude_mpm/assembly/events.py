"""Defines the event that the assembler works with. `serve` stores it as JSON, so it is part of the journal's format."""

from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from otel_bridge.model import ids
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Kind, Outcome, Timing

SERVICE = "claude-mpm"
UNKNOWN_NAME = "unknown"


class MpmEventType(StrEnum):
    """Lists the events that make spans, under the subtypes that claude-mpm gives them."""

    PROMPT = "user_prompt"
    RESPONSE = "assistant_response"
    STOP = "stop"
    TOOL_START = "pre_tool"
    TOOL_END = "post_tool"
    AGENT_START = "subagent_start"
    AGENT_STOP = "subagent_stop"
    HOOK = "hook_execution"
    SESSION_END = "session_end"


class MpmEvent(
    msgspec.Struct,
    omit_defaults=True,
    rename={"type": "step", "call_id": "id", "correlation_id": "alias", "agent_id": "agent"},
):
    """Holds one event, reduced to what its span needs. `rename` gives the keys that journals on users' disks have.

    The ids are digests, so that masking an event before it is stored cannot change how it is paired.
    """

    type: MpmEventType
    session: str
    # Span ids are derived from the key. It is the same in any envelope, and holds none of the user's text.
    key: str
    time_ns: int = 0
    timing: Timing = Timing.MEASURED
    arrived_ns: int = 0  # `serve` sets this.
    # The fingerprint tells a repeat from another event with the same key. It is empty if nothing can.
    fingerprint: str = ""
    call_id: str = ""
    correlation_id: str = ""
    agent_id: str = ""  # This is the subagent's real id, and never one that claude-mpm made up.
    # In what is forwarded from Claude Code, tool calls name their subagent and every subagent has a stop.
    is_forwarded: bool = False
    is_expected: bool = False  # For such a stop, it is no fault that nothing began it.
    name: str = ""  # This names the tool, the hook or the type of agent.
    agent_type: str = ""  # This is the type of agent in one spelling, for comparing.
    outcome: Outcome = Outcome.OK
    error_type: str = ""
    duration_ns: int | None = None
    attributes: dict[str, Any] = {}  # These go on the event's own span.
    context: dict[str, Any] = {}  # These go on the span of its round.
    summary: str = ""
    error: str = ""
    content: Any = None

    @property
    def text(self) -> str:
        """Return the whole text of a prompt, response or stop, which only the content level `full` keeps."""
        return self.content if isinstance(self.content, str) else ""

    def span_id(self, kind: Kind) -> bytes:
        """Return the id of the span that this event begins."""
        return ids.span_id(SERVICE, kind, self.key)


class LocatedEvent(NamedTuple):
    """Holds an event and the place where it was read."""

    event: MpmEvent
    location: Location

    @property
    def time_ns(self) -> int:
        return self.event.time_ns

    @property
    def order(self) -> tuple[int, int]:
        """Return a key that sorts events by time, and those of one time as they were read."""
        return self.event.time_ns, self.location.line
