"""`current_round` gives a hook the round that it fires in, as typed data."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_common.messages import content_text


@dataclass(frozen=True, slots=True)
class Tokens:
    """These are the tokens of one or more model calls. `input` includes cache reads and writes."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True, slots=True)
class ToolCall:
    """This is one call of a tool, by the main agent or by a subagent.

    Attributes:
        result: The text or the content blocks that the model got, or None while the call runs.
        outcome: One of ok, error, denied, interrupted, unfinished and running.
        seconds: How long the call took, or None where that is not known.
        agent_id: The id of the subagent that made the call, or None for the main agent.
    """

    id: str
    name: str
    arguments: Mapping[str, Any]
    result: Any
    outcome: str
    seconds: float | None
    agent_id: str | None


@dataclass(frozen=True, slots=True)
class Message:
    """This is one message of a conversation.

    Attributes:
        role: `user` for a prompt, `assistant` for a response of the model, or `tool` for the result of a call.
        text: The message's text, without the model's reasoning.
        tool_calls: The calls that a response asks for, or the one call that a result belongs to.
    """

    role: str
    text: str
    tool_calls: Sequence[ToolCall] = ()


@dataclass(frozen=True, slots=True)
class Subagent:
    """This is the work of one subagent. Its `tokens` do not include those of the subagents that it started."""

    id: str | None
    type: str
    prompt: str
    reply: str
    outcome: str
    tokens: Tokens
    messages: Sequence[Message] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True)
class Round:
    """A round is a prompt and all the work that it has caused so far.

    `tool_calls` and `tokens` include those of subagents. The calls are in the order of their starts. `messages` is the
    main agent's conversation, in order, and each subagent has its own.
    """

    prompt: str = ""
    reply: str = ""
    tool_calls: Sequence[ToolCall] = ()
    subagents: Sequence[Subagent] = ()
    tokens: Tokens = Tokens()
    messages: Sequence[Message] = field(default=(), compare=False)


def current_round(payload: Mapping[str, Any], *, new_only: bool = False, reader: str = "") -> Round:
    """Return the round that the hook with this payload fires in.

    Only the end of the transcript is read, and nothing is masked. The round is empty if there has been no prompt yet.

    With `new_only`, the calls, subagents and tokens are those that have finished since `reader` last asked in this
    session. By default each script is a reader of its own.

    Raises:
        ValueError: `payload` is not a hook's payload.
        OSError: `new_only` is set, and the state folder cannot be written.
    """
    from otel_bridge.sources.claude_code.api.cursors import take_unseen
    from otel_bridge.sources.claude_code.api.last_round import read_last_round

    last_round = read_last_round(dict(payload))
    if last_round is None:
        return Round()

    spans_by_id = {span.span_id: span for span in last_round.spans}
    reported = last_round.spans
    if new_only:
        reported = take_unseen(reported, payload["session_id"], reader or os.path.abspath(sys.argv[0]))

    tool_calls = []
    subagents = []
    for span in reported:
        if span.kind == Kind.TOOL:
            tool_calls.append(_make_tool_call(span, spans_by_id.get(span.parent_id)))
        elif span.kind == Kind.AGENT:
            children = [child for child in spans_by_id.values() if child.parent_id == span.span_id]
            subagents.append(_make_subagent(span, children))

    root = last_round.root
    reply = _reply(payload, root)
    children = [span for span in last_round.spans if span.parent_id == root.span_id]
    return Round(
        prompt=_message_text(root, names.INPUT_MESSAGES),
        reply=reply,
        tool_calls=tuple(tool_calls),
        subagents=tuple(subagents),
        tokens=_sum_tokens(reported),
        messages=_make_messages(root, children, reply),
    )


def _reply(payload: Mapping[str, Any], root: Span) -> str:
    """Return the round's reply. A Stop payload has it even if the transcript does not have it yet."""
    message = payload.get("last_assistant_message")
    if payload["hook_event_name"] == "Stop" and isinstance(message, str):
        return message
    return _message_text(root, names.OUTPUT_MESSAGES)


def _message_text(span: Span, attribute: str) -> str:
    messages = (span.content or {}).get(attribute)
    if not messages:
        return ""
    return str(messages[0]["parts"][0]["content"])


