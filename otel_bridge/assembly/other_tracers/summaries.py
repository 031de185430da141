"""This module finds the one line that says what a span of another tracer was about."""

import json
from collections.abc import Mapping
from typing import Any

from otel_bridge.assembly.fields import objects, text
from otel_bridge.model import names
from otel_bridge.model.span import Kind

# Masking more than this would be felt, and only one line of it is kept.
_MAX_CHARS = 20_000
# The prompt of a longer conversation is not worth the time that parsing it takes from the traced program.
_MAX_MESSAGES_CHARS = 1_000_000

TOOL_ARGUMENTS = (names.TOOL_ARGUMENTS, "tool_arguments", "input.value", "traceloop.entity.input")
TOOL_RESULT = (names.TOOL_RESULT, "tool_response", "output.value", "traceloop.entity.output")
_MESSAGES = (names.INPUT_MESSAGES, "pydantic_ai.all_messages")
_INPUT = ("input.value", "traceloop.entity.input")


def summary_of(attributes: Mapping[str, Any], kind: Kind) -> str:
    """Return a tool's arguments, or the prompt of an agent or a step. The text is not masked yet."""
    if kind is Kind.TOOL:
        return text(attributes, *TOOL_ARGUMENTS)[:_MAX_CHARS]
    if kind in (Kind.AGENT, Kind.STEP):
        prompt = _last_prompt(text(attributes, *_MESSAGES)) or text(attributes, *_INPUT)
        return prompt[:_MAX_CHARS]
    return ""


def _last_prompt(messages_json: str) -> str:
    """Return the user's last text. The messages may begin with earlier rounds, and end with the results of tools."""
    if not messages_json or len(messages_json) > _MAX_MESSAGES_CHARS:
        return ""
    try:
        messages = objects({"messages": json.loads(messages_json)}, "messages")
    except (ValueError, RecursionError):  # The SDK's limit on length cuts JSON short.
        return ""

    for message in reversed(messages):
        if message.get("role") == "user":
            for part in objects(message, "parts"):
                if part.get("type") == "text":
                    return text(part, "content")
    return ""
