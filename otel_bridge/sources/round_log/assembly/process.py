"""The work of one session in one process: where its rounds begin and end, and which round each event belongs to."""

from collections.abc import Callable
from typing import Any

from otel_bridge.assembly.fields import identifier, mapping, text
from otel_bridge.assembly.streaming import StreamMeter
from otel_bridge.assembly.turns import CALL_TIMEOUT, IDLE_TIMEOUT, describe_open, previous_round
from otel_bridge.model.findings import Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.span import Kind, Link, Outcome
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_common.tools import SPAWNING_TOOLS
from otel_bridge.sources.round_log.assembly.calls import UNFINISHED, Call, Result, results_in
from otel_bridge.sources.round_log.assembly.causes import Causes
from otel_bridge.sources.round_log.assembly.claims import Claims
from otel_bridge.sources.round_log.assembly.responses import Response
from otel_bridge.sources.round_log.assembly.rounds import Round
from otel_bridge.sources.round_log.assembly.scope import Moment, Scope

Payload = dict[str, Any]
_MOST_HOSTS = 50  # Claude Code runs ten subagents at once


class Process:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.claims = Claims(scope.out)
        self.claim = ""  # on the last line
        self.last_ns = 0
        self.turn = 0
        self.streams: dict[str, Response] = {}  # by request id
        self._round: Round | None = None  # the latest, open or closed; late work joins it
        self._overtaken: Round | None = None  # the one before it, while it may still be owed its `stop`
        self._previous: Link | None = None
        self._calls: dict[str, Call] = {}
        self._delegations: dict[str, Call] = {}
        self._early: dict[str, tuple[Result, Round]] = {}  # results whose call has not been seen
        self._started: Moment | None = None
        self._causes = Causes()
        self._told_of_late_work = False

    @property
    def deadline_ns(self) -> int | None:
        """When what is open counts as over if nothing more is heard."""
        if self._calls:
            return self.last_ns + CALL_TIMEOUT
        is_open = self.streams or self._early or (self._round is not None and not self._round.closed)
        return self.last_ns + IDLE_TIMEOUT if is_open else None

    def describe(self) -> str:
        since_ns = self._round.start.time_ns if self._round else self.last_ns
        what = f"round {self.turn}" if self._round and self._round.kind is Kind.ROUND else "the warm-up"
        return describe_open(what, self.scope.session_id, since_ns)

    def close(self) -> None:
        self._give_up(lambda run: True)
        if self._round is not None:
            self._round.leave(self.last_ns)

    def session_started(self, payload: Payload, key: str, at: Moment) -> None:
        run = self._round
        # In a container, every run of a session can have the same process id.
        if run is not None and text(payload, "source") != "compact" and (run.closed or (self._started and run.turn)):
            self.close()
            self._round = self._overtaken = None
        self._started = at
        self._causes.note(at.time_ns)

    def session_ended(self, payload: Payload, key: str, at: Moment) -> None:
        self.close()

    def prompted(self, payload: Payload, key: str, at: Moment) -> None:
        scope = self.scope
        prompt = text(payload, "prompt")
        when = str(at.time_ns) if at.is_timed else f"turn {self.turn}"
        parts = ("round", text(payload, "message_uuid") or f"{when} {len(prompt)}")
        if not scope.is_new(scope.span_id(*parts)):
            scope.report(Rule.DUPLICATE, at, "this prompt was recorded before")
            return
        self._give_up(lambda run: 0 < run.left_ns < at.time_ns - IDLE_TIMEOUT)
        previous = self._round
        self.turn = self.turn + 1
        self._round = run = self._new_round(Kind.ROUND, parts, at)
        run.turn = self.turn
        run.prompt_length = len(prompt)
        run.prompt = "" if scope.options.level is Level.NONE else prompt
        self._told_of_late_work = False
        self._overtaken = None
        self._causes.note(at.time_ns)
        run.previous = self._previous
        self._previous = previous_round(run.trace_id, run.span_id)
        if previous is not None:
            previous.leave(at.time_ns)
            if previous.kind is Kind.ROUND:
                self._overtaken = None if previous.was_stopped or previous.closed else previous

    def stopped(self, payload: Payload, key: str, at: Moment) -> None:
        run = self._round
        overtaken = self._overtaken
        if payload.get("is_subagent") is True or (run is not None and at.time_ns < run.start.time_ns):
            return
        if run is None or run.kind is Kind.WARMUP:
            self.scope.report(Rule.END_WITHOUT_START, at, "a round ends here, but no prompt began it")
        if run is None:
            return
        if overtaken is not None and not run.responses and overtaken.end_ns >= run.start.time_ns:
            run = overtaken  # it went on past the prompt, which has had no answer yet
        self._overtaken = None
        run.end_ns = max(run.end_ns, at.time_ns)
        run.was_stopped = True
        run.end_is_timed = at.is_timed
        if run is self._round:
            self._causes.note(0)
        streaming = {response.round for response in self.streams.values()}
        self._give_up(lambda each: each is run and each not in streaming)
        run.leave(at.time_ns)

    def turn_ended(self, payload: Payload, key: str, at: Moment) -> None:
        """It follows `stop`, and stands alone in older logs."""
        run = self._round
        if run is not None and run.kind is Kind.ROUND and run.responses and not run.was_stopped:
            self.stopped(payload, key, at)

    def message_started(self, payload: Payload, key: str, at: Moment) -> None:
        api_message = mapping(payload, "message")
        response = self.streams.get(key)
        message_id = identifier(api_message, "id")
        if response is not None and not response.has_start:
            self.scope.report(Rule.OUT_OF_ORDER, at, "message_start comes after other events of its response")
            self.scope.is_new(self.scope.span_id("chat", key, message_id))
        elif self.scope.is_new(span_id := self.scope.span_id("chat", key, message_id)):
            if response is not None:
                self._finish_response(key)
            self.scope.is_new(self.scope.span_id("stream", key))
            response = self._open_response(key, span_id, at)
        else:
            self.scope.report(Rule.DUPLICATE, at, f"response {message_id or key} was recorded before")
            return
        response.begin(api_message)
        if (requested_ns := self._causes.request_time(response.model)) >= response.round.start.time_ns:
            response.requested_ns = requested_ns

    def block_started(self, payload: Payload, key: str, at: Moment) -> None:
        if (response := self.response_for(key, at)) is not None:
            block = mapping(payload, "content_block")
            call = self._open_call(block, response, at) if block.get("type") == "tool_use" else None
            response.open_block(index_of(payload), text(block, "type"), call)

    def block_stopped(self, payload: Payload, key: str, at: Moment) -> None:
        if (response := self.response_for(key, at)) and response.close_block(index_of(payload), at.time_ns):
            self._causes.note(at.time_ns)  # a small model is asked to vet the command

    def message_changed(self, payload: Payload, key: str, at: Moment) -> None:
        if (response := self.response_for(key, at)) is not None:
            response.stop_reason = text(mapping(payload, "delta"), "stop_reason") or response.stop_reason
            response.note_usage(mapping(payload, "usage"))

    def message_stopped(self, payload: Payload, key: str, at: Moment) -> None:
        if (response := self.response_for(key, at)) is not None:
            response.has_stop = True
            self._finish_response(key)

    def result_came(self, payload: Payload, key: str, at: Moment) -> None:
        self._causes.note(at.time_ns)
        for call_id, result in results_in(payload, at).items():
            if (call := self._calls.get(call_id)) is not None:
                if at.time_ns < call.written_ns:
                    self.scope.report(Rule.OUT_OF_ORDER, at, f"the result of {call_id} is stamped before the call")
                self._finish_call(call, result)
            elif call_id in self._early or self.scope.span_id("tool", call_id) in self.scope.known:
                if payload.get("is_replay") is not True:
                    self.scope.report(Rule.DUPLICATE, at, f"tool call {call_id} had ended before this result")
            elif payload.get("is_replay") is not True:
                self._make_room(at)
                run = self._round_for_work(at)
                run.open_work += 1
                self._early[call_id] = (result, run)

    def response_for(self, key: str, at: Moment) -> Response | None:
        """None for an event of a response that has ended."""
        response = self.streams.get(key)
        if response is not None:
            response.last_ns = max(response.last_ns, at.time_ns)
        elif self.scope.is_new(span_id := self.scope.span_id("stream", key)):
            response = self._open_response(key, span_id, at)
        elif self.scope.is_new(self.scope.span_id("stray", key)):
            self.scope.report(Rule.OUT_OF_ORDER, at, f"events of request {key} go on after its response has ended")
        return response

    def _new_round(self, kind: Kind, parts: tuple[str, ...], at: Moment) -> Round:
        scope = self.scope
        return Round(scope, kind, scope.trace_id(*parts), scope.span_id(*parts), at, at.time_ns, StreamMeter())

    def _round_for_work(self, at: Moment) -> Round:
        if self._round is None:
            start = self._started if self._started and 0 <= at.time_ns - self._started.time_ns < IDLE_TIMEOUT else at
            # Process ids are used again, so the time is part of the id.
            parts = ("warmup", str(start.time_ns) if start.is_timed else "")
            self._round = self._new_round(Kind.WARMUP, parts, start)
            self._round.closed = not self.scope.is_new(self._round.span_id)
        elif self._round.was_stopped and self._round.turn and not (at.claim or self._told_of_late_work):
            self._told_of_late_work = True  # where lines have a `round` field, `Claims` knows better
            self.scope.report(Rule.ROUND_WITHOUT_PROMPT, at, "work goes on after its round's end, with no new prompt")
        return self._round

    def _open_response(self, key: str, span_id: bytes, at: Moment) -> Response:
        self._make_room(at)
        run = self._round_for_work(at)
        run.open_work = run.open_work + 1
        run.responses = run.responses + 1
        run.outcome = Outcome.UNFINISHED
        response = self.streams[key] = Response(run, span_id, at, at.time_ns)
        if 0 < len(self._delegations) <= _MOST_HOSTS:
            response.hosts = [call for call in self._delegations.values() if call.round is run and call.written_ns]
        return response

    def _finish_response(self, key: str) -> None:
        response = self.streams.pop(key)
        calls = response.open_calls()
        if response.has_stop:
            if not response.hosts and response.stop_reason != "tool_use" and not calls:
                response.round.outcome = Outcome.OK
            if any(call.name in SPAWNING_TOOLS for call in calls):
                self._causes.note(response.last_ns)
            elif calls:
                self._causes.answered(response.model, response.last_ns, 0)
            else:
                self._causes.answered(response.model, response.start.time_ns, response.last_ns)
        response.finish()

    def _open_call(self, block: Payload, response: Response, at: Moment) -> Call | None:
        call_id = identifier(block, "id") or f"{response.span_id.hex()}-{at.time_ns}"
        span_id = self.scope.span_id("tool", call_id)
        run = response.round
        if not self.scope.is_new(span_id):
            self.scope.report(Rule.DUPLICATE, at, f"tool call {call_id} was recorded before")
            return None
        call = self._calls[call_id] = Call(call_id, text(block, "name") or "unknown", span_id, run, at, response)
        call.arguments = mapping(block, "input")
        run.open_work = run.open_work + 1
        run.first_call_ns = run.first_call_ns or at.time_ns
        if call.name in SPAWNING_TOOLS:
            self._delegations[call_id] = call
        if call_id in self._early:
            result, holder = self._early.pop(call_id)
            self.scope.report(Rule.OUT_OF_ORDER, result.at, f"the result of {call_id} comes before the call")
            self._finish_call(call, result)
            holder.release()
        elif len(self._calls) > MAX_OPEN_CALLS:
            oldest = next(iter(self._calls.values()))
            message = f"over {MAX_OPEN_CALLS:,} tool calls are open; {oldest.id} is closed as unfinished"
            self.scope.report(Rule.OVER_LIMIT, at, message)
            self._finish_call(oldest, Result(oldest.start, UNFINISHED))
        return call

    def _finish_call(self, call: Call, result: Result) -> None:
        del self._calls[call.id]
        self._delegations.pop(call.id, None)
        run = call.round
        outcome = result.ending.outcome
        if outcome is Outcome.INTERRUPTED or result.ending.error_type == "rejected":
            run.outcome = Outcome.INTERRUPTED
        elif run.left_ns and outcome is not Outcome.UNFINISHED:
            run.outcome = Outcome.OK  # the agent went on to the next prompt, which was typed while it worked
        if call.response is not None:
            call.response.settle_parent(result.parent_call_id)
        call.finish(result)

    def _make_room(self, at: Moment) -> None:
        if len(self.streams) + len(self._early) >= MAX_OPEN_CALLS:
            message = f"over {MAX_OPEN_CALLS:,} responses and results are open; all are closed as they are"
            self.scope.report(Rule.OVER_LIMIT, at, message)
            self._give_up(lambda run: True)

    def _give_up(self, is_over: Callable[[Round], bool]) -> None:
        """Finish all that is open in some rounds. A subagent's work goes before the call that started it."""
        for key in [key for key, response in self.streams.items() if is_over(response.round)]:
            self._finish_response(key)
        for call in [call for call in reversed(self._calls.values()) if is_over(call.round)]:
            self.scope.report(Rule.START_WITHOUT_END, call.start, f"tool call {call.id} has no result")
            self._finish_call(call, Result(call.start._replace(time_ns=call.round.end_ns), UNFINISHED))
        for call_id in [call_id for call_id, (_, run) in self._early.items() if is_over(run)]:
            result, run = self._early.pop(call_id)
            self.scope.report(Rule.END_WITHOUT_START, result.at, f"tool call {call_id} has a result but no call")
            span_id = self.scope.span_id("tool", call_id)
            self.scope.is_new(span_id)
            Call(call_id, "unknown", span_id, run, result.at, None).finish(result)


def index_of(payload: Payload) -> object:
    index = payload.get("index")
    return index if type(index) is int else identifier(payload, "index")
