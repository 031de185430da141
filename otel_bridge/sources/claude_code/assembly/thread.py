"""The work of one agent, main or sub: its model responses and tool calls, and whether it is done."""

from collections.abc import Callable
from typing import Protocol

from otel_bridge.assembly.turns import CALL_TIMEOUT, IDLE_TIMEOUT
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.span import Outcome, Timing
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_code.assembly.calls import SUCCESS, Call, Ending, call_span_id, ending_of
from otel_bridge.sources.claude_code.assembly.responses import Attempt, Failure, Response, response_span_id
from otel_bridge.sources.claude_code.assembly.rows import (
    NOTHING,
    Block,
    CallSeenLate,
    Message,
    TranscriptRow,
    load_object,
)
from otel_bridge.sources.claude_code.assembly.runs import Run
from otel_bridge.sources.claude_code.assembly.scope import Scope

UNFINISHED = Ending(Outcome.UNFINISHED)
INTERRUPTED = Ending(Outcome.INTERRUPTED)
_SYNTHETIC = "<synthetic>"


class CallWatcher(Protocol):
    def call_opened(self, call: Call) -> None: ...

    def call_ending(self, call: Call, row: TranscriptRow | None, ending: Ending, time_ns: int) -> None:
        """`row` holds the result, if there is one."""


