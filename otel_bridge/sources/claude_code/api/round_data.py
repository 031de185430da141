"""`current_round` gives a hook the round that it fires in, as typed data."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Span
from otel_bridge.model.times import SECOND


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
class Subagent:
    """This is the work of one subagent. Its `tokens` do not include those of the subagents that it started."""

    id: str | None
    type: str
    prompt: str
    reply: str
    outcome: str
    tokens: Tokens


@dataclass(frozen=True, slots=True)
class Round:
    """A round is a prompt and all the work that it has caused so far.

    `tool_calls` and `tokens` include those of subagents. The calls are in the order of their starts.
    """

    prompt: str = ""
    reply: str = ""
    tool_calls: Sequence[ToolCall] = ()
    subagents: Sequence[Subagent] = ()
    tokens: Tokens = Tokens()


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

    return Round(
        prompt=_message_text(last_round.root, names.INPUT_MESSAGES),
        reply=_reply(payload, last_round.root),
        tool_calls=tuple(tool_calls),
        subagents=tuple(subagents),
        tokens=_sum_tokens(reported),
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
    )


def _sum_tokens(spans: list[Span]) -> Tokens:
    def total(attribute: str) -> int:
        return int(sum(span.number(attribute) or 0 for span in spans))

    return Tokens(
        input=total(names.INPUT_TOKENS),
        output=total(names.OUTPUT_TOKENS),
        cache_read=total(names.CACHE_READ_TOKENS),
        cache_write=total(names.CACHE_CREATION_TOKENS),
    )
