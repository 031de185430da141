"""The round that a hook fires in, as typed data."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from otel_bridge.model import names
from otel_bridge.model.span import Kind, Span


@dataclass(frozen=True, slots=True)
class Tokens:
    """`input` includes cache reads and writes."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: Mapping[str, Any]
    result: Any  # text or content blocks, as the model got them; None while the call runs
    outcome: str  # ok, error, denied, interrupted, unfinished or running
    seconds: float | None  # None where that is not known
    agent_id: str | None  # of the subagent that made the call


@dataclass(frozen=True, slots=True)
class Subagent:
    id: str | None
    type: str
    prompt: str
    reply: str
    outcome: str
    tokens: Tokens


@dataclass(frozen=True, slots=True)
class Round:
    prompt: str = ""
    reply: str = ""
    tool_calls: Sequence[ToolCall] = ()  # those of subagents too, in the order of their starts
    subagents: Sequence[Subagent] = ()
    tokens: Tokens = Tokens()  # those of subagents too


def current_round(payload: Mapping[str, Any], *, new_only: bool = False, reader: str = "") -> Round:
    """The round that the hook with this payload fires in. Reads only the end of the transcript, and masks nothing.

    With `new_only`, the calls, subagents and tokens are those that have finished since `reader` last asked in this
    session. By default each script is a reader of its own. The round is empty if there has been no prompt yet.

    Raises:
        ValueError: `payload` is no hook payload.
        OSError: with `new_only`, the state folder cannot be written.
    """
    from otel_bridge.sources.claude_code.api.cursors import take_unseen
    from otel_bridge.sources.claude_code.api.last_round import last_round

    root, spans = last_round(dict(payload))
    if root is None:
        return Round()
    known = {span.span_id: span for span in spans}
    if new_only:
        spans = take_unseen(spans, payload["session_id"], reader or os.path.abspath(sys.argv[0]))
    said = payload.get("last_assistant_message") if payload["hook_event_name"] == "Stop" else None
    return Round(
        _text(root, names.INPUT_MESSAGES),
        said if isinstance(said, str) else _text(root, names.OUTPUT_MESSAGES),
        tuple(_call(span, known.get(span.parent_id)) for span in spans if span.kind == Kind.TOOL),
        tuple(_subagent(span, list(known.values())) for span in spans if span.kind == Kind.AGENT),
        _tokens(spans),
    )


def _text(span: Span, name: str) -> str:
    messages = (span.content or {}).get(name)
    return str(messages[0]["parts"][0]["content"]) if messages else ""


def _agent_id(span: Span | None) -> str | None:
    return str(span.attributes[names.AGENT_ID]) if span and names.AGENT_ID in span.attributes else None


def _call(span: Span, parent: Span | None) -> ToolCall:
    content = span.content or {}
    arguments = content.get(names.TOOL_ARGUMENTS)
    return ToolCall(
        str(span.attributes[names.TOOL_CALL_ID]),
        str(span.attributes[names.TOOL_NAME]),
        arguments if isinstance(arguments, dict) else {},
        content.get(names.TOOL_RESULT),
        span.outcome,
        span.duration_ns / 1e9 if span.timed else None,
        _agent_id(parent),
    )


def _subagent(span: Span, spans: list[Span]) -> Subagent:
    return Subagent(
        _agent_id(span),
        str(span.attributes[names.AGENT_NAME]),
        _text(span, names.INPUT_MESSAGES),
        _text(span, names.OUTPUT_MESSAGES),
        span.outcome,
        _tokens([child for child in spans if child.parent_id == span.span_id]),
    )


def _tokens(spans: list[Span]) -> Tokens:
    parts = (names.INPUT_TOKENS, names.OUTPUT_TOKENS, names.CACHE_READ_TOKENS, names.CACHE_CREATION_TOKENS)
    return Tokens(*(int(sum(span.number(part) or 0 for span in spans)) for part in parts))