class Thread:
    def __init__(self, scope: Scope, watcher: CallWatcher, current_run: Callable[[TranscriptRow, int], Run]) -> None:
        self.scope = scope
        self.calls: dict[str, Call] = {}
        self.last_ns = 0  # of the last sign of work
        self.awaits_reply = False
        self.ending: Ending | None = None  # how the turn ended, unless more work follows
        self.compacted = False
        self.start_is_known = True  # false until the first response, where the prompt was not recorded
        self.divert: Callable[[Response], None] | None = None  # takes finished responses in place of the run
        self._watcher = watcher
        self._current_run = current_run
        self._response: Response | None = None
        self._response_run: Run | None = None
        self._attempts: list[Attempt] = []
        self._failures: list[Failure] = []
        self._model = ""
        self._previous_call: Call | None = None
        self._previous_result_ns = 0

    @property
    def settled(self) -> bool:
        """Whether the agent had its say, so that the turn may be over."""
        return not (self.calls or self.awaits_reply)

    @property
    def idle(self) -> bool:
        return not (self.calls or self._attempts or self._response)

    @property
    def patience_ns(self) -> int:
        return CALL_TIMEOUT if self.calls else IDLE_TIMEOUT

    @property
    def deadline_ns(self) -> int:
        return max(self.last_ns, self.scope.hooks.latest_ns) + self.patience_ns

    def start_turn(self, time_ns: int) -> None:
        self.last_ns = time_ns
        self.awaits_reply = True
        self.ending = None

    def touch(self, time_ns: int) -> None:
        if time_ns > self.last_ns:
            self.last_ns = time_ns

    def approve(self, call_id: str, time_ns: int) -> None:
        if call := self.calls.get(call_id):
            call.approved_ns = time_ns

    def request(self, row: TranscriptRow, time_ns: int) -> None:
        if len(self._attempts) < MAX_OPEN_CALLS:
            self._attempts.append(
                Attempt(row.id or "", time_ns, row.params.model if row.params else "", row.query_source)
            )

    def request_failed(self, row: TranscriptRow, time_ns: int) -> None:
        status = load_object(row.error).get("status")
        failure = Failure(time_ns, status if isinstance(status, int) and 0 < status < 1000 else None)
        response = self._response
        if response is not None and response.start_is_measured and response.stop_reason is None and self.settled:
            response.ending = Ending(Outcome.ERROR, str(failure.status or "stream_error"))
            self.awaits_reply = True
        if len(self._failures) < MAX_OPEN_CALLS:
            self._failures.append(failure)

    def assistant(self, row: TranscriptRow, message: Message, time_ns: int) -> None:
        blocks = [Block("text", message.content)] if isinstance(message.content, str) else message.content or []
        if message.model == _SYNTHETIC:
            if row.is_api_error_message:
                self._gave_up(row, blocks, time_ns)
            return
        response = self._response
        run = self._response_run
        if response is None or run is None or response.id != message.id:
            response = None
            if message.id:
                span_id = response_span_id(message.id)
                if self.scope.is_new(span_id):
                    response = self._open_response(row, message.id, span_id, message.model or "", time_ns)
                elif not any(b.type == "tool_use" and call_span_id(b.id) not in self.scope.owners for b in blocks):
                    self.scope.is_new(span_id, f"response {message.id}")
                    return
            run = self._current_run(row, time_ns)
        if response is not None:
            if time_ns > response.end_ns:
                response.end_ns = time_ns
            # Early rows can hold a placeholder for the output count. The largest is the latest.
            usage = message.usage
            known = response.usage
            if usage is not None and (known is None or (usage.output_tokens or 0) > (known.output_tokens or 0)):
                response.usage = usage
            if message.stop_reason:
                response.stop_reason = message.stop_reason
            if response.blocks is not None:
                response.blocks += [block for block in blocks if block not in response.blocks]
        if time_ns > self.last_ns:
            self.last_ns = time_ns
        self.awaits_reply = message.stop_reason == "tool_use"
        self.ending = None
        for block in blocks:
            if block.type == "tool_use":
                self._open_call(block, run, time_ns)
            elif block.text:
                run.reply = block.text

    def result(self, row: TranscriptRow, block: Block, time_ns: int) -> None:
        call = self.calls.get(block.tool_use_id)
        if row.tool_call_ended == "end_unknown":
            return  # written by a later resume, at its own time
        if call is None:
            span_id = call_span_id(block.tool_use_id)
            if not block.tool_use_id or not self.scope.is_new(span_id):
                return
            self.scope.report(Rule.END_WITHOUT_START, f"tool call {block.tool_use_id} has a result but no call")
            run = self._current_run(row, time_ns)
            call = Call(
                block.tool_use_id, "unknown", span_id, run, NOTHING, time_ns, self.scope.location, start_is_known=False
            )
        elif time_ns < call.asked_ns and not self.scope.untimed:
            self.scope.report(Rule.OUT_OF_ORDER, f"the result of tool call {call.id} is stamped before the call")
        start_ns = self._start_of(call)
        self.calls.pop(call.id, None)
        ending = ending_of(row, block)
        self._watcher.call_ending(call, row, ending, time_ns)
        self.touch(call.finish(start_ns, time_ns, ending, block.content).end_ns)
        self._previous_call = call
        self._previous_result_ns = time_ns
        self.awaits_reply = True
        if self.ending is None or self.ending.outcome is not Outcome.INTERRUPTED:
            self.ending = INTERRUPTED if ending.error_type in ("rejected", "interrupted") else None

    def interrupt(self, time_ns: int) -> None:
        response = self._response
        if response is not None and response.start_is_measured and response.stop_reason is None:
            response.ending = INTERRUPTED
        self.touch(time_ns)
        self.ending = INTERRUPTED
        self.awaits_reply = False

    def wind_up(self, run: Run, before_ns: int | None = None) -> Ending:
        """Emit all that is open, and say how the turn ended. `before_ns` is when the next turn starts."""
        ending = self.ending or (SUCCESS if self.settled else UNFINISHED)
        if not (self.calls or self._attempts) and ending is SUCCESS:
            self._finish_response()
            self._failures = []
            self._previous_call = None
            self.awaits_reply = False
            self.ending = None
            return ending
        cut_short = INTERRUPTED if ending.outcome is Outcome.INTERRUPTED else UNFINISHED
        self._finish_response()
        later = [attempt for attempt in self._attempts if before_ns is not None and attempt.time_ns >= before_ns]
        unanswered = [attempt for attempt in self._attempts if attempt not in later] if ending is not SUCCESS else []
        if unanswered:
            self.touch(unanswered[-1].time_ns)
        if ending.outcome is Outcome.UNFINISHED:
            exit_ns = self.scope.hooks.exit_after(self.last_ns)
            self.touch(exit_ns if before_ns is None or exit_ns <= before_ns else 0)
        if unanswered:
            self._emit_unanswered(run, unanswered, ids.span_id("request", unanswered[0].id), cut_short)
        self._attempts = later
        self._failures = []
        self._previous_call = None
        calls = self.calls
        self.calls = {}
        for call in calls.values():
            if cut_short is UNFINISHED:
                self.scope.report(Rule.START_WITHOUT_END, f"tool call {call.id} has no result", call.location)
            self._watcher.call_ending(call, None, cut_short, self.last_ns)
            self.touch(call.finish(call.asked_ns, self.last_ns, cut_short).end_ns)
        self.awaits_reply = False
        self.ending = None
        return ending

    def _open_response(self, row: TranscriptRow, message_id: str, span_id: bytes, model: str, time_ns: int) -> Response:
        self._finish_response()
        self._response_run = run = self._current_run(row, time_ns)
        start_ns = time_ns if run.closed or not self.last_ns else min(self.last_ns, time_ns)
        self._response = response = Response(message_id, span_id, model, start_ns, time_ns)
        self._model = model
        self._previous_call = None
        if self._attempts or self._failures:
            response.note_attempts(self._take_attempts(row.request_ref), self._failures)
            self._failures = []
        if self.compacted:
            response.attributes = {names.COMPACTED: True}
        if not (self.start_is_known and self.last_ns and not run.closed) and not response.start_is_measured:
            response.attributes = (response.attributes or {}) | {names.TIMING: Timing.UNKNOWN}
        self.start_is_known = True
        if self.scope.options.level is Level.FULL:
            response.blocks = []
        return response

    def _take_attempts(self, answered_id: str | None) -> list[Attempt]:
        """The attempts up to the answered one. The next request can be on disk before this response is."""
        if len(self._attempts) == 1 and self._attempts[0].id == answered_id:
            return [self._attempts.pop()]
        for index, answered in enumerate(self._attempts):
            if answered.id == answered_id:
                taken = self._attempts[: index + 1]
                self._attempts = self._attempts[index + 1 :]
                return [attempt for attempt in taken if attempt.source == answered.source]
        return []

    def _finish_response(self) -> None:
        response = self._response
        run = self._response_run
        self._response = None
        if response is not None and run is not None:
            if self.divert is not None:
                self.divert(response)
            else:
                response.finish(run, run.span_id)

    def _gave_up(self, row: TranscriptRow, blocks: list[Block], time_ns: int) -> None:
        span_id = ids.span_id("failure", row.uuid or f"{self.scope.session_id} {time_ns}")
        if not self.scope.is_new(span_id):
            return
        run = self._current_run(row, time_ns)
        self._finish_response()
        error_type = row.api_error_type or str(row.api_error_status or "api_error")
        self.ending = Ending(Outcome.ERROR, error_type, " ".join(block.text or "" for block in blocks))
        attempts = [attempt for attempt in self._attempts if attempt.time_ns <= time_ns]
        self._attempts = self._attempts[len(attempts) :]
        response = Response(
            "", span_id, self._model, min(self.last_ns or time_ns, time_ns), time_ns, ending=self.ending
        )
        response.note_attempts(attempts, self._failures)
        if row.api_error_status:
            response.attributes = {names.HTTP_STATUS: row.api_error_status}
        response.finish(run, run.span_id)
        self._failures = []
        self.awaits_reply = False
        self.touch(time_ns)

    def _emit_unanswered(self, run: Run, attempts: list[Attempt], span_id: bytes, ending: Ending) -> None:
        if self.scope.is_new(span_id):
            response = Response("", span_id, "", self.last_ns, self.last_ns, ending=ending)
            response.note_attempts(attempts, self._failures)
            if ending is UNFINISHED:
                response.attributes = {names.TIMING: Timing.UNKNOWN}
            response.finish(run, run.span_id)

    def _open_call(self, block: Block, run: Run, time_ns: int) -> None:
        span_id = call_span_id(block.id)
        if not block.id or not self.scope.is_new(span_id, f"tool call {block.id}"):
            return
        if len(self.calls) >= MAX_OPEN_CALLS:
            oldest = self.calls.pop(next(iter(self.calls)))
            message = f"over {MAX_OPEN_CALLS:,} tool calls are open; {oldest.id} is closed as unfinished"
            self.scope.report(Rule.OVER_LIMIT, message)
            oldest.finish(oldest.asked_ns, self.last_ns, UNFINISHED)
        call = Call(block.id, block.name or "unknown", span_id, run, block.input, time_ns, self.scope.location)
        call.start_is_known = not isinstance(block, CallSeenLate)
        self.calls[block.id] = call
        self._watcher.call_opened(call)

    def _start_of(self, call: Call) -> int:
        """A call that had to wait for the one before it began when that one ended."""
        previous = self._previous_call
        if previous is None or self._previous_result_ns <= call.asked_ns or previous.asked_ns > call.asked_ns:
            return call.asked_ns
        overtook = next(iter(self.calls)) != call.id if self.calls else False
        return call.asked_ns if overtook or (call.may_overlap and previous.may_overlap) else self._previous_result_ns
