"""Measures one model response as its events arrive. Its text is kept only if the content level wants it."""

from dataclasses import dataclass, field
from typing import Any

from otel_bridge.assembly.anthropic_usage import ApiUsage, merge_usage
from otel_bridge.assembly.builder import SUCCESS, UNFINISHED, ModelCall, reasoning_part, text_part, tool_call_part
from otel_bridge.assembly.fields import identifier, mapping, text
from otel_bridge.assembly.streaming import StreamMeter, milliseconds
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.span import Timing
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_common.providers import provider_of
from otel_bridge.sources.claude_common.tools import DESCRIBED_BY_ARGUMENTS
from otel_bridge.sources.claude_common.usage import add_usage
from otel_bridge.sources.round_log.assembly.calls import StreamedToolCall
from otel_bridge.sources.round_log.assembly.lines import LineInfo, Payload, embedded_object
from otel_bridge.sources.round_log.assembly.results import LoggedResult
from otel_bridge.sources.round_log.assembly.rounds import LoggedRound

# A delta holds its piece of a block in one of these fields.
_TEXT = "text"
_ARGUMENTS = "partial_json"
_THINKING = "thinking"


@dataclass(slots=True, eq=False)
class _StreamedBlock:
    """Gathers the deltas of one content block."""

    delta_field: str
    meter: StreamMeter | None  # Only the answer's text is measured.
    pieces: list[str] | None  # This is None if the text is not wanted.
    call: StreamedToolCall | None

    @property
    def text(self) -> str:
        return "".join(self.pieces or ())


