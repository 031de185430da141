"""Makes the spans of tool calls.

The protocol shows the model writing a call's arguments, and later the call's result. The span is the execution between
the two. No event marks its start, so the start is inferred, unless LangGraph's RAW events show it.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, mapping, text
from otel_bridge.assembly.json_values import compact_json, parse_if_json, summary_of
from otel_bridge.assembly.streaming import milliseconds
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import FUNCTION_TOOL, Kind, Outcome
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.ag_ui.assembly.arguments import ArgumentStream, CallBatch
from otel_bridge.sources.ag_ui.assembly.events import subagent_id_of
from otel_bridge.sources.ag_ui.assembly.payloads import error_text, text_of, without_media
from otel_bridge.sources.ag_ui.assembly.steps import StepTracker
from otel_bridge.sources.ag_ui.assembly.totals import RunTotals
from otel_bridge.sources.ag_ui.assembly.tree import IDS_REMEMBERED, EventTime, RunTree, SpanDraft

TOOL_ERROR = "tool_error"
_UNKNOWN_TOOL = "unknown"
_BURST_NS = MILLISECOND  # Events that are this close were sent together.
_PYDANTIC_OUTCOMES = {
    "retried": Outcome.ERROR,
    "failed": Outcome.ERROR,
    "denied": Outcome.DENIED,
    "interrupted": Outcome.INTERRUPTED,
}


class RequestedCall(NamedTuple):
    """Describes a call that the thread's history asks for."""

    tool: str = ""
    arguments: Any = None


@dataclass(slots=True, eq=False, kw_only=True)
class ToolCallDraft(SpanDraft):
    """Collects one tool call. Its `subject` is the tool's name, and its `key` is the call's id."""

    argument_stream: ArgumentStream | None = None
    arguments: Any = None  # These came whole, from a snapshot or a RAW event.
    result: Any = None
    has_run: bool = False  # A RAW event has shown the start of its execution.
    has_result: bool = False  # The result came in an event or in a snapshot.
    has_result_event: bool = False
    approved: EventTime | None = None  # A person answered a question about it then, so it did not run before.

    def set_execution_time(self, duration_ns: int) -> None:
        """Give a finished call the duration that its server measured."""
        if self.end is None or not self.end.is_known:
            return
        # The results of parallel calls come together, so the start says more about its place than the end does.
        start_ns = min(self.start.ns, self.end.ns - duration_ns)
        self.start = EventTime(start_ns, is_known=True)
        self.end = EventTime(start_ns + duration_ns, is_known=True)
        self.has_run = True
        self.is_inferred = False

    def _agent_name(self, tree: RunTree) -> str:
        """Return the name of the subagent that made the call, or else the name that the run was given."""
        above = self.parent
        while above is not None and above.kind is not Kind.AGENT:
            above = above.parent
        return above.subject if above else tree.origin.agent

    def finalize(self, tree: RunTree) -> None:
        """Add the call's durations, and the text that the content level allows."""
        self.set_attributes({names.TOOL_NAME: self.subject, names.TOOL_CALL_ID: self.key})
        self.set_attributes({names.TOOL_TYPE: FUNCTION_TOOL, names.AGENT_NAME: self._agent_name(tree)})
        if tree.has_precise_times:
            self._add_durations()
        if not tree.keeps_text:
            return
        arguments = self._best_arguments()
        self.summary = summary_of(arguments)
        if self.outcome is not Outcome.OK and not self.error:
            self.error = summary_of(text_of(self.result) or self.result)
        if tree.keeps_content:
            self.content = {
                names.TOOL_ARGUMENTS: None if arguments == "" else arguments,
                names.TOOL_RESULT: without_media(self.result),
            }

    def _add_durations(self) -> None:
        if self.argument_stream is not None:
            self._set_duration(names.ARGUMENTS_MS, self.argument_stream.start, self.argument_stream.end)
        if self.has_run and not self.is_inferred and self.outcome in (Outcome.OK, Outcome.ERROR):
            self._set_duration(names.EXECUTION_MS, self.start, self.end)

    def _set_duration(self, name: str, start: EventTime, end: EventTime | None) -> None:
        if end is not None and start.is_known and end.is_known:
            self.attributes[name] = milliseconds(end.ns - start.ns)

    def _best_arguments(self) -> Any:
        """Return the streamed arguments if they are complete, and otherwise those that came whole."""
        streamed = self.argument_stream.parse() if self.argument_stream else None
        # LangGraph leaves some arguments out of the stream, and joins those of parallel calls.
        if type(streamed) not in (dict, list) and self.arguments is not None:
            return parse_if_json(self.arguments)
        return streamed


