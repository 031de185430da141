"""Decides where the rounds of one process begin and end, and which round each event belongs to."""

from collections.abc import Callable
from typing import NamedTuple

from otel_bridge.assembly.fields import identifier, mapping, text
from otel_bridge.assembly.turns import CALL_TIMEOUT, IDLE_TIMEOUT, describe_open
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.provider_ids import can_repeat
from otel_bridge.model.span import Kind, Outcome
from otel_bridge.sources.claude_common.tools import SPAWNING_TOOLS
from otel_bridge.sources.round_log.assembly.calls import StreamedToolCall
from otel_bridge.sources.round_log.assembly.lines import LineInfo, Payload, block_index
from otel_bridge.sources.round_log.assembly.request_times import RequestTimes
from otel_bridge.sources.round_log.assembly.responses import StreamedResponse
from otel_bridge.sources.round_log.assembly.results import LoggedResult, missing_result, results_in
from otel_bridge.sources.round_log.assembly.round_field import RoundFieldChecker
from otel_bridge.sources.round_log.assembly.rounds import LoggedRound
from otel_bridge.sources.round_log.assembly.scope import ProcessScope


class _CallInResponse(NamedTuple):
    """Holds a call that has no result yet, and the response that asked for it."""

    call: StreamedToolCall
    response: StreamedResponse


class _EarlyResult(NamedTuple):
    """Holds a result whose call has not been seen, and the round that stays open for it."""

    result: LoggedResult
    round: LoggedRound