@dataclass(slots=True, eq=False)
class StreamedResponse:
    """Holds a response until it has ended and its parent is known. Its tool calls get the same parent."""

    round: LoggedRound
    span_id: bytes
    start: LineInfo
    last_ns: int
    requested_ns: int | None = None  # This is inferred from what caused the request, if anything did.
    has_start: bool = False
    has_stop: bool = False
    model: str = ""
    stop_reason: str = ""
    # These are the Task calls that were open when the response began.
    possible_parents: list[StreamedToolCall] = field(default_factory=list)
    _id: str = ""
    _parent_id: bytes = b""
    _parent_is_guess: bool = False
    _first_chunk_ns: int | None = None
    _usage: ApiUsage | None = None
    _blocks: dict[int | str, _StreamedBlock] = field(default_factory=dict)
    _waiting_for_parent: ModelCall | None = None

    def begin(self, api_message: dict[str, Any]) -> None:
        """Take the message of `message_start`."""
        self.has_start = True
        self._id = identifier(api_message, "id")
        self.model = text(api_message, "model")
        self.note_usage(mapping(api_message, "usage"))

    def note_usage(self, usage: dict[str, Any]) -> None:
        self._usage = merge_usage(self._usage, usage)

    def open_block(self, index: int | str, block_type: str, call: StreamedToolCall | None = None) -> None:
        """Begin a block. `block_type` may also be the type of a delta. Only a tool call replaces an open block."""
        if call is None and index in self._blocks:
            return
        builder = self.round.scope.builder
        needs_arguments = call is not None and (builder.keeps_summaries or call.name in DESCRIBED_BY_ARGUMENTS)
        pieces: list[str] | None = [] if builder.keeps_content or needs_arguments else None
        delta_field = _delta_field_of(block_type)
        meter = StreamMeter(builder.options.stall_ms) if delta_field == _TEXT else None
        self._blocks[index] = _StreamedBlock(delta_field, meter, pieces, call)

    def add_delta(self, index: int | str, payload: Payload, time_ns: int | None) -> None:
        """Take the next piece of a block. Nine lines in ten come here, so it is written for speed."""
        block = self._blocks.get(index)
        if block is None:
            self.open_block(index, _type_of_delta(payload))
            block = self._blocks[index]
        if time_ns is not None:
            if time_ns > self.last_ns:
                self.last_ns = time_ns
            if self._first_chunk_ns is None:
                self._first_chunk_ns = time_ns
        delta = payload.get("delta")
        piece = delta.get(block.delta_field) if type(delta) is dict else delta
        if type(piece) is str and piece:
            if block.meter is not None:
                block.meter.add(len(piece), time_ns)
            if block.pieces is not None:
                block.pieces.append(piece)

    def close_block(self, index: int | str, time_ns: int) -> bool:
        """End a block, and return whether that completes a tool call."""
        block = self._blocks.get(index)
        if block is None or block.call is None or block.call.written_ns is not None:
            return False
        block.call.written_ns = time_ns
        block.call.arguments = embedded_object(block.text) or block.call.arguments
        return True

    def open_calls(self) -> list[StreamedToolCall]:
        """Return the response's tool calls that have no result yet."""
        calls = [block.call for block in self._blocks.values() if block.call is not None]
        return [call for call in calls if not call.has_ended]

    def finish_call(self, call: StreamedToolCall, result: LoggedResult) -> None:
        """Finish one of the response's tool calls. The first result decides the parent of them all."""
        self._settle_parent(result.parent_call_id)
        call.finish(result, self._parent_id, parent_is_guess=self._parent_is_guess)

    def finish(self) -> None:
        """End the response. Its span waits if the result of one of its calls may still name its subagent."""
        what = f"response {self._id}" if self._id else "a response"
        if not self.has_start:
            self.round.scope.report(Rule.END_WITHOUT_START, self.start, f"{what} has events but no message_start")
        elif not self.has_stop:
            self.round.scope.report(Rule.START_WITHOUT_END, self.start, f"{what} has no message_stop")
        if self._is_complete:
            for index in self._blocks:
                self.close_block(index, self.last_ns)
        may_learn_parent = self.possible_parents and self.open_calls()
        self._waiting_for_parent = self._to_model_call()
        self._blocks = {}
        if not may_learn_parent:
            self._settle_parent()

    @property
    def _is_complete(self) -> bool:
        return self.has_stop or bool(self.stop_reason)

    def _settle_parent(self, named_call_id: str = "") -> None:
        """Choose the parent unless it is chosen, and make the span if the response has ended."""
        if not self._parent_id:
            self._choose_parent(named_call_id)
            self.possible_parents = []
        model_call = self._waiting_for_parent
        if model_call is not None:
            self._waiting_for_parent = None
            model_call.parent_id = self._parent_id
            model_call.is_guess = self._parent_is_guess
            self.round.run.add_model_call(model_call)
            self.round.release()

    def _choose_parent(self, named_call_id: str) -> None:
        running = [call for call in self.possible_parents if not call.has_ended]
        named = [call for call in running if call.id == named_call_id]
        if named:
            self._parent_id = named[0].open_subagent()
        elif running and len(self.possible_parents) == 1:
            self._parent_id = running[0].open_subagent()
            self._parent_is_guess = True
        else:
            self._parent_id = self.round.run.span_id

    def _to_model_call(self) -> ModelCall:
        is_timed = self.has_start and self.start.is_timed and self._is_complete
        call = ModelCall(
            self.span_id,
            start_ns=min(self.requested_ns or self.start.time_ns, self.start.time_ns),
            end_ns=self.last_ns,
            timing=Timing.INFERRED if is_timed else Timing.UNKNOWN,
            status=SUCCESS if self._is_complete else UNFINISHED,
            provider=provider_of(self._id, self.model, self.model),
            is_streamed=True,
            request_model=self.model,
            response_model=self.model,
            response_id=self._id,
            finish_reason=self.stop_reason,
        )
        if self._usage is not None:
            add_usage(call, self._usage, is_final=bool(self.stop_reason))
        self._add_measurements(call)
        if self.round.scope.builder.keeps_content:
            self._add_content(call)
        return call

    def _add_measurements(self, call: ModelCall) -> None:
        """Put the figures of the stream on the call, and count its text towards the round."""
        meters = [block.meter for block in self._blocks.values() if block.meter is not None]
        all_text = StreamMeter()
        for meter in meters:
            all_text.merge(meter)
            self.round.add_text(meter)
        # The stated tokens give the rate of the text only if the response holds nothing else.
        text_tokens = None
        if call.usage is not None and self.stop_reason and len(meters) == len(self._blocks):
            text_tokens = call.usage.output
        attributes = self.start.attributes()
        all_text.describe(attributes, text_tokens)

        first_chunk_ns = self._first_chunk_ns
        if self.has_start and self.start.is_timed and first_chunk_ns is not None and first_chunk_ns >= call.start_ns:
            attributes[names.TIME_TO_FIRST_CHUNK] = (first_chunk_ns - call.start_ns) / SECOND
            if self.requested_ns is None:
                attributes[names.FIRST_CHUNK_IS_LOWER_BOUND] = True
            if all_text.first_ns >= call.start_ns:
                attributes[names.TIME_TO_FIRST_CONTENT_MS] = milliseconds(all_text.first_ns - call.start_ns)
        call.attributes = attributes
        call.events = all_text.stall_events()

    def _add_content(self, call: ModelCall) -> None:
        """Put the blocks on the call. The text of the main agent's last response is also the round's reply."""
        parts = []
        reply = ""
        for block in self._blocks.values():
            content = block.text
            if block.call is not None:
                parts.append(tool_call_part(block.call.id, block.call.name, embedded_object(content)))
            elif content and block.delta_field == _THINKING:
                parts.append(reasoning_part(content))
            elif content and block.delta_field == _TEXT:
                parts.append(text_part(content))
                reply += content
        call.parts = parts or None
        if reply and not (self.possible_parents or self.round.is_warmup or self.round.run.closed):
            self.round.run.reply = reply


def _delta_field_of(block_type: str) -> str:
    if block_type.startswith(_TEXT):
        return _TEXT
    if block_type.startswith(_THINKING):
        return _THINKING
    return _ARGUMENTS


def _type_of_delta(payload: Payload) -> str:
    """Tell the type of a block whose start is missing from its first delta."""
    delta = mapping(payload, "delta")
    for delta_field in (_TEXT, _ARGUMENTS, _THINKING):
        if delta_field in delta:
            return delta_field
    return text(payload, "delta_type") or _TEXT
