"""This module keeps the responses and tool calls of a session apart where a gateway gives them the same ids.

A unique id is the key from which a span id is derived, and the span id is claimed to tell new work from a copy. For an
id that can repeat, the row's uuid tells new work from a copy, since forks and resumes keep it. The keys are then:

    response    the uuid of its first row
    tool call   its run, its id, and how often that run has used the id. Hook events alone give the same key.

An id that looks unique is treated so from the moment at which the session is seen to use it again.
"""

from collections import Counter
from typing import Any

from otel_bridge.assembly.builder import AgentRun, SpanBuilder
from otel_bridge.model import ids
from otel_bridge.model.provider_ids import can_repeat
from otel_bridge.sources.claude_code.assembly.responses import PendingResponse, response_span_id
from otel_bridge.sources.claude_code.assembly.rows import RowMessage, TranscriptRow

_MOST_SAVED = 50  # A gateway that makes no random ids has only a few.


def call_span_id(key: str) -> bytes:
    return ids.span_id("tool", key)


class RepeatedIds:
    """This derives the keys of one session's responses and tool calls."""

    def __init__(self, builder: SpanBuilder) -> None:
        self.last_response: PendingResponse | None = None  # This is the latest of any agent.
        self._builder = builder
        self._first_use_ends: dict[str, int] = {}  # These ids look unique, but have been used again.
        self._uses: Counter[tuple[bytes, str]] = Counter()

    def can_repeat(self, provider_id: str, time_ns: int) -> bool:
        """Say whether the id on a row of this time is too weak to be a key."""
        if provider_id in self._first_use_ends:
            return time_ns > self._first_use_ends[provider_id]
        return can_repeat(provider_id)

    def note_reuse(self, provider_id: str, after_ns: int) -> None:
        """Note that an id which looks unique stands for other work after this time."""
        self._first_use_ends.setdefault(provider_id, after_ns)

    def is_new_row(self, row: TranscriptRow, time_ns: int) -> bool:
        """Say whether no session of the family has read this row before. Each block of a row gets the same answer."""
        if row.is_new is None:
            row.is_new = self._builder.claim(self.row_id(row, time_ns))
        return row.is_new

    def row_id(self, row: TranscriptRow, time_ns: int) -> bytes:
        """Return the id that is claimed for a row. No span has it."""
        return ids.span_id("row", self.row_key(row, time_ns))

    def row_key(self, row: TranscriptRow, time_ns: int) -> str:
        """Return what identifies a row. One that lost its uuid goes by its time and what it holds."""
        return row.uuid or f"{self._builder.session_id} {time_ns} {_outline(row.message)}"

    def claim_call(self, call_id: str, row: TranscriptRow, run: AgentRun, time_ns: int) -> str:
        """Claim a span id for the next use of a call id that can repeat, and return its key."""
        place = run.span_id.hex()
        if run.closed:
            # The count of a closed run does not survive a restart of the worker.
            place += self.row_key(row, time_ns)
        while True:
            self._uses[run.span_id, call_id] += 1
            key = f"{place} {self._uses[run.span_id, call_id]} {call_id}"
            if self._builder.claim(call_span_id(key)):
                return key

    def save(self) -> dict[str, Any]:
        saved: dict[str, Any] = {}
        if self._first_use_ends:
            saved["reused_ids"] = dict(list(self._first_use_ends.items())[-_MOST_SAVED:])
        if last := self.last_response:
            saved["last_response"] = [last.id, last.end_ns, last.stop_reason]
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        self._first_use_ends = dict(saved.get("reused_ids", {}))
        if saved.get("last_response"):
            response_id, end_ns, stop_reason = saved["last_response"]
            span_id = response_span_id(response_id)
            self.last_response = PendingResponse(response_id, span_id, "", end_ns, end_ns, stop_reason=stop_reason)


def _outline(message: RowMessage | None) -> str:
    if message is None or not isinstance(message.content, list):
        return ""
    return " ".join(f"{block.type} {block.id} {block.tool_use_id}" for block in message.content)
