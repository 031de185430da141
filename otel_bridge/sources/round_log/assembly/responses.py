"""One model response, measured as its events arrive. Its text is kept only if it is wanted."""

from dataclasses import dataclass, field
from typing import Any

from otel_bridge.assembly.fields import count, identifier, mapping, text
from otel_bridge.assembly.streaming import StreamMeter, milliseconds
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS, MAX_RECORD_BYTES
from otel_bridge.model.prices import cost_of
from otel_bridge.model.span import GUESS, Attributes, Kind, Outcome, Span, Timing, span_name
from otel_bridge.model.times import SECOND
from otel_bridge.model.usage import Usage
from otel_bridge.privacy.content import message
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_common import PROVIDER, SERVICE
from otel_bridge.sources.claude_common.tools import DESCRIBED_BY_ARGUMENTS
from otel_bridge.sources.round_log.assembly.calls import Call
from otel_bridge.sources.round_log.assembly.lines import embedded
from otel_bridge.sources.round_log.assembly.rounds import Round
from otel_bridge.sources.round_log.assembly.scope import Moment

_TEXT_FIELDS = ("text", "partial_json", "thinking")
_COUNTS = (
    "input_tokens",
    "output_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "ephemeral_1h_input_tokens",
    "web_search_requests",
)


@dataclass(slots=True, eq=False)
class _Block:
    field: str  # of a delta: the one that holds this block's text
    meter: StreamMeter | None  # only the answer's text is measured
    pieces: list[str] | None
    call: Call | None = None