def _agent_id(span: Span | None) -> str | None:
    if span is None or names.AGENT_ID not in span.attributes:
        return None
    return str(span.attributes[names.AGENT_ID])


def _make_tool_call(span: Span, parent: Span | None) -> ToolCall:
    content = span.content or {}
    arguments = content.get(names.TOOL_ARGUMENTS)
    return ToolCall(
        id=str(span.attributes[names.TOOL_CALL_ID]),
        name=str(span.attributes[names.TOOL_NAME]),
        arguments=arguments if isinstance(arguments, dict) else {},
        result=content.get(names.TOOL_RESULT),
        outcome=span.outcome,
        seconds=span.duration_ns / SECOND if span.timed else None,
        agent_id=_agent_id(parent),
    )


def _make_subagent(span: Span, children: list[Span]) -> Subagent:
    return Subagent(
        id=_agent_id(span),
        type=str(span.attributes[names.AGENT_NAME]),
        prompt=_message_text(span, names.INPUT_MESSAGES),
        reply=_message_text(span, names.OUTPUT_MESSAGES),
        outcome=span.outcome,
        tokens=_sum_tokens(children),
        messages=_make_messages(span, children, _message_text(span, names.OUTPUT_MESSAGES)),
    )


def _make_messages(run: Span, children: list[Span], reply: str) -> tuple[Message, ...]:
    """Return the conversation of a round or a subagent. Each response is followed by the results of its calls."""
    prompts = _timed_prompts(run)
    unclaimed_calls = [_make_tool_call(span, run) for span in children if span.kind == Kind.TOOL]
    messages: list[Message] = []
    for span in children:
        if span.kind != Kind.MODEL or not (span.content and span.content.get(names.OUTPUT_MESSAGES)):
            continue
        # The model has seen the prompts that came before it was asked.
        while prompts and (not messages or prompts[0][0] <= span.start_ns):
            messages.append(prompts.pop(0)[1])

        parts = span.content[names.OUTPUT_MESSAGES][0]["parts"]
        text = "\n".join(part["content"] for part in parts if part["type"] == "text")
        call_ids = [part["id"] for part in parts if part["type"] == "tool_call"]
        messages += _response_and_results(text, _claim(unclaimed_calls, call_ids))

    # The transcript lags behind the hooks, so a call or the reply may be known only from the payload.
    messages += [prompt for _, prompt in prompts]
    if unclaimed_calls:
        messages += _response_and_results("", unclaimed_calls)
    last_text = next((message.text for message in reversed(messages) if message.role == "assistant"), "")
    if reply and run.outcome == Outcome.RUNNING and reply.strip() not in last_text:
        messages.append(Message("assistant", reply))
    return tuple(messages)


def _timed_prompts(run: Span) -> list[tuple[int, Message]]:
    """Return each prompt with its time. Its event has the time, and the run's content has the text."""
    texts = [str(message["parts"][0]["content"]) for message in (run.content or {}).get(names.INPUT_MESSAGES) or ()]
    times = [event.time_ns for event in run.events if event.name == "prompt"]
    times = [run.start_ns] * (len(texts) - len(times)) + times
    return [(time_ns, Message("user", text)) for time_ns, text in zip(times, texts, strict=False)]


def _claim(unclaimed_calls: list[ToolCall], call_ids: list[str]) -> list[ToolCall]:
    """Take the earliest call with each of these ids out of the list, since some gateways use an id again."""
    claimed = []
    for call_id in call_ids:
        index = next((index for index, call in enumerate(unclaimed_calls) if call.id == call_id), None)
        if index is not None:
            claimed.append(unclaimed_calls.pop(index))
    return claimed


def _response_and_results(text: str, calls: list[ToolCall]) -> list[Message]:
    results = [Message("tool", content_text(call.result), (call,)) for call in calls if call.result is not None]
    return [Message("assistant", text, tuple(calls)), *results]


def _sum_tokens(spans: list[Span]) -> Tokens:
    def total(attribute: str) -> int:
        return int(sum(span.number(attribute) or 0 for span in spans))

    return Tokens(
        input=total(names.INPUT_TOKENS),
        output=total(names.OUTPUT_TOKENS),
        cache_read=total(names.CACHE_READ_TOKENS),
        cache_write=total(names.CACHE_CREATION_TOKENS),
    )
