"""One model response. Claude Code writes a row for each of its blocks, and each row repeats the usage."""

from typing import Any, NamedTuple

import msgspec

from otel_bridge.assembly.lenient_json import load
from otel_bridge.model import ids, names
from otel_bridge.model.prices import cost_of
from otel_bridge.model.span import Attributes, Kind, Outcome, Span, SpanEvent, Timing
from otel_bridge.model.usage import Usage
from otel_bridge.privacy.content import message
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_code.assembly.calls import SUCCESS, Ending
from otel_bridge.sources.claude_code.assembly.rows import ApiUsage, Block
from otel_bridge.sources.claude_code.assembly.runs import Run
from otel_bridge.sources.claude_code.assembly.scope import PROVIDER, SERVICE


class Attempt(msgspec.Struct, gc=False):
    """One HTTP request to the model."""

    id: str
    time_ns: int
    model: str
    source: str | None


class Failure(NamedTuple):
    """An error after which Claude Code tried again."""

    time_ns: int
    status: int | None


def response_span_id(response_id: str) -> bytes:
    return ids.span_id("chat", response_id)


class Response(msgspec.Struct, eq=False):
    id: str  # empty for a request that got no response
    span_id: bytes
    model: str
    start_ns: int
    end_ns: int
    start_is_measured: bool = False
    requested_model: str = ""
    usage: ApiUsage | None = None
    stop_reason: str | None = None
    ending: Ending = SUCCESS
    text: str = ""
    blocks: list[Block] | None = None  # kept only at the full content level
    attributes: Attributes | None = None
    retries: list[SpanEvent] = msgspec.field(default_factory=list)

    def note_attempts(self, attempts: list[Attempt], failures: list[Failure]) -> None:
        """Start at the first attempt. The interactive CLI records no failures, only the attempts that follow them."""
        if attempts:
            self.start_ns = min(attempts[0].time_ns, self.end_ns)
            self.start_is_measured = True
            self.requested_model = attempts[-1].model
        if failures or len(attempts) > 1:
            retries = failures + [Failure(attempt.time_ns, None) for attempt in attempts[1 + len(failures) :]]
            self.retries = [
                SpanEvent("retry", max(time_ns, self.start_ns), {names.HTTP_STATUS: status} if status else {})
                for time_ns, status in retries
            ]

    def finish(self, run: Run, parent_id: bytes) -> None:
        scope = run.scope
        timing = Timing.MEASURED if self.start_is_measured else Timing.INFERRED
        attributes = scope.attributes(Kind.MODEL, self.ending.outcome, timing, self.ending.error_type)
        attributes[names.PROVIDER] = PROVIDER
        model = self.requested_model or self.model
        if model:
            attributes[names.REQUEST_MODEL] = model
        if self.id:
            attributes[names.RESPONSE_ID] = self.id
            if self.model:
                attributes[names.RESPONSE_MODEL] = self.model
        if self.stop_reason:
            attributes[names.FINISH_REASONS] = (self.stop_reason,)
        if self.usage is not None:
            usage = _counts(self.usage, final=self.stop_reason is not None)
            cost = None
            if scope.options.prices:
                cost = cost_of(usage, self.model, self.end_ns, provider=PROVIDER, fast=self.usage.speed == "fast")
            usage.describe(attributes, cost)
            run.totals.add(usage, cost)
        if self.retries:
            attributes[names.RETRIES] = len(self.retries)
        if self.attributes:
            attributes.update(self.attributes)
        name = f"chat {model}" if model else "chat"
        span = Span(b"", self.span_id, parent_id, name, self.start_ns, self.end_ns, attributes, SERVICE, self.retries)
        if scope.options.level is not Level.NONE:
            span.error = self.ending.error
            if self.blocks:
                parts = [part for block in self.blocks if (part := _part(block))]
                reason = self.stop_reason or ("unknown" if self.ending.outcome is Outcome.OK else "error")
                span.content = {names.OUTPUT_MESSAGES: [message("assistant", parts, reason)]}
        run.emit(span)


def _counts(usage: ApiUsage, *, final: bool) -> Usage:
    cache_read = usage.cache_read_input_tokens or 0
    cache_write = usage.cache_creation_input_tokens or 0
    return Usage(
        (usage.input_tokens or 0) + cache_read + cache_write,
        usage.output_tokens or 0,
        cache_read,
        cache_write,
        min(usage.cache_creation.ephemeral_1h_input_tokens or 0, cache_write) if usage.cache_creation else 0,
        (usage.output_tokens_details.thinking_tokens or 0) if usage.output_tokens_details else 0,
        (usage.server_tool_use.web_search_requests or 0) if usage.server_tool_use else 0,
        not final,
    )


def _part(block: Block) -> dict[str, Any] | None:
    if block.type == "text":
        return {"type": "text", "content": block.text or ""}
    if block.type == "thinking":
        return {"type": "reasoning", "content": load(block.thinking) or ""}
    if block.type == "tool_use":
        return {"type": "tool_call", "id": block.id, "name": block.name, "arguments": load(block.input)}
    return None
