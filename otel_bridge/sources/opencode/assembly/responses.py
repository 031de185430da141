"""This module finds the model calls of an assistant message.

A *step* is one request with its tool calls, from a `step-start` part to a `step-finish` part. Today a message has one.
Early versions kept a whole round in one message, and a command that the user runs has a message without any.
"""

from dataclasses import dataclass
from typing import Any

from otel_bridge.assembly.builder import (
    SUCCESS,
    UNFINISHED,
    EndStatus,
    ModelCall,
    reasoning_part,
    text_part,
    tool_call_part,
)
from otel_bridge.model import names
from otel_bridge.model.span import Outcome
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.opencode.assembly.outcomes import error_status, was_made
from otel_bridge.sources.opencode.assembly.records import Message, Part, Session, text_of
from otel_bridge.sources.opencode.assembly.tools import arguments_of
from otel_bridge.sources.opencode.assembly.usage import provider_name, usage_of

# A request that overflows the context leaves a complete message with nothing in it.
_NO_RESPONSE = EndStatus(Outcome.ERROR, "no_response")


@dataclass(slots=True)
class Step:
    """Holds what the parts of one step say."""

    output: list[Part]  # the text, the reasoning and the tool calls of its last attempt
    attempts: int = 0  # A stream that broke has a `step-start` too.
    has_calls: bool = False
    has_failed_call: bool = False
    answered_ms: int = 0  # The response was over when its last text ended or its last call began.
    ended_ms: int = 0  # of its last call
    finish: Part | None = None


def steps_of(message: Message) -> list[Step]:
    """Cut the parts of a message into steps. There is always one."""
    step = Step([])
    steps = [step]
    for part in message.parts:
        kind = part.type
        if kind == "step-start":
            if step.finish is not None:
                step = Step([])
                steps.append(step)
            step.attempts += 1
            step.output.clear()
        elif kind == "step-finish":
            step.finish = part
        elif kind in ("text", "reasoning"):
            step.output.append(part)
            if part.time.end > step.answered_ms:
                step.answered_ms = part.time.end
        elif part.state is not None and was_made(part.state):
            step.output.append(part)
            step.has_calls = True
            if part.state.status == "error":
                step.has_failed_call = True
            if part.state.time.start > step.answered_ms:
                step.answered_ms = part.state.time.start
            if part.state.time.end > step.ended_ms:
                step.ended_ms = part.state.time.end
    return steps


def is_users_own(message: Message, step: Step) -> bool:
    """Say whether the message only holds a command or a subagent that the user ran, so that no model was asked."""
    if step.attempts or step.finish is not None or not step.has_calls:
        return False
    return message.tokens is None or message.tokens.output <= 0


def model_calls(session: Session, message: Message, steps: list[Step], *, with_content: bool) -> list[ModelCall]:
    """Return the model calls of a message that will not change any more."""
    if is_users_own(message, steps[0]):
        return []

    calls = []
    start_ms = message.time.created
    for number, step in enumerate(steps):
        span_id = session.span_id(message.id, str(number))
        end_ms = step.answered_ms or message.time.completed
        call = ModelCall(
            span_id,
            start_ms * MILLISECOND,
            end_ms * MILLISECOND,
            provider=provider_name(message.provider_id),
            request_model=message.model_id,
            is_streamed=True,
            retries=step.attempts - 1 if step.attempts else 0,
        )
        # The message repeats the counts of its last finished step.
        counted = step.finish or (message if len(steps) == 1 else None)
        if counted is not None:
            call.usage = usage_of(counted.tokens, message.provider_id, session.version)
            call.stated_cost = counted.cost if counted.cost > 0 else None  # A model without a price has 0 too.
        if step.finish is not None:
            call.finish_reason = step.finish.reason or message.finish
        elif not step.has_calls:
            _describe_without_finish(call, message)
        if with_content:
            call.parts = [_content_of(part) for part in step.output]
        calls.append(call)
        if step is not steps[-1]:
            start_ms = max(start_ms, end_ms, step.ended_ms)
    return calls


def reply_of(step: Step) -> str:
    """Return the text that a step has for the user."""
    return "\n".join(text_of(part.text) for part in step.output if part.type == "text")


def _describe_without_finish(call: ModelCall, message: Message) -> None:
    """Say what became of a request that was not answered to its end. One whose tools were running had been."""
    call.end_ns = max(call.end_ns, message.time.completed * MILLISECOND)
    if message.error is not None:
        call.status = error_status(message.error)
        if message.error.data.status_code:
            call.attributes = {names.HTTP_STATUS: message.error.data.status_code}
    elif message.finish or call.usage is not None:
        call.status = SUCCESS
        call.finish_reason = message.finish
    else:
        call.status = _NO_RESPONSE if message.time.completed else UNFINISHED


def _content_of(part: Part) -> dict[str, Any]:
    if part.state is not None:
        return tool_call_part(part.call_id, part.tool, arguments_of(part.state))
    if part.type == "reasoning":
        return reasoning_part(text_of(part.text))
    return text_part(text_of(part.text))
