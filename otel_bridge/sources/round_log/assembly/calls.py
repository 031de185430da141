"""One tool call, from the block in which the model writes it to its result, and the subagent that it may start."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from otel_bridge.assembly.builder import SUCCESS, EndStatus
from otel_bridge.assembly.fields import identifier, mapping, sequence, text
from otel_bridge.assembly.streaming import milliseconds
from otel_bridge.model import names
from otel_bridge.model.span import GUESS, Kind, Outcome, Span, Timing, span_name
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_common import SERVICE
from otel_bridge.sources.claude_common.outcomes import error_text, exit_code, status_from_error
from otel_bridge.sources.claude_common.tools import SHELL_TOOLS, tool_attributes, tool_summary
from otel_bridge.sources.round_log.assembly.rounds import Round
from otel_bridge.sources.round_log.assembly.scope import Moment

if TYPE_CHECKING:
    from otel_bridge.sources.round_log.assembly.responses import Response

UNFINISHED = EndStatus(Outcome.UNFINISHED)


class Result(NamedTuple):
    at: Moment
    ending: EndStatus
    content: Any = None
    parent_call_id: str = ""


def results_in(payload: dict[str, Any], at: Moment) -> dict[str, Result]:
    """By call id. The stored message is the only place that says whether a call failed."""
    blocks = {identifier(block, "tool_use_id"): block for block in _blocks_in(payload)}
    listed = (str(each) for each in sequence(payload, "tool_use_ids") if type(each) in (str, int))
    call_ids = filter(None, (*listed, *blocks, identifier(payload, "tool_use_id")))
    parent = text(payload, "parent_tool_use_id")
    return {
        call_id: Result(at, _ending(block), block.get("content"), parent)
        for call_id in call_ids
        for block in [blocks.get(call_id, payload)]
    }


def _blocks_in(payload: dict[str, Any]) -> list[dict[str, Any]]:
    """The message may be there as the API has it, or inside its transcript row."""
    holders = [payload, mapping(payload, "message"), mapping(payload, "payload")]
    holders += [mapping(holder, "message") for holder in holders[1:]]
    return [block for holder in holders for block in sequence(holder, "content") if isinstance(block, dict)]


def _ending(block: dict[str, Any]) -> EndStatus:
    if block.get("is_error") is not True:
        return SUCCESS
    return status_from_error(error_text(block.get("content")))


@dataclass(slots=True, eq=False)
class Call:
    id: str
    name: str
    span_id: bytes
    round: Round
    start: Moment  # where the model began to write it
    response: "Response | None"  # None where only the result was seen
    written_ns: int = 0
    arguments: dict[str, Any] = field(default_factory=dict)
    agent_span_id: bytes = b""

    def subagent(self) -> bytes:
        """The span under which a subagent's work goes. It is made only if there is such work."""
        self.agent_span_id = self.agent_span_id or self.round.scope.span_id("agent", self.id)
        return self.agent_span_id

    def finish(self, result: Result) -> None:
        run = self.round
        ending = result.ending
        response = self.response
        scope = run.scope
        # The log does not say when a tool was started, or how long it waited for permission.
        is_timed = 0 < self.written_ns <= result.at.time_ns and result.at.is_timed and ending is not UNFINISHED
        timing = Timing.INFERRED if is_timed else Timing.UNKNOWN
        attributes = scope.attributes(Kind.TOOL, ending.outcome, timing, self.start, ending.error_type)
        attributes.update(tool_attributes(self.name, self.arguments))
        attributes[names.TOOL_CALL_ID] = self.id
        if response is not None and response.parent_is_guess:
            attributes[names.MATCH] = GUESS
        if self.written_ns >= self.start.time_ns and self.start.is_timed:
            attributes[names.ARGUMENTS_MS] = milliseconds(self.written_ns - self.start.time_ns)
        if self.name in SHELL_TOOLS and (code := exit_code(ending.error)) is not None:
            attributes[names.EXIT_CODE] = code
        start_ns = self.written_ns or self.start.time_ns
        end_ns = max(start_ns, result.at.time_ns)
        parent_id = response.parent_id if response else run.span_id
        name = span_name(Kind.TOOL, self.name)
        span = Span(run.trace_id, self.span_id, parent_id, name, start_ns, end_ns, attributes, SERVICE)
        if scope.options.level is not Level.NONE:
            span.summary = tool_summary(self.arguments)
            span.error = ending.error
            if scope.options.level is Level.FULL:
                span.content = {names.TOOL_ARGUMENTS: self.arguments or None, names.TOOL_RESULT: result.content}
        if self.agent_span_id:
            run.emit(self._agent_span(span, ending, timing))
        run.note_execution(span)
        run.emit(span)
        self.arguments = {}
        self.response = None
        run.release()

    def _agent_span(self, call: Span, ending: EndStatus, timing: Timing) -> Span:
        agent = text(self.arguments, "subagent_type") or "agent"
        attributes = self.round.scope.attributes(Kind.AGENT, ending.outcome, timing, self.start, ending.error_type)
        attributes[names.AGENT_NAME] = agent
        name = span_name(Kind.AGENT, agent)
        return Span(
            call.trace_id, self.agent_span_id, call.span_id, name, call.start_ns, call.end_ns, attributes, SERVICE
        )
