"""A conversation is the back and forth of responses and tool calls within one round, or one run of a subagent."""

from typing import Any

import msgspec
from msgspec.structs import replace

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.builder import (
    INTERRUPTED,
    SUCCESS,
    AgentRun,
    Compaction,
    EndStatus,
    ModelCall,
    reasoning_part,
    text_part,
    tool_call_part,
)
from otel_bridge.assembly.lenient_json import load
from otel_bridge.assembly.turns import CALL_TIMEOUT, IDLE_TIMEOUT
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.span import Outcome, Timing
from otel_bridge.model.times import MILLISECOND, parse_time
from otel_bridge.model.usage import Usage
from otel_bridge.sources.gemini_cli.assembly import PROVIDER
from otel_bridge.sources.gemini_cli.assembly.calls import RecordedCall, ToolCalls, was_cancelled
from otel_bridge.sources.gemini_cli.assembly.outcomes import STOPPED_BY_HOOK
from otel_bridge.sources.gemini_cli.assembly.records import ChatRecord, ToolCall, output_of, text_of
from otel_bridge.sources.gemini_cli.assembly.scope import SETTLE_TIME, SessionScope
from otel_bridge.sources.gemini_cli.assembly.tools import COMPLETE_TASK, issued_ns

# The CLI reads its clock anew for each call of one record, which has taken 37 ms. A request takes longer.
_SAME_RECORD = 500 * MILLISECOND
_CANCELLED = "Request cancelled."
_API_ERROR = "[API Error"


class _Response(msgspec.Struct, gc=False):
    """This is a response whose span waits for the next record, which may add its calls."""

    message: ChatRecord
    start_ns: int
    end_ns: int