class LoggedProcess:
    """Holds the open work of one session in one process. It has an `on_` method for each type of line."""

    def __init__(self, scope: ProcessScope) -> None:
        self.last_ns = 0
        self.claimed_round = ""  # This is the `round` field of the last line.
        self.responses: dict[str, StreamedResponse] = {}  # These are still streaming. The key is the request id.
        self._scope = scope
        self._builder = scope.builder
        self._round_field = RoundFieldChecker(scope.builder.out)
        self._request_times = RequestTimes()
        self._session_start: LineInfo | None = None
        # This is the latest round, open or closed. Late work joins it.
        self._round: LoggedRound | None = None
        # This is the round before it, if a prompt overtook it and its `stop` may still come.
        self._overtaken_round: LoggedRound | None = None
        self._calls: dict[str, _CallInResponse] = {}
        self._task_calls: dict[str, StreamedToolCall] = {}
        self._early_results: dict[str, _EarlyResult] = {}
        self._has_reported_late_work = False

    @property
    def deadline_ns(self) -> int | None:
        """Return the time at which silence ends the open work, or None if nothing is open."""
        if self._calls:
            return self.last_ns + CALL_TIMEOUT
        has_open_round = self._round is not None and not self._round.run.closed
        if has_open_round or self.responses or self._early_results:
            return self.last_ns + IDLE_TIMEOUT
        return None

    def describe(self) -> str:
        """Name the open round, for a message to the user."""
        current = self._round
        if current is None:
            return describe_open("the warm-up", self._builder.session_id, self.last_ns)
        what = "the warm-up" if current.is_warmup else f"round {self._builder.turn}"
        return describe_open(what, self._builder.session_id, current.start.time_ns)

    def close(self) -> None:
        """Finish all open work as it is."""
        self._close_work(lambda _: True)
        if self._round is not None:
            self._round.end_turn(self.last_ns)

    def note_claimed_round(self, claimed_round: str, event_type: str, location: Location) -> None:
        """Take the `round` field of a prompt, or of a line on which it changes."""
        self.claimed_round = claimed_round
        if claimed_round:
            after_a_prompt = self._builder.last_round is not None
            self._round_field.check(claimed_round, event_type, location, after_a_prompt=after_a_prompt)

    def on_session_start(self, payload: Payload, line: LineInfo) -> None:
        """Begin afresh if this is a new run. In a container, every run of a session can have the same process id."""
        current = self._round
        if current is not None and text(payload, "source") != "compact":
            is_second_start = self._session_start is not None and not current.is_warmup
            if current.run.closed or is_second_start:
                self.close()
                self._round = None
                self._overtaken_round = None
        self._session_start = line
        self._request_times.note_cause(line.time_ns)

    def on_session_end(self, payload: Payload, line: LineInfo) -> None:
        self.close()

    def on_user_prompt(self, payload: Payload, line: LineInfo) -> None:
        """Begin a round, and end the turn of the one before it."""
        prompt = text(payload, "prompt")
        when = str(line.time_ns) if line.is_timed else f"turn {self._builder.turn}"
        id_parts = ("round", text(payload, "message_uuid") or f"{when} {len(prompt)}")
        span_id = self._scope.span_id(*id_parts)
        if not self._builder.claim(span_id):
            self._scope.report(Rule.DUPLICATE, line, "this prompt was recorded before")
            return
        self._close_work(lambda earlier: earlier.turn_ended_before(line.time_ns - IDLE_TIMEOUT))

        previous = self._round
        run = self._builder.open_round(self._scope.trace_id(*id_parts), span_id, line.time_ns)
        run.add_prompt(prompt or None, line.time_ns)
        self._round = LoggedRound(self._scope, run, line)
        self._request_times.note_cause(line.time_ns)
        self._has_reported_late_work = False
        self._overtaken_round = None
        if previous is not None:
            previous.end_turn(line.time_ns)
            if not (previous.is_warmup or previous.was_stopped or previous.run.closed):
                self._overtaken_round = previous

    def on_stop(self, payload: Payload, line: LineInfo) -> None:
        """End the turn of the round that the main agent's `stop` belongs to."""
        current = self._round
        if payload.get("is_subagent") is True:
            return
        if current is not None and line.time_ns < current.start.time_ns:
            return
        if current is None or current.is_warmup:
            self._scope.report(Rule.END_WITHOUT_START, line, "a round ends here, but no prompt began it")
        if current is None:
            return

        overtaken = self._overtaken_round
        self._overtaken_round = None
        if overtaken is not None and not current.has_response and overtaken.run.end_ns >= current.start.time_ns:
            # The earlier round went on past the new prompt, which has had no answer yet.
            stopped = overtaken
        else:
            stopped = current
            self._request_times.note_cause(None)
        stopped.note_stop(line)
        is_streaming = any(response.round is stopped for response in self.responses.values())
        if not is_streaming:
            self._close_work(lambda candidate: candidate is stopped)
        stopped.end_turn(line.time_ns)

    def on_turn_end(self, payload: Payload, line: LineInfo) -> None:
        """End the turn in an older log, where this line stands alone. In a newer one it follows `stop`."""
        current = self._round
        if current is not None and not current.is_warmup and current.has_response and not current.was_stopped:
            self.on_stop(payload, line)

    def on_message_start(self, payload: Payload, line: LineInfo) -> None:
        """Open a response, or complete one whose other events came first."""
        scope = self._scope
        api_message = mapping(payload, "message")
        message_id = identifier(api_message, "id")
        span_id, is_new = scope.claim_response(line, message_id)
        response = self.responses.get(line.request_id)
        if response is not None and not response.has_start:
            scope.report(Rule.OUT_OF_ORDER, line, "message_start comes after other events of its response")
        elif is_new:
            if response is not None:
                self._finish_response(line.request_id)
            # This keeps `response_for` from opening another response for events that come after this one's end.
            self._builder.claim(scope.span_id("stream", line.request_id))
            response = self._open_response(span_id, line)
        else:
            scope.report(Rule.DUPLICATE, line, f"response {message_id or line.request_id} was recorded before")
            return
        response.begin(api_message)
        requested_ns = self._request_times.request_time(response.model)
        if requested_ns is not None and requested_ns >= response.round.start.time_ns:
            response.requested_ns = requested_ns

    def on_block_start(self, payload: Payload, line: LineInfo) -> None:
        response = self.response_for(line)
        if response is None:
            return
        block = mapping(payload, "content_block")
        block_type = text(block, "type")
        call = self._open_call(block, block_index(payload), response, line) if block_type == "tool_use" else None
        response.open_block(block_index(payload), block_type, call)

    def on_block_stop(self, payload: Payload, line: LineInfo) -> None:
        response = self.response_for(line)
        if response is None:
            return
        completes_a_call = response.close_block(block_index(payload), line.time_ns)
        if completes_a_call:
            # Claude Code now asks a small model to vet the command.
            self._request_times.note_cause(line.time_ns)

    def on_message_delta(self, payload: Payload, line: LineInfo) -> None:
        if response := self.response_for(line):
            response.stop_reason = text(mapping(payload, "delta"), "stop_reason") or response.stop_reason
            response.note_usage(mapping(payload, "usage"))

    def on_message_stop(self, payload: Payload, line: LineInfo) -> None:
        if response := self.response_for(line):
            response.has_stop = True
            self._finish_response(line.request_id)

    def on_tool_result(self, payload: Payload, line: LineInfo) -> None:
        """Finish the calls that the line answers. A resumed session replays old results, which are no fault."""
        self._request_times.note_cause(line.time_ns)
        is_replay = payload.get("is_replay") is True
        for call_id, result in results_in(payload, line).items():
            if call := self._answered_call(call_id, result):
                if call.written_ns is not None and line.time_ns < call.written_ns:
                    self._scope.report(Rule.OUT_OF_ORDER, line, f"the result of {call_id} is stamped before the call")
                self._finish_call(call, result)
            elif not is_replay:
                self._take_result_without_call(call_id, result)

    def response_for(self, line: LineInfo) -> StreamedResponse | None:
        """Return the line's response, which is opened if its start is missing. Return None if it has ended."""
        scope = self._scope
        if response := self.responses.get(line.request_id):
            response.last_ns = max(response.last_ns, line.time_ns)
            return response
        span_id = scope.span_id("stream", line.request_id)
        if self._builder.claim(span_id):
            return self._open_response(span_id, line)
        is_first_stray_event = self._builder.claim(scope.span_id("stray", line.request_id))
        if is_first_stray_event:
            message = f"events of request {line.request_id} go on after its response has ended"
            scope.report(Rule.OUT_OF_ORDER, line, message)
        return None

    def _round_for_work(self, line: LineInfo) -> LoggedRound:
        """Return the round that new work belongs to."""
        if self._round is None:
            self._round = self._begin_warmup(line)
        is_late = self._round.was_stopped and not self._round.is_warmup
        # Where lines have a `round` field, its checker reports this more exactly.
        if is_late and not line.claimed_round and not self._has_reported_late_work:
            self._has_reported_late_work = True
            message = "work goes on after its round's end, with no new prompt"
            self._scope.report(Rule.ROUND_WITHOUT_PROMPT, line, message)
        return self._round

    def _begin_warmup(self, line: LineInfo) -> LoggedRound:
        start = line
        if self._session_start is not None and 0 <= line.time_ns - self._session_start.time_ns < IDLE_TIMEOUT:
            start = self._session_start
        # Process ids are used again, so the time is part of the id.
        id_parts = ("warmup", str(start.time_ns) if start.is_timed else "")
        trace_id = self._scope.trace_id(*id_parts)
        span_id = self._scope.span_id(*id_parts)
        if self._builder.claim(span_id):
            run = self._builder.open_warmup(trace_id, span_id, start.time_ns)
        else:
            # The log repeats a warm-up whose span has gone out.
            run = self._builder.closed_run(trace_id, span_id, Kind.WARMUP)
            run.end_ns = start.time_ns
        return LoggedRound(self._scope, run, start)

    def _open_response(self, span_id: bytes, line: LineInfo) -> StreamedResponse:
        self._make_room(line)
        owner = self._round_for_work(line)
        owner.hold_for_response()
        response = StreamedResponse(owner, span_id, line, line.time_ns)
        for call in self._task_calls.values():
            if call.round is owner and call.written_ns is not None:
                response.possible_parents.append(call)
        self.responses[line.request_id] = response
        return response

    def _finish_response(self, request_id: str) -> None:
        response = self.responses.pop(request_id)
        if response.has_stop:
            calls = response.open_calls()
            is_final_answer = not calls and response.stop_reason != "tool_use" and not response.possible_parents
            if is_final_answer:
                response.round.outcome = Outcome.OK
            self._note_next_request(response, calls)
        response.finish()

    def _note_next_request(self, response: StreamedResponse, open_calls: list[StreamedToolCall]) -> None:
        """Note what a complete response says about the time of the request after it."""
        if any(call.name in SPAWNING_TOOLS for call in open_calls):
            # A subagent makes its first request at once.
            self._request_times.note_cause(response.last_ns)
        elif open_calls:
            self._request_times.note_response(response.model, response.last_ns, next_request_ns=None)
        else:
            self._request_times.note_response(response.model, response.start.time_ns, response.last_ns)

    def _open_call(
        self, block: Payload, index: int | str, response: StreamedResponse, line: LineInfo
    ) -> StreamedToolCall | None:
        """Open the call that a `tool_use` block begins. Return None for a repeat."""
        scope = self._scope
        call_id = identifier(block, "id") or f"{response.span_id.hex()}-{line.time_ns}"
        key = scope.claim_call(call_id, f"{response.span_id.hex()} {index}")
        if not key:
            scope.report(Rule.DUPLICATE, line, f"tool call {call_id} was recorded before")
            return None
        span_id = scope.span_id("tool", key)
        call = StreamedToolCall(call_id, text(block, "name") or "unknown", span_id, response.round, line, key=key)
        call.arguments = mapping(block, "input")
        call.round.hold_for_call(line.time_ns)
        self._calls[key] = _CallInResponse(call, response)
        if call.name in SPAWNING_TOOLS:
            self._task_calls[key] = call

        if early := self._early_results.pop(call_id, None):
            scope.report(Rule.OUT_OF_ORDER, early.result.line, f"the result of {call_id} comes before the call")
            self._finish_call(call, early.result)
            early.round.release()
        elif len(self._calls) > MAX_OPEN_CALLS:
            oldest = next(iter(self._calls.values())).call
            message = f"over {MAX_OPEN_CALLS:,} tool calls are open; {oldest.id} is closed as unfinished"
            scope.report(Rule.OVER_LIMIT, line, message)
            self._finish_call(oldest, missing_result(oldest.start, oldest.start.time_ns))
        return call

    def _answered_call(self, call_id: str, result: LoggedResult) -> StreamedToolCall | None:
        """Return the open call of a result. Of several with its id, that is the first of the latest response."""
        if not can_repeat(call_id):
            return self._calls[call_id].call if call_id in self._calls else None
        named = [each for each in self._calls.values() if each.call.id == call_id]
        # A Task call is still open while its subagent's calls end.
        tools = [each for each in named if each.call.key not in self._task_calls]
        if tools and (result.parent_call_id or tools[-1] is named[-1]):
            named = tools
        if not named:
            return None
        call = next(each.call for each in named if each.response is named[-1].response)
        if len(named) > 1:
            for each in named:
                each.call.result_is_guess = True
        return call

    def _finish_call(self, call: StreamedToolCall, result: LoggedResult) -> None:
        response = self._calls.pop(call.key).response
        self._task_calls.pop(call.key, None)
        outcome = result.status.outcome
        if outcome is Outcome.INTERRUPTED or result.status.error_type == "rejected":
            call.round.outcome = Outcome.INTERRUPTED
        elif call.round.turn_ended_ns is not None and outcome is not Outcome.UNFINISHED:
            # The agent went on to the next prompt, which was typed while it worked.
            call.round.outcome = Outcome.OK
        response.finish_call(call, result)

    def _take_result_without_call(self, call_id: str, result: LoggedResult) -> None:
        """Report a repeated result, or keep an early one until its call comes."""
        scope = self._scope
        if call_id in self._early_results or self._builder.has_claimed(scope.span_id("tool", call_id)):
            scope.report(Rule.DUPLICATE, result.line, f"tool call {call_id} had ended before this result")
            return
        self._make_room(result.line)
        owner = self._round_for_work(result.line)
        owner.hold()
        self._early_results[call_id] = _EarlyResult(result, owner)

    def _make_room(self, line: LineInfo) -> None:
        if len(self.responses) + len(self._early_results) >= MAX_OPEN_CALLS:
            message = f"over {MAX_OPEN_CALLS:,} responses and results are open; all are closed as they are"
            self._scope.report(Rule.OVER_LIMIT, line, message)
            self._close_work(lambda _: True)

    def _close_work(self, is_over: Callable[[LoggedRound], bool]) -> None:
        """Finish the open responses, calls and early results of the rounds that `is_over` picks."""
        scope = self._scope
        for request_id, response in list(self.responses.items()):
            if is_over(response.round):
                self._finish_response(request_id)
        # The newest go first, so that a subagent's calls end before the Task call that started it.
        for call, _ in reversed(list(self._calls.values())):
            if is_over(call.round):
                scope.report(Rule.START_WITHOUT_END, call.start, f"tool call {call.id} has no result")
                self._finish_call(call, missing_result(call.start, call.round.run.end_ns))
        for call_id, (result, owner) in list(self._early_results.items()):
            if is_over(owner):
                del self._early_results[call_id]
                scope.report(Rule.END_WITHOUT_START, result.line, f"tool call {call_id} has a result but no call")
                span_id = scope.span_id("tool", call_id)
                self._builder.claim(span_id)
                StreamedToolCall(call_id, "unknown", span_id, owner, result.line).finish(result, owner.run.span_id)
