"""Follows one tool call from the block in which the model writes it to its result."""

from dataclasses import dataclass, field
from typing import Any

from otel_bridge.assembly.builder import Anchor, EndStatus, ToolExecution
from otel_bridge.assembly.fields import text
from otel_bridge.assembly.streaming import milliseconds
from otel_bridge.model import names
from otel_bridge.model.span import Outcome, Timing
from otel_bridge.sources.claude_common.tools import set_effect, tool_attributes, tool_summary
from otel_bridge.sources.round_log.assembly.lines import LineInfo
from otel_bridge.sources.round_log.assembly.results import LoggedResult
from otel_bridge.sources.round_log.assembly.rounds import LoggedRound


@dataclass(slots=True, eq=False)
class StreamedToolCall:
    """Holds a tool call until its result comes. A Task call also makes the span of its subagent."""

    id: str
    name: str
    span_id: bytes
    round: LoggedRound
    start: LineInfo  # The model began to write the call on this line.
    written_ns: int | None = None  # The model had written the whole call at this time.
    arguments: dict[str, Any] = field(default_factory=dict)
    has_ended: bool = False
    key: str = ""  # This is the id, with more to it if an earlier call had the same.
    result_is_guess: bool = False
    _subagent_span_id: bytes = b""

    def open_subagent(self) -> bytes:
        """Return the id of the span for the subagent's work. Unless this is called, there is no such span."""
        self._subagent_span_id = self.round.scope.span_id("agent", self.key)
        return self._subagent_span_id

    def finish(self, result: LoggedResult, parent_id: bytes, *, parent_is_guess: bool = False) -> None:
        """Make the call's span, and let its round close."""
        attributes = self.start.attributes() | tool_attributes(self.name, self.arguments, result.status.error)
        if self.start.is_timed and self.written_ns is not None and self.written_ns >= self.start.time_ns:
            attributes[names.ARGUMENTS_MS] = milliseconds(self.written_ns - self.start.time_ns)
        call = ToolExecution(
            self.span_id,
            start_ns=self.written_ns or self.start.time_ns,
            end_ns=result.line.time_ns,
            timing=self._timing(result),
            status=result.status,
            parent_id=parent_id,
            is_guess=parent_is_guess or self.result_is_guess,
            summary=tool_summary(self.arguments) if self.round.scope.builder.keeps_summaries else "",
            attributes=attributes,
            name=self.name,
            call_id=self.id,
            arguments=self.arguments or None,
            result=result.content,
        )
        set_effect(call, self.arguments)
        if self._subagent_span_id:
            self._finish_subagent(call)
        self.round.add_tool_call(call)
        self.has_ended = True
        self.round.release()

    def _timing(self, result: LoggedResult) -> Timing:
        """Return at best `inferred`: the log says neither when a tool started, nor how long it waited for consent."""
        if result.status.outcome is Outcome.UNFINISHED or not (self.start.is_timed and result.line.is_timed):
            return Timing.UNKNOWN
        if self.written_ns is None or self.written_ns > result.line.time_ns:
            return Timing.UNKNOWN
        return Timing.INFERRED

    def _finish_subagent(self, call: ToolExecution) -> None:
        """Make the subagent's span, which has the times and the outcome of its Task call."""
        agent_name = text(self.arguments, "subagent_type") or "agent"
        subagent = self.round.scope.builder.open_subagent(self._subagent_span_id, call.start_ns, agent_name)
        subagent.attributes |= self.start.attributes()
        subagent.place_under(Anchor(self.round.run, self.span_id))
        subagent.finish(call.end_ns, EndStatus(call.status.outcome, call.status.error_type), call.timing)
