"""This module reads the content blocks of Anthropic's Messages API."""

from typing import Any

import msgspec
from msgspec import Raw

from otel_bridge.assembly.builder import reasoning_part, text_part, tool_call_part
from otel_bridge.assembly.lenient_json import load

NOTHING = Raw(b"null")


class ContentBlock(msgspec.Struct, gc=False):
    """This is one block of a message: text, thinking, a tool call or a result. Bulky values stay undecoded."""

    type: str = ""
    text: str | None = None
    thinking: Raw = NOTHING
    id: str = ""
    name: str = ""
    input: Raw = NOTHING
    tool_use_id: str = ""
    content: Raw = NOTHING
    is_error: bool | None = None


def message_parts(blocks: list[ContentBlock]) -> list[dict[str, Any]]:
    """Convert the blocks of a response to the conventions' parts. Blocks of other types are left out."""
    parts = []
    for block in blocks:
        if block.type == "text":
            parts.append(text_part(block.text or ""))
        elif block.type == "thinking":
            parts.append(reasoning_part(load(block.thinking) or ""))
        elif block.type == "tool_use":
            parts.append(tool_call_part(block.id, block.name, load(block.input)))
    return parts


def content_text(content: object) -> str:
    """Return the text of a decoded `content`, which is a string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(str(block["text"]) for block in content if isinstance(block, dict) and "text" in block)
    return content if isinstance(content, str) else ""