class Conversation:
    """Makes the spans of one run's responses and calls."""

    def __init__(self, scope: SessionScope, calls: ToolCalls, run: AgentRun, start_ns: int) -> None:
        self.run = run
        self.end_ns = start_ns  # This is the end of the latest work. The next request cannot begin before it.
        self.ending: EndStatus | None = None  # The run ends like this if nothing more comes. None if more must come.
        self.model = ""
        self.open_calls: dict[str, RecordedCall] = {}
        self.ended_call_ids: set[str] = set()  # A cancelled call is recorded twice, at times in two messages.
        self._scope = scope
        self._calls = calls
        self._response: _Response | None = None
        self._results: tuple[ChatRecord, int] | None = None
        self._has_responded = False

    @classmethod
    def restored(cls, scope: SessionScope, calls: ToolCalls, saved: Record) -> "Conversation":
        """Return the conversation of a closed round from what `save` wrote, so that late work can join it."""
        run = scope.builder.restore_anchor(saved["run"]).run
        run.start_ns = int(saved["end_ns"])
        conversation = cls(scope, calls, run, run.start_ns)
        conversation.ending = INTERRUPTED if saved["was_interrupted"] else SUCCESS
        conversation.model = str(saved["model"])
        conversation.ended_call_ids = set(saved["call_ids"])
        return conversation

    def save(self) -> Record:
        return {
            "run": self.run.anchor.save(),
            "end_ns": self.end_ns,
            "was_interrupted": self.ending is INTERRUPTED,
            "model": self.model,
            "call_ids": sorted(self.ended_call_ids),
        }

    @property
    def has_pending_work(self) -> bool:
        """Say whether a response or a call has no span yet."""
        return self._response is not None or bool(self.open_calls)

    @property
    def has_unrecorded_call(self) -> bool:
        """Say whether a call is running of which an older version has not written anything yet."""
        if self._response is None:
            return False
        return self.ending is None or self._scope.hooks.has_call_since(self._response.end_ns)

    @property
    def timeout_ns(self) -> int:
        """Return for how long a silent run may still go on."""
        if self.open_calls or self.has_unrecorded_call:
            return CALL_TIMEOUT
        may_have_calls = self._response is not None and not self._scope.records_open_calls
        return IDLE_TIMEOUT if self.ending is None or may_have_calls else SETTLE_TIME

    def add_response(self, message: ChatRecord, time_ns: int, location: Location) -> None:
        """Take the first record of a message from the model."""
        self._add_model_call()
        self.model = message.model or self.model
        # If another message has come between a response and its calls, older versions give the calls a message of
        # their own, without text or tokens.
        if message.tokens or message.content or not message.tool_calls:
            self._end_calls_by_results()
            self.ended_call_ids.clear()
            self._has_responded = True
            self._response = _Response(message, self.end_ns, self._end_of_response(message, time_ns))
            self._extend_to(self._response.end_ns)
            # A message without a model is the empty answer to a result.
            is_answer = not message.model or bool(text_of(message.content))
            self.ending = SUCCESS if is_answer else None
        self.update_response(message, location)

    def update_response(self, message: ChatRecord, location: Location) -> None:
        """Take a later record of the latest message from the model."""
        if self._response is not None:
            self._response.message = message
        if message.tool_calls:
            self._add_model_call()
            self._add_calls(message.id, message.tool_calls, location)

    def add_results(self, message: ChatRecord, time_ns: int) -> None:
        """Take the message that gives results to the model. A resume makes one up for calls that never ended."""
        if self.open_calls:
            self._results = (message, time_ns)
        elif self.ending is None and self._response is None and self.ended_call_ids:
            is_made_up = message.id.endswith("_response")
            if not is_made_up:
                self._extend_to(time_ns)

    def add_request(self, time_ns: int) -> None:
        """Note that the CLI has asked the model to go on."""
        self._add_model_call()
        self._extend_to(time_ns)
        self.ending = None

    def add_notice(self, kind: str, text: str, time_ns: int) -> None:
        """Take a message that the CLI showed. One after the end of the work is about something else."""
        if self.ending is not None or time_ns < self.end_ns:
            return
        if text == _CANCELLED:
            self.ending = INTERRUPTED
            # The calls of an older version follow, and began when their response ended.
            self.run.end_ns = max(self.run.end_ns, time_ns)
        elif kind == "error" and text.startswith(_API_ERROR):
            self._fail(EndStatus(Outcome.ERROR, "api_error", text), time_ns)

    def note_rollback(self, time_ns: int) -> None:
        """Note that the CLI has taken a prompt back. Without a terminal, that is all that a failed request leaves."""
        if self.ending is None and not self._has_responded and time_ns >= self.end_ns:
            self._fail(EndStatus(Outcome.ERROR, "no_response"), time_ns)

    def note_answered(self) -> bool:
        """Note that the CLI has stopped asking the model. Return whether the last response was an answer."""
        if self._response is None or self.ending not in (None, SUCCESS):
            return False
        self._add_model_call()
        self.ending = SUCCESS
        return True

    def add_compaction(self, compaction: Compaction) -> None:
        self._add_model_call()
        self.run.add_compaction(compaction)
        self._extend_to(compaction.end_ns)

    def end(self, time_ns: int = 0) -> EndStatus | None:
        """Make the spans of all open work, which lasted until `time_ns` if that is known. Return the `ending`."""
        if self.has_unrecorded_call and self.ending is SUCCESS:
            self.ending = None
        self._add_model_call()
        calls = list(self.open_calls.values())
        self.open_calls.clear()
        for call in calls:
            call.end_ns = max(call.start_ns, time_ns if self.ending is None else self.run.end_ns)
            self.ended_call_ids.add(call.record.id)
            self._scope.report(Rule.START_WITHOUT_END, call.location, f"tool call {call.record.id} has no result")
        self._calls.add_batch(self.run, calls)
        self.end_ns = max(self.end_ns, self.run.end_ns, time_ns if self.ending is None else 0)
        return self.ending

    def _extend_to(self, time_ns: int) -> None:
        if time_ns > self.end_ns:
            self.end_ns = time_ns

    def _fail(self, status: EndStatus, time_ns: int) -> None:
        self._add_model_call()
        span_id = self._scope.span_id("request", self.run.span_id.hex(), str(time_ns))
        call = ModelCall(span_id, self.end_ns, time_ns, status=status, provider=PROVIDER, request_model=self.model)
        self.run.add_model_call(call)
        self.ending = status
        self.end_ns = time_ns

    def _end_of_response(self, message: ChatRecord, time_ns: int) -> int:
        """Older versions write a response without text only when its calls have ended. Their ids tell its time."""
        if not message.tool_calls or not message.tool_calls[0].has_ended:
            return time_ns
        first = message.tool_calls[0]
        was_written_late = (parse_time(first.timestamp) or 0) <= time_ns
        asked_ns = issued_ns(first.id)
        return asked_ns if was_written_late and self.end_ns <= asked_ns <= time_ns else time_ns

    def _add_model_call(self) -> None:
        """Make the span of the response that waits, if there is one."""
        if self._response is None:
            return
        message = self._response.message
        span_id = self._scope.span_id("response", message.id)
        call = ModelCall(
            span_id, self._response.start_ns, self._response.end_ns, provider=PROVIDER, request_model=self.model
        )
        call.is_streamed = True
        self._response = None
        if call.end_ns <= call.start_ns:
            call.start_ns = call.end_ns
            call.timing = Timing.UNKNOWN
        if tokens := message.tokens:
            call.usage = Usage(
                tokens.input + tokens.tool, tokens.output + tokens.thoughts, tokens.cached, reasoning=tokens.thoughts
            )
        if self._scope.builder.keeps_content:
            call.parts = _parts_of(message)
            self.run.reply = text_of(message.content) or self.run.reply
        self.run.add_model_call(call)

    def _add_calls(self, message_id: str, records: list[ToolCall], location: Location) -> None:
        batch: list[RecordedCall] = []
        for index, record in enumerate(records):
            key = record.id or f"{record.name} {index}"
            if key in self.ended_call_ids:
                continue
            call = self.open_calls.pop(key, None)
            if not record.has_ended:
                self._scope.records_open_calls = True
                self.ending = None
                self.open_calls[key] = call or self._new_call(message_id, key, record, location)
                continue

            end_ns = parse_time(record.timestamp) or self.end_ns
            asked_ns = issued_ns(record.id) if call is None else 0
            if batch and _is_of_later_response(asked_ns, end_ns, batch[-1].end_ns):
                self._add_batch(batch)
                batch = []
            if call is None:
                call = self._new_call(message_id, key, record, location)
                if call.start_ns < asked_ns <= end_ns:
                    call.start_ns = asked_ns
            call.record = record
            call.end_ns = end_ns
            batch.append(call)
            self.ended_call_ids.add(key)
        if batch:
            self._add_batch(batch)

    def _new_call(self, message_id: str, key: str, record: ToolCall, location: Location) -> RecordedCall:
        return RecordedCall(self._scope.span_id("call", message_id, key), record, location, self.end_ns)

    def _add_batch(self, batch: list[RecordedCall]) -> None:
        """Make the spans of calls that have ended, and work out whether the model is asked again."""
        statuses = self._calls.add_batch(self.run, batch)
        self._extend_to(batch[-1].end_ns)
        if self.ending is INTERRUPTED or all(map(was_cancelled, statuses)):
            self.ending = INTERRUPTED
            return
        self.ending = None
        for call, status in zip(batch, statuses, strict=True):
            if status.error_type == STOPPED_BY_HOOK:
                self.ending = EndStatus(Outcome.DENIED)
            elif call.record.name == COMPLETE_TASK and status is SUCCESS:
                self.ending = SUCCESS

    def _end_calls_by_results(self) -> None:
        """End the calls whose last status was never written, although the model has answered their results."""
        results = self._results
        self._results = None
        if results is None or not self.open_calls:
            return
        message, time_ns = results
        answered = [key for key, call in self.open_calls.items() if output_of(call.record.id, message.content)]
        batch = [self.open_calls.pop(key) for key in answered]
        for call in batch:
            call.record = replace(call.record, status="success", result=message.content)
            call.end_ns = time_ns
        if batch:
            self._add_batch(batch)


def _is_of_later_response(asked_ns: int, end_ns: int, batch_end_ns: int) -> bool:
    """Older versions add the calls of a response without text to the message before. `asked_ns` is 0 if not known."""
    return asked_ns >= batch_end_ns if asked_ns else end_ns - batch_end_ns > _SAME_RECORD


def _parts_of(message: ChatRecord) -> list[dict[str, Any]]:
    parts = [reasoning_part(f"{each.subject}\n{each.description}".strip()) for each in message.thoughts or ()]
    if text := text_of(message.content):
        parts.append(text_part(text))
    for call in message.tool_calls or ():
        parts.append(tool_call_part(call.id, call.name, load(call.args)))
    return parts
