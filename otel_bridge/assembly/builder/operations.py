"""These records are how a source tells the builder about finished work."""

from collections.abc import Sequence
from typing import Any

import msgspec

from otel_bridge.assembly.assembler import Options
from otel_bridge.assembly.builder.effects import Effect
from otel_bridge.model import names
from otel_bridge.model.prices import billed_name
from otel_bridge.model.span import Attributes, Outcome, SpanEvent, Timing
from otel_bridge.model.usage import Cost, CostSource, Usage
from otel_bridge.privacy.content import message


class EndStatus(msgspec.Struct, frozen=True, gc=False):
    """This says how something ended. `error_type` is a short code, and `error` is the user's or the tool's text."""

    outcome: Outcome
    error_type: str = ""
    error: str = ""


SUCCESS = EndStatus(Outcome.OK)
UNFINISHED = EndStatus(Outcome.UNFINISHED)
INTERRUPTED = EndStatus(Outcome.INTERRUPTED)


class Operation(msgspec.Struct, eq=False):
    """An operation is a piece of finished work. These fields are common to all kinds."""

    span_id: bytes
    start_ns: int
    end_ns: int
    timing: Timing = Timing.INFERRED  # MEASURED is for times that were taken as the work began and ended.
    status: EndStatus = SUCCESS
    parent_id: bytes = b""  # If this is empty, the parent is the run to which the operation is added.
    is_guess: bool = False  # The parent, or the pairing of the start with the end, is not certain.
    summary: str = ""
    attributes: Attributes | None = None  # These are the source's own. They win over those of the builder.
    events: Sequence[SpanEvent] = ()


class ModelCall(Operation, kw_only=True):
    """A model call is one request to a model, with its retries and its response."""

    provider: str
    request_model: str = ""
    response_model: str = ""
    response_id: str = ""
    finish_reason: str | None = None
    usage: Usage | None = None
    stated_cost: float | None = None  # This is the agent's own figure in USD. It serves where no table has a price.
    cost: Cost | None = None  # If the source sets this, no table is asked.
    inner_calls: Sequence["ModelCall"] = ()  # The provider made these to answer this one, and bills them on top.
    is_streamed: bool = False  # This is set only where the agent is known to ask for a stream.
    retries: int = 0
    purpose: str = ""  # This is set for a request that the agent makes on its own account, such as "compact".
    parts: list[dict[str, Any]] | None = None  # The response is made of `text_part` and the two functions after it.

    def add_attributes(self, attributes: Attributes) -> None:
        """Add the attributes that the fields of a model call stand for, apart from tokens and cost."""
        if self.provider:
            attributes[names.PROVIDER] = self.provider
        if self.request_model:
            attributes[names.REQUEST_MODEL] = self.request_model
        if self.is_streamed:
            attributes[names.REQUEST_STREAM] = True
        if self.response_id:
            attributes[names.RESPONSE_ID] = self.response_id
        if self.response_model:
            attributes[names.RESPONSE_MODEL] = self.response_model
        if self.finish_reason:
            attributes[names.FINISH_REASONS] = (self.finish_reason,)
        if self.retries:
            attributes[names.RETRIES] = self.retries
        if self.purpose:
            attributes[names.PURPOSE] = self.purpose

    def find_cost(self, usage: Usage, options: Options) -> Cost | None:
        """Return the cost of the call, or None if neither a table nor the agent knows it."""
        if self.cost is not None:
            return self.cost
        model = billed_name(self.request_model, self.response_model)
        cost = options.cost_of(usage, model, self.end_ns, self.provider)
        if cost is None and self.stated_cost is not None:
            return Cost(self.stated_cost, CostSource.AGENT)
        return cost

    def output_message(self) -> dict[str, Any]:
        """Return the response as a message of the conventions, which always has a finish reason."""
        fallback = "unknown" if self.status.outcome is Outcome.OK else "error"
        return message("assistant", self.parts or [], self.finish_reason or fallback)


class PermissionWait(Operation):
    """A permission wait is the time for which a tool call waited for a person. It is cut to lie within the call."""


class ToolExecution(Operation, kw_only=True):
    """A tool execution is one tool call, from its start to its result.

    `arguments` and `result` are anything that JSON can hold, or a `msgspec.Raw`, which is decoded only if needed.
    Give them at every content level, since the builder sizes the result and notices repeats.
    """

    name: str
    call_id: str = ""
    arguments: Any = None
    result: Any = None
    command: str = ""  # This is a shell tool's command. Calls are compared by it, since their other arguments vary.
    effect: Effect = Effect.CHANGES
    wait: PermissionWait | None = None


class Compaction(Operation, kw_only=True):
    """A compaction replaces the conversation with a summary, which its model calls wrote."""

    trigger: str | None = None
    tokens_before: int | None = None
    tokens_after: int | None = None
    model_calls: Sequence[ModelCall] = ()

    def add_attributes(self, attributes: Attributes) -> None:
        """Add the attributes that the fields of a compaction stand for."""
        if self.trigger is not None:
            attributes[names.TRIGGER] = self.trigger
        if self.tokens_before is not None:
            attributes[names.TOKENS_BEFORE] = self.tokens_before
        if self.tokens_after is not None:
            attributes[names.TOKENS_AFTER] = self.tokens_after


def text_part(text: str) -> dict[str, Any]:
    """Return the part of a response that holds text for the user."""
    return {"type": "text", "content": text}


def reasoning_part(text: str) -> dict[str, Any]:
    """Return the part of a response that holds the model's reasoning."""
    return {"type": "reasoning", "content": text}


def tool_call_part(call_id: str | None, name: str | None, arguments: Any) -> dict[str, Any]:
    """Return the part of a response that asks for a tool call."""
    return {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
