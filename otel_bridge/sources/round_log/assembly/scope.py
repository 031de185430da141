"""Holds what all parts of one process share."""

from dataclasses import dataclass

from otel_bridge.assembly.builder import SpanBuilder
from otel_bridge.model import ids
from otel_bridge.model.findings import Rule
from otel_bridge.model.provider_ids import can_repeat
from otel_bridge.sources.round_log.assembly.lines import LineInfo, ProcessInfo


@dataclass(frozen=True, slots=True)
class ProcessScope:
    """Derives the ids of one process, and holds the builder that makes its spans."""

    builder: SpanBuilder
    info: ProcessInfo

    def span_id(self, *parts: str) -> bytes:
        return ids.span_id("round-log", self.builder.session_id, self.info.pid, *parts)

    def trace_id(self, *parts: str) -> bytes:
        return ids.trace_id("round-log", self.builder.session_id, self.info.pid, *parts)

    def claim_call(self, call_id: str, use: str) -> str:
        """Claim a tool call and return its key, or "" for a repeat. `use` tells apart the calls that share an id.

        The first call with an id has that id as its key.
        """
        key = f"{call_id} {use}"
        first_span_id = self.span_id("tool", call_id)
        is_first = self.builder.claim(first_span_id)
        if not is_first and not can_repeat(call_id):
            return ""
        # An id that is in use must not be forgotten, or another call would become the first.
        self.builder.owners[first_span_id] = self.builder.session_id
        if can_repeat(call_id) and not self.builder.claim(self.span_id("tool", key)):
            return ""
        return call_id if is_first else key

    def claim_response(self, line: LineInfo, message_id: str) -> tuple[bytes, bool]:
        """Return the span id of the response that begins on this line, and whether it is new."""
        span_id = self.span_id("chat", line.request_id, message_id)
        is_first = self.builder.claim(span_id)
        if not (line.is_timed and can_repeat(line.request_id) and can_repeat(message_id)):
            return span_id, is_first
        self.builder.owners[span_id] = self.builder.session_id
        timed_span_id = self.span_id("chat", line.request_id, message_id, str(line.time_ns))
        is_new = self.builder.claim(timed_span_id)
        return (span_id if is_first else timed_span_id), is_new

    def report(self, rule: Rule, line: LineInfo, message: str) -> None:
        self.builder.out.report(rule, line.location, message)
