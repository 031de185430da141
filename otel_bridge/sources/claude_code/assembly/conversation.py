"""This module follows the work of one agent, main or sub: its responses, its tool calls, and whether it is done."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Raw

from otel_bridge.assembly.builder import INTERRUPTED, SUCCESS, UNFINISHED, AgentRun, EndStatus, ModelCall
from otel_bridge.assembly.turns import CALL_TIMEOUT, IDLE_TIMEOUT
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.span import Kind, Outcome, Timing
from otel_bridge.sources.claude_code.assembly.call_keys import (
    call_named,
    find_hook_id,
    has_new_call,
    is_copied_result,
    is_new_call_id,
    new_call,
)
from otel_bridge.sources.claude_code.assembly.call_order import CallOrder
from otel_bridge.sources.claude_code.assembly.calls import PendingCall, result_status
from otel_bridge.sources.claude_code.assembly.early_results import EarlyResults
from otel_bridge.sources.claude_code.assembly.repeated_ids import call_span_id
from otel_bridge.sources.claude_code.assembly.response_keys import response_key
from otel_bridge.sources.claude_code.assembly.responses import (
    PendingRequests,
    PendingResponse,
    response_span_id,
)
from otel_bridge.sources.claude_code.assembly.rows import SYNTHETIC_MODEL, CallSeenLate, RowMessage, TranscriptRow
from otel_bridge.sources.claude_code.assembly.scope import SessionScope
from otel_bridge.sources.claude_code.assembly.unanswered import abandoned_call, unanswered_call
from otel_bridge.sources.claude_code.assembly.waits import CallWaits
from otel_bridge.sources.claude_common.messages import NOTHING, ContentBlock

# After a call that ended in one of these ways, Claude Code waits for the user instead of asking the model.
_ENDS_THE_TURN = ("rejected", "interrupted")
# A call that failed in one of these ways set off no hook.
_NEVER_STARTED = ("invalid_input", "unknown_tool")


class CallWatcher(Protocol):
    """A call watcher hears of every tool call, so that it can tie subagents to the calls that started them."""

    def call_opened(self, call: PendingCall) -> None:
        """Take note of a call that the model has written."""

    def call_ending(self, call: PendingCall, row: TranscriptRow | None, status: EndStatus, time_ns: int) -> None:
        """Take note of a call whose span is about to be made. `row` holds the result, if there is one."""


class Conversation:
    """A conversation takes the rows of one agent. `run_for_work` names the run to which a row's work belongs."""

    def __init__(
        self, scope: SessionScope, watcher: CallWatcher, run_for_work: Callable[[TranscriptRow, int], AgentRun]
    ) -> None:
        self.calls: dict[str, PendingCall] = {}  # These are the open calls, by their keys.
        self.requests = PendingRequests()
        self.waits = CallWaits(scope)
        self.deferred: list[Callable[[], None]] = []  # These make spans when the model answers or the turn ends.
        self.last_ns = 0  # This is the time of the last sign of work.
        self.awaits_reply = False
        self.stated_end: EndStatus | None = None  # This is how the turn ended, unless more work follows.
        self.is_compacted = False
        self.start_is_known = True  # Where the prompt was not recorded, this is false until the first response.
        self.response_sink: Callable[[PendingResponse], None] | None = None  # If set, it gets the finished responses.
        self._scope = scope
        self._builder = scope.builder
        self._watcher = watcher
        self._run_for_work = run_for_work
        self._response: PendingResponse | None = None
        self._response_run: AgentRun | None = None
        self._last_model = ""
        self._order = CallOrder()
        self._early_results = EarlyResults(scope, self._take_result)

    @property
    def is_settled(self) -> bool:
        """Say whether the model has answered and asked for no tool, so that the turn may be over."""
        return not (self.calls or self.awaits_reply)

    @property
    def is_idle(self) -> bool:
        """Say whether every span of this conversation has been made."""
        holds_back = self.deferred or self.waits.ended or self._early_results.held
        return not (self.calls or self.requests.attempts or self._response or holds_back)

    @property
    def timeout_ns(self) -> int:
        return CALL_TIMEOUT if self.calls else IDLE_TIMEOUT

    @property
    def deadline_ns(self) -> int:
        """Return when the turn counts as over if neither a row nor a hook event comes."""
        return max(self.last_ns, self._scope.hooks.latest_ns) + self.timeout_ns

    def start_turn(self, time_ns: int) -> None:
        self.last_ns = time_ns
        self.awaits_reply = True
        self.stated_end = None

    def touch(self, time_ns: int) -> None:
        """Note that the agent was at work at this time."""
        if time_ns > self.last_ns:
            self.last_ns = time_ns

    def open_call(self, call_id: str) -> PendingCall | None:
        """Return the open call that a row names."""
        return self.calls.get(call_id) or call_named(self.calls.values(), call_id)

    def recent_call(self, call_id: str) -> PendingCall | None:
        """Return a call that is open, or whose wait has not been decided."""
        return self.open_call(call_id) or call_named([ended.call for ended in self.waits.ended.values()], call_id)

    def call_approved(self, call_id: str, time_ns: int) -> None:
        if call := self.open_call(call_id):
            call.approved_ns = time_ns

    def request_failed(self, row: TranscriptRow, time_ns: int) -> None:
        """Take an `api_error` row. If a response was under way, the error cut it off."""
        failure = self.requests.add_failure(row, time_ns)
        if self.awaits_reply and time_ns >= self.last_ns and not self.requests.owed_since_ns:
            self.requests.owed_since_ns = self.last_ns or time_ns
        response = self._response
        if response is not None and response.is_streaming and self.is_settled:
            response.status = EndStatus(Outcome.ERROR, str(failure.http_status or "stream_error"))
            self.awaits_reply = True

    def add_assistant_row(self, row: TranscriptRow, message: RowMessage, time_ns: int) -> None:
        """Take one or more blocks of a response."""
        content = message.content
        blocks = [ContentBlock("text", content)] if isinstance(content, str) else content or []
        if self._early_results.held:
            self._early_results.release_before(time_ns, blocks)
        if message.model == SYNTHETIC_MODEL:
            if row.is_api_error_message:
                self._add_final_failure(row, blocks, time_ns)
            return
        response = self._response
        run = self._response_run
        key = response_key(self._scope, row, message, time_ns, response, self._has_new_input)
        if key is None:
            return
        if response is None or run is None or not key or response.key != key:
            response = None
            if key:
                span_id = response_span_id(key)
                if self._builder.claim(span_id):
                    response = self._open_response(row, message.id or "", span_id, message.model or "", time_ns)
                    response.key = key
                elif not has_new_call(self._scope, row, blocks, time_ns):
                    self._scope.report_repeat(span_id, f"response {message.id}")
                    return
            run = self._run_for_work(row, time_ns)
        if response is not None:
            response.add_row(message, blocks, time_ns)
        if time_ns > self.last_ns:
            self.last_ns = time_ns
        self.awaits_reply = message.stop_reason == "tool_use"
        self.stated_end = None
        for block in blocks:
            if block.type == "tool_use":
                self._open_call(block, row, run, time_ns, response)
            elif block.text:
                run.reply = block.text
        if self._early_results.held:
            for block in blocks:
                self._early_results.release(block.id)

    def add_result(self, row: TranscriptRow, block: ContentBlock, time_ns: int) -> None:
        """Take a `tool_result` block, and finish its call."""
        if row.tool_call_ended == "end_unknown":
            return  # A later resume wrote this row, at its own time.
        call_id = block.tool_use_id
        if call_id not in self.calls and is_copied_result(self._scope, row, call_id, time_ns):
            return
        if self.open_call(call_id) or not is_new_call_id(self._scope, call_id):
            self._take_result(row, block, time_ns)
            return
        self._run_for_work(row, time_ns)  # The end of that run releases the result, if its call never comes.
        self.awaits_reply = True
        self._early_results.hold(row, block, time_ns)

    def _take_result(self, row: TranscriptRow, block: ContentBlock, time_ns: int) -> None:
        call = self.open_call(block.tool_use_id)
        if call is None:
            call = self._stand_in_call(row, block.tool_use_id, time_ns)
            if call is None:
                return
        elif time_ns < call.written_ns and not self._builder.times_are_unknown:
            self._scope.report(Rule.OUT_OF_ORDER, f"the result of tool call {call.id} is stamped before the call")
        start_ns = self.start_of(call)
        self.calls.pop(call.key, None)
        status = result_status(row, block)
        if not call.hook_id and status.error_type not in _NEVER_STARTED:
            find_hook_id(self._scope, call, time_ns)
        self._watcher.call_ending(call, row, status, time_ns)
        if self._response is not None and self._response.end_ns <= time_ns:
            # Older versions run no tool before the whole response is there.
            call.clues.note_held_up(self._response.end_ns)
        self._finish_call(call, start_ns, time_ns, status, row, block.content)
        self._order.note_result(call, time_ns, self.calls)
        self.awaits_reply = True
        if self.stated_end is None or self.stated_end.outcome is not Outcome.INTERRUPTED:
            self.stated_end = INTERRUPTED if status.error_type in _ENDS_THE_TURN else None

    def interrupt(self, time_ns: int) -> None:
        if self._response is not None and self._response.is_streaming:
            self._response.status = INTERRUPTED
        self.touch(time_ns)
        self.stated_end = INTERRUPTED
        self.awaits_reply = False

    def drop_open_calls(self) -> None:
        """End the calls that a compaction has overtaken. They ran, but Claude Code may never write their results."""
        self._close_calls(UNFINISHED, None)

    def close_turn(self, run: AgentRun, next_turn_ns: int | None = None) -> EndStatus:
        """Make the spans of all that is open, and return how the turn ended."""
        status = self.stated_end
        self._early_results.release_all()
        self._run_deferred()
        if self.waits.accept_plan_if_handed_over():
            status = SUCCESS
        status = status or self.stated_end
        if status is None:
            status = SUCCESS if self.is_settled else UNFINISHED
        self.finish_response()
        if self.requests.owed_since_ns:
            abandoned = abandoned_call(self._scope, self.requests, self._last_model, self.last_ns, next_turn_ns)
            self._add_model_call(run, abandoned)
        if self.calls or self.requests.attempts or status is not SUCCESS:
            self._close_open_work(run, status, next_turn_ns)
        self.waits.flush()
        self.requests.take_failures()
        self._order.start_afresh()
        self.awaits_reply = False
        self.stated_end = None
        return status

    def _run_deferred(self) -> None:
        while self.deferred:
            self.deferred.pop(0)()

    def _close_open_work(self, run: AgentRun, turn_status: EndStatus, next_turn_ns: int | None) -> None:
        """End the requests that got no response and the calls that got no result."""
        status = INTERRUPTED if turn_status.outcome is Outcome.INTERRUPTED else UNFINISHED
        unanswered = self.requests.take_before(next_turn_ns)
        if turn_status is SUCCESS:
            unanswered = []  # The turn got its answer, so these were side requests.
        if unanswered:
            self.touch(unanswered[-1].time_ns)
        if turn_status.outcome is Outcome.UNFINISHED:
            exit_ns = self._scope.hooks.exit_after(self.last_ns)
            if next_turn_ns is None or exit_ns <= next_turn_ns:
                self.touch(exit_ns)
        if unanswered:
            self._add_model_call(run, unanswered_call(self._scope, self.requests, unanswered, status, self.last_ns))
        self._close_calls(status, next_turn_ns)

    def _close_calls(self, status: EndStatus, next_turn_ns: int | None) -> None:
        calls = self.calls
        self.calls = {}
        for call in calls.values():
            if status is UNFINISHED:
                self._scope.report(Rule.START_WITHOUT_END, f"tool call {call.id} has no result", call.location)
            find_hook_id(self._scope, call, next_turn_ns)
            self._watcher.call_ending(call, None, status, self.last_ns)
            self._finish_call(call, call.written_ns, self.last_ns, status)

    def _finish_call(
        self,
        call: PendingCall,
        start_ns: int,
        end_ns: int,
        status: EndStatus,
        row: TranscriptRow | None = None,
        result: Raw = NOTHING,
    ) -> None:
        execution = call.describe(self._scope.hooks, start_ns, end_ns, status, result)
        self.waits.add_call(call, execution, row)
        self.touch(max(execution.start_ns, execution.end_ns))

    def _has_new_input(self) -> bool:
        """Say whether the model has been given all that it needs to begin its next response."""
        response = self._response
        if response is None or not self.awaits_reply:
            return self.awaits_reply
        if any(call.response_span_id == response.span_id for call in reversed(self.calls.values())):
            return False
        return bool(response.call_ids) or response.stop_reason != "tool_use"

    def _open_response(
        self, row: TranscriptRow, message_id: str, span_id: bytes, model: str, time_ns: int
    ) -> PendingResponse:
        """Begin a response. Unless its request was logged, it starts at the last sign of work before it."""
        if self._response and self._response.is_streaming and self._response.status is SUCCESS and self.is_settled:
            # Nothing asked for another response, so this is a retry. The interactive CLI records no errors.
            self._response.status = EndStatus(Outcome.ERROR, "stream_error")
        self.finish_response()
        if self.deferred or self.waits.ended:
            self._run_deferred()
            self.waits.flush()
        run = self._run_for_work(row, time_ns)
        response = PendingResponse(message_id, span_id, model, time_ns, time_ns)
        # A compacting subagent has no open run, but its call is no late work.
        follows_work = self.last_ns and (not run.closed or run.kind is Kind.COMPACTION)
        if follows_work and self.last_ns < time_ns:
            response.start_ns = self.last_ns
        if not (follows_work and self.start_is_known):
            response.timing = Timing.UNKNOWN
        requests = self.requests
        if requests.attempts or requests.failures:
            response.add_attempts(requests.take_answered(row.request_ref), requests.take_failures())
        if self.is_compacted:
            response.attributes = {names.COMPACTED: True}
        if self._builder.keeps_content:
            response.blocks = []
        response.request_id = row.request_ref or row.request_id
        self._scope.repeated_ids.last_response = response
        self._response = response
        self._response_run = run
        self._last_model = model
        self._order.start_afresh()
        self.start_is_known = True
        return response

    def finish_response(self) -> None:
        """Make the span of the response under way, because no more of its rows can come."""
        response = self._response
        run = self._response_run
        if response is None or run is None:
            return
        self._response = None
        if self.response_sink is not None:
            self.response_sink(response)
        else:
            run.add_model_call(response.to_model_call())

    def _add_final_failure(self, row: TranscriptRow, blocks: list[ContentBlock], time_ns: int) -> None:
        """Make the model call that Claude Code gave up on. Its error ends the turn."""
        span_id = ids.span_id("failure", self._scope.id_key(row.uuid, time_ns))
        if not self._builder.claim(span_id):
            return
        run = self._run_for_work(row, time_ns)
        self.finish_response()
        error_type = row.api_error_type or str(row.api_error_status or "api_error")
        status = EndStatus(Outcome.ERROR, error_type, " ".join(block.text or "" for block in blocks))
        start_ns = min(self.last_ns or time_ns, time_ns)
        response = PendingResponse("", span_id, self._last_model, start_ns, time_ns, status=status)
        # An attempt that has the very time of this row counts too.
        response.add_attempts(self.requests.take_before(time_ns + 1), self.requests.take_failures())
        if row.api_error_status:
            response.attributes = {names.HTTP_STATUS: row.api_error_status}
        run.add_model_call(response.to_model_call())
        self.stated_end = status
        self.awaits_reply = False
        self.touch(time_ns)

    def _add_model_call(self, run: AgentRun, call: ModelCall | None) -> None:
        if call is not None:
            self.touch(call.end_ns)
            run.add_model_call(call)

    def _open_call(
        self, block: ContentBlock, row: TranscriptRow, run: AgentRun, time_ns: int, response: PendingResponse | None
    ) -> None:
        if not block.id:
            return
        call = new_call(self._scope, block, row, run, time_ns, response)
        if call is None:
            self._scope.report_repeat(call_span_id(block.id), f"tool call {block.id}")
            return
        if len(self.calls) >= MAX_OPEN_CALLS:
            self._close_oldest_call()
        call.start_is_known = not isinstance(block, CallSeenLate)
        self.calls[call.key] = call
        self._watcher.call_opened(call)

    def _close_oldest_call(self) -> None:
        oldest = self.calls.pop(next(iter(self.calls)))
        message = f"over {MAX_OPEN_CALLS:,} tool calls are open; {oldest.id} is closed as unfinished"
        self._scope.report(Rule.OVER_LIMIT, message)
        self._finish_call(oldest, oldest.written_ns, self.last_ns, UNFINISHED)

    def _stand_in_call(self, row: TranscriptRow, call_id: str, time_ns: int) -> PendingCall | None:
        """Make up the call for a result that has none. Return None if the result is a repeat."""
        if not is_new_call_id(self._scope, call_id):
            return None
        run = self._run_for_work(row, time_ns)
        call = new_call(self._scope, ContentBlock("tool_use", id=call_id), row, run, time_ns)
        if call is not None:
            call.start_is_known = False
            self._scope.report(Rule.END_WITHOUT_START, f"tool call {call.id} has a result but no call")
        return call

    def start_of(self, call: PendingCall) -> int:
        """Infer when one of the open calls began."""
        return self._order.start_of(call, self.calls)