@dataclass(slots=True, eq=False)
class Response:
    round: Round
    span_id: bytes
    start: Moment
    last_ns: int
    requested_ns: int = 0  # inferred from what caused the request; 0 if nothing did
    has_start: bool = False
    has_stop: bool = False
    id: str = ""
    model: str = ""
    stop_reason: str = ""
    hosts: list[Call] = field(default_factory=list)  # the delegations that were under way when it began
    parent_id: bytes = b""
    parent_is_guess: bool = False
    _first_chunk_ns: int = 0
    _kept_characters: int = 0
    _counts: dict[str, int] = field(default_factory=dict)
    _blocks: dict[object, _Block] = field(default_factory=dict)
    _span: Span | None = None  # finished, and waiting to learn its parent

    def begin(self, api_message: dict[str, Any]) -> None:
        self.has_start = True
        self.id = identifier(api_message, "id")
        self.model = text(api_message, "model")
        self.note_usage(mapping(api_message, "usage"))

    def note_usage(self, usage: dict[str, Any]) -> None:
        """Counts are running totals, so the largest is the latest."""
        for holder in (usage, mapping(usage, "cache_creation"), mapping(usage, "server_tool_use")):
            for key in holder.keys() & _COUNTS:
                self._counts[key] = max(self._counts.get(key, 0), count(holder, key))

    def open_block(self, index: object, kind: str, call: Call | None = None) -> None:
        """`kind` is the type of the block, or of its first delta where its start is missing."""
        options = self.round.scope.options
        is_kept = options.level is Level.FULL or (
            call is not None and (options.level is Level.SUMMARY or call.name in DESCRIBED_BY_ARGUMENTS)
        )
        holds = "text" if kind.startswith("text") else "thinking" if kind.startswith("thinking") else "partial_json"
        meter = StreamMeter(options.stall_ms) if holds == "text" else None
        if len(self._blocks) < MAX_OPEN_CALLS and (call is not None or index not in self._blocks):
            self._blocks[index] = _Block(holds, meter, [] if is_kept else None, call)

    def add_delta(self, index: object, payload: dict[str, Any], time_ns: int | None) -> None:
        """Nine lines in ten come here."""
        delta = payload.get("delta")
        block = self._blocks.get(index)
        if block is None:
            holds = [key for key in _TEXT_FIELDS if isinstance(delta, dict) and key in delta]
            self.open_block(index, holds[0] if holds else text(payload, "delta_type") or "text")
            if (block := self._blocks.get(index)) is None:
                return
        if time_ns is not None:
            if time_ns > self.last_ns:
                self.last_ns = time_ns
            if not self._first_chunk_ns:
                self._first_chunk_ns = time_ns
        piece = delta.get(block.field) if type(delta) is dict else delta
        if type(piece) is str and piece:
            if block.meter is not None:
                block.meter.add(len(piece), time_ns)
            if block.pieces is not None and self._kept_characters < MAX_RECORD_BYTES:
                self._kept_characters += len(piece)
                block.pieces.append(piece)

    def close_block(self, index: object, time_ns: int) -> bool:
        """Returns whether this completes a tool call."""
        block = self._blocks.get(index)
        if block is None or block.call is None or block.call.written_ns:
            return False
        block.call.written_ns = time_ns
        block.call.arguments = embedded("".join(block.pieces or ())) or block.call.arguments
        return True

    def open_calls(self) -> list[Call]:
        return [block.call for block in self._blocks.values() if block.call and block.call.response]

    def settle_parent(self, host_id: str = "") -> None:
        """Nothing in a stream names its agent. Only the result of one of its calls may name the delegation."""
        if not self.parent_id:
            hosts = [host for host in self.hosts if host.response is not None]  # those still under way
            named = [host for host in hosts if host.id == host_id]
            self.parent_is_guess = not named and len(hosts) == len(self.hosts) == 1
            self.parent_id = (named or hosts)[0].subagent() if named or self.parent_is_guess else self.round.span_id
            self.hosts = []
        if self._span is not None:
            span = self._span
            self._span = None
            span.parent_id = self.parent_id
            if self.parent_is_guess:
                span.attributes[names.MATCH] = GUESS
            self.round.emit(span)
            self.round.release()

    def finish(self) -> None:
        run = self.round
        what = f"response {self.id}" if self.id else "a response"
        if not self.has_start:
            run.scope.report(Rule.END_WITHOUT_START, self.start, f"{what} has events but no message_start")
        elif not self.has_stop:
            run.scope.report(Rule.START_WITHOUT_END, self.start, f"{what} has no message_stop")
        if self.has_stop or self.stop_reason:
            for index in self._blocks:
                self.close_block(index, self.last_ns)
        waits = self.hosts and self.open_calls()
        self._span = self._make_span()
        self._blocks = {}
        if self.parent_id or not waits:
            self.settle_parent()

    def _make_span(self) -> Span:
        run = self.round
        outcome = Outcome.OK if self.has_stop or self.stop_reason else Outcome.UNFINISHED
        timing = Timing.INFERRED if self.has_start and outcome is Outcome.OK else Timing.UNKNOWN
        attributes = run.scope.attributes(Kind.MODEL, outcome, timing, self.start)
        attributes[names.PROVIDER] = PROVIDER
        if self.model:
            attributes[names.REQUEST_MODEL] = attributes[names.RESPONSE_MODEL] = self.model
        if self.id:
            attributes[names.RESPONSE_ID] = self.id
        if self.stop_reason:
            attributes[names.FINISH_REASONS] = (self.stop_reason,)
        if self._counts:
            self._describe_usage(attributes)
        start_ns = min(self.requested_ns or self.start.time_ns, self.start.time_ns)
        name = span_name(Kind.MODEL, self.model)
        span = Span(run.trace_id, self.span_id, b"", name, start_ns, self.last_ns, attributes, SERVICE)
        self._describe_stream(span)
        if run.scope.options.level is Level.FULL and (parts := [*filter(None, map(_part, self._blocks.values()))]):
            span.content = {names.OUTPUT_MESSAGES: [message("assistant", parts, self.stop_reason or "error")]}
            if not self.hosts and not run.closed:
                run.reply = "".join(part["content"] for part in parts if part["type"] == "text") or run.reply
        return span

    def _describe_usage(self, attributes: Attributes) -> None:
        fresh, output, cache_read, cache_write, one_hour, searches = (self._counts.get(key, 0) for key in _COUNTS)
        usage = Usage(fresh + cache_read + cache_write, output, cache_read, cache_write, min(one_hour, cache_write))
        usage.web_searches = searches
        usage.output_is_lower_bound = not self.stop_reason
        is_priced = self.model and self.round.scope.options.prices
        cost = cost_of(usage, self.model, self.last_ns, provider=PROVIDER) if is_priced else None
        usage.describe(attributes, cost)
        self.round.totals.add(usage, cost)

    def _describe_stream(self, span: Span) -> None:
        attributes = span.attributes
        blocks = self._blocks.values()
        whole = StreamMeter()
        for block in blocks:
            if block.meter is not None:
                whole.merge(block.meter)
                if not self.round.closed:
                    self.round.note_text(block.meter)
        is_all_text = bool(self.stop_reason) and all(block.meter is not None for block in blocks)
        whole.describe(attributes, self._counts.get("output_tokens") if is_all_text else None)
        span.events = whole.stall_events()
        if self.has_start and self.start.is_timed and self._first_chunk_ns >= span.start_ns:
            attributes[names.TIME_TO_FIRST_CHUNK] = (self._first_chunk_ns - span.start_ns) / SECOND
            if not self.requested_ns:
                attributes[names.FIRST_CHUNK_IS_LOWER_BOUND] = True
            if whole.first_ns >= span.start_ns:
                attributes[names.TIME_TO_FIRST_CONTENT_MS] = milliseconds(whole.first_ns - span.start_ns)


def _part(block: _Block) -> dict[str, Any] | None:
    said = "".join(block.pieces or ())
    if block.call is not None:
        return {"type": "tool_call", "id": block.call.id, "name": block.call.name, "arguments": embedded(said)}
    if said and block.field != "partial_json":
        return {"type": "text" if block.field == "text" else "reasoning", "content": said}
    return None