class ToolCallTracker:
    """Follows the tool calls of one run through TOOL_CALL_* events. Snapshots and RAW events add to them."""

    def __init__(self, tree: RunTree, steps: StepTracker, totals: RunTotals) -> None:
        self.by_id: dict[str, ToolCallDraft] = {}  # These calls are open or held.
        self.inherited: dict[str, RequestedCall] = {}  # Earlier runs of the thread asked for these calls.
        self.denied_ids: set[str] = set()
        self.answered_ids: Recent[str, bool] = Recent(IDS_REMEMBERED)
        self.result_count = 0
        self.count_by_tool: Counter[str] = Counter()
        self.ran_without_id: ToolCallDraft | None = None  # RAW events showed it, and it may still be announced.
        self.are_ends_delayed = False  # The server is known to send TOOL_CALL_END only when the tool has run.
        self._tree = tree
        self._steps = steps
        self._totals = totals
        self._batch_by_subagent: dict[str, CallBatch] = {}
        self._latest_by_subagent: dict[str, ToolCallDraft] = {}  # Events without a call id belong to these.
        self._last_result_message_id = ""
        self._last_result_call: ToolCallDraft | None = None

    def open(self, call_id: str, tool: str, subagent_id: str) -> ToolCallDraft:
        """Open a call under the current step. Its id or its tool may be empty if they are not known."""
        inherited = self.inherited.get(call_id, RequestedCall())
        tool = tool or inherited.tool or _UNKNOWN_TOOL
        call = ToolCallDraft(Kind.TOOL, tool, subagent_id, is_inferred=True, arguments=inherited.arguments)
        self._steps.assign_parent(call)
        self.count_by_tool[tool] += 1
        self._totals.note_tool_call(self._tree.now)
        return self._tree.open(call, self.by_id if call_id else None, call_id)

    def set_id(self, call: ToolCallDraft, call_id: str) -> None:
        """Give a call another id. An empty one takes its id away."""
        if self.by_id.get(call.key) is call:
            del self.by_id[call.key]
        call.key = call_id
        call.index = None
        if call_id:
            call.index = self.by_id
            self.by_id[call_id] = call

    def on_start(self, event: Record) -> ToolCallDraft:
        call_id = identifier(event, "toolCallId")
        tool = text(event, "toolCallName", "toolName", "name")
        call = self.by_id.get(call_id) or self._claim_call_without_id(call_id, tool)
        # Some servers number their calls anew in each response, so an id that has its result begins a new call.
        if call is None or call.has_result:
            call = self.open(call_id, tool, subagent_id_of(event))
        elif call.argument_stream is not None:
            self._on_repeated_start(call, call.argument_stream)
        # A call that is announced after it ran says nothing about the writing of its arguments.
        if call.argument_stream is None and not call.has_run:
            now = self._tree.now
            if call_id in self.inherited:
                now = now.as_unknown()  # The model wrote it in an earlier run.
            call.argument_stream = ArgumentStream(self._tree.new_text_buffer(), start=now, last_event=now)
        self._latest_by_subagent[call.subagent_id] = call
        return call

    def on_arguments(self, event: Record) -> None:
        call = self._find(event)
        if call is None:
            self._tree.report(Rule.OUT_OF_ORDER, f"tool call {identifier(event, 'toolCallId')} has no start")
            call = self.on_start(event)
        self._add_arguments(call, event.get("delta"))

    def on_end(self, event: Record) -> None:
        call = self._find(event)
        if call is None:
            self._tree.report(Rule.END_WITHOUT_START, f"tool call {identifier(event, 'toolCallId')} has no start")
        else:
            self.end_arguments(call, self._tree.now)

    def on_chunk(self, event: Record) -> ToolCallDraft:
        """Add the arguments in a chunk event, which opens its call by itself."""
        call = self._find(event)
        if call is None or call.has_result:
            call = self.on_start(event)
        elif call.argument_stream is not None:
            call.argument_stream.end = None  # Another event came in between, but the arguments go on.
        self._latest_by_subagent[call.subagent_id] = call
        self._add_arguments(call, event.get("delta"))
        return call

    def end_arguments(self, call: ToolCallDraft, end: EventTime | None = None) -> None:
        """Note that the model has written a call. Without an `end`, it did so with the call's last chunk."""
        if self._latest_by_subagent.get(call.subagent_id) is call:
            del self._latest_by_subagent[call.subagent_id]
        stream = call.argument_stream
        if stream is not None and stream.end is None and call.is_open:
            stream.end = end or stream.last_event
            stream.batch = self._batch_by_subagent.setdefault(call.subagent_id, CallBatch(stream.end))
            stream.batch.written = stream.end

    def on_result(self, event: Record) -> bool:
        """Handle a TOOL_CALL_RESULT, and tell whether the result is new."""
        call_id = identifier(event, "toolCallId")
        call = self._find(event)
        if call is None:
            if call_id in self.answered_ids:
                self._report_second_result(call_id)
                return False
            if call_id not in self.inherited:
                self._tree.report(Rule.END_WITHOUT_START, f"tool call {call_id} has a result but no start")
            call = self.open(call_id, text(event, "toolCallName", "toolName"), subagent_id_of(event))
        elif call.has_result:
            self.note_failure(call, event)
            # It is no fault if the first result came in a snapshot.
            if call.has_result_event:
                self._report_second_result(call_id)
            return False
        elif call.argument_stream is not None and call.argument_stream.end is None and not call.has_run:
            self._tree.report(Rule.OUT_OF_ORDER, f"tool call {call_id} has its result before its TOOL_CALL_END")
        self.set_result(call, event)
        call.has_result_event = True
        self._last_result_message_id = identifier(event, "messageId")
        self._last_result_call = call
        return True

    def set_result(self, call: ToolCallDraft, result: Record) -> None:
        """Finish a call with a TOOL_CALL_RESULT event, or with a tool's message from a snapshot."""
        call.has_result = True
        self.answered_ids[call.key] = True
        self.result_count += 1
        if self._tree.keeps_text:
            call.result = result.get("content", result.get("result"))
        if call.is_open:
            if call.has_run:
                call.is_inferred = True  # RAW events showed its start, but not its end.
            else:
                self._infer_start(call)
            self._tree.finish(call, Outcome.DENIED if call.key in self.denied_ids else Outcome.OK)
        self.inherited.pop(call.key, None)
        # Calls that are written after a result belong to the model's next response.
        self._batch_by_subagent.pop(call.subagent_id, None)
        self.note_failure(call, result)

    def note_failure(self, call: ToolCallDraft, result: Record) -> None:
        """Mark a call as failed if its result says so.

        The protocol has an `error` field only in a tool's message. Servers add fields of their own to the event.
        """
        if not (result.get("error") or result.get("isError") is True or result.get("status") == "error"):
            return
        if call.outcome is Outcome.OK:
            call.outcome = Outcome.ERROR
            call.error_type = TOOL_ERROR
        call.may_be_interrupt = False
        message = error_text(result)
        # LangGraph writes the bare word "error", which says less than the result does.
        if self._tree.keeps_text and message != "error":
            call.error = message

    def on_encrypted_value(self, event: Record) -> None:
        """Read the outcome of a call from REASONING_ENCRYPTED_VALUE, where Pydantic AI puts it as plain JSON."""
        entity_id = identifier(event, "entityId")
        if self._last_result_call is not None and entity_id == self._last_result_message_id:
            call: ToolCallDraft | None = self._last_result_call
        else:
            call = self.by_id.get(entity_id)
        value = parse_if_json(event.get("encryptedValue"))
        if call is None or not call.has_result or type(value) is not dict:
            return
        outcome = _PYDANTIC_OUTCOMES.get(text(mapping(value, "pydantic_ai"), "outcome"))
        if outcome is not None:
            call.outcome = outcome
            call.error_type = TOOL_ERROR if outcome is Outcome.ERROR else ""

    def finish_without_result(self, call: ToolCallDraft, outcome: Outcome, error_type: str = "") -> None:
        """End a call that is still open when its run ends."""
        call.error_type = error_type
        if call.has_run:
            self._tree.finish(call, outcome)
            return
        stream = call.argument_stream
        if stream is None:
            call.start = call.start.as_unknown()
        elif stream.batch is None:
            call.start = stream.last_event.as_unknown()
        else:
            call.start = stream.batch.written
        if outcome is Outcome.SUSPENDED:
            end = call.start  # It has not run yet.
        elif error_type:
            end = call.start.as_unknown()  # The run went on without a result, so nothing says how long the call took.
        else:
            end = self._tree.now
        self._tree.finish(call, outcome, end)

    def _find(self, event: Record) -> ToolCallDraft | None:
        """Return the open or held call that an event belongs to."""
        if call_id := identifier(event, "toolCallId"):
            return self.by_id.get(call_id)
        return self._latest_by_subagent.get(subagent_id_of(event))

    def _claim_call_without_id(self, call_id: str, tool: str) -> ToolCallDraft | None:
        """Give an announced id to the call that ran without one, if that is a call of the same tool."""
        call = self.ran_without_id
        if call is None or call.subject != tool or call.key:
            return None
        self.set_id(call, call_id)
        self.ran_without_id = None
        return call

    def _on_repeated_start(self, call: ToolCallDraft, stream: ArgumentStream) -> None:
        if call.has_run or stream.end is None:
            self._tree.report(Rule.DUPLICATE, f"tool call {call.key} is announced twice")
        elif type(stream.parse()) is not str:
            # Complete arguments will be sent again from their start. Incomplete ones will go on.
            stream.text = self._tree.new_text_buffer()

    def _report_second_result(self, call_id: str) -> None:
        self._tree.report(Rule.DUPLICATE, f"tool call {call_id} has a second result")

    def _add_arguments(self, call: ToolCallDraft, delta: object) -> None:
        stream = call.argument_stream
        if stream is None or call.has_run:
            return
        stream.last_event = self._tree.now
        if delta:
            stream.delta_count += 1
            if self._tree.keeps_text:
                stream.text.add(delta if type(delta) is str else compact_json(delta).decode(errors="replace"))

    def _infer_start(self, call: ToolCallDraft) -> None:
        """Start a call whose result has just come at the earliest time that its execution can have begun."""
        tree = self._tree
        was_guess = names.MATCH in call.attributes
        written_in = call.parent
        # A graph writes a call in one node and runs it in another, so a call leaves a step that has ended.
        stays = written_in is not None and written_in.kind is Kind.STEP and written_in.is_open
        if not stays:
            self._steps.assign_parent(call)
        step = call.parent if call.parent is not None and call.parent.kind is Kind.STEP else None

        if call.key in self.inherited:
            call.start = step.start if step else tree.first_event
            return
        stream = call.argument_stream
        if stream is None:
            call.start = tree.now.as_unknown()
            if was_guess:
                call.set_guessed(True)
            return

        call.start = stream.batch.written if stream.batch else stream.last_event
        if self.are_ends_delayed or (tree.has_precise_times and stream.was_end_delayed(tree.now_ns)):
            stream.end = stream.last_event
            call.start = stream.last_event
        if call.approved is not None and call.approved.ns > call.start.ns:
            call.start = call.approved
        has_moved = written_in is not None and not stays
        if has_moved and step is not None and step.start.ns > call.start.ns:
            call.start = step.start
        if tree.now_ns - stream.start.ns < _BURST_NS:
            # The call was announced only after it had run.
            call.start = call.start.as_unknown()
            stream.start = call.start
