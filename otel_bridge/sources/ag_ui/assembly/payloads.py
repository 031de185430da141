"""Reads users' text and data out of events, and gives them the form that they have in a span."""

import json
from typing import Any

import msgspec

from otel_bridge.assembly import lenient_json
from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import mapping, text
from otel_bridge.privacy.trees import mask_secret_fields
from otel_bridge.sources.ag_ui.assembly.events import camel_objects

_MEDIA_TYPES = ("image", "audio", "video", "document", "binary", "file")
# Events that an application passes to the wrapper may hold any Python object.
_ENCODER = msgspec.json.Encoder(enc_hook=lambda value: f"<{type(value).__name__}>")


class TextBuffer:
    """Collects text that arrives in pieces, and keeps its first `capacity` characters."""

    __slots__ = ("_pieces", "_room")

    def __init__(self, capacity: int) -> None:
        self._pieces: list[str] = []
        self._room = capacity

    def add(self, piece: str) -> None:
        if self._room > 0:
            self._pieces.append(piece[: self._room])
            self._room -= len(piece)

    def __str__(self) -> str:
        return "".join(self._pieces)


def compact_json(value: object) -> bytes:
    """Encode a value as JSON without spaces. A value that cannot be encoded gives no bytes."""
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        # msgspec refuses half a surrogate pair, which JavaScript writes when it slices an emoji.
        try:
            return json.dumps(value, separators=(",", ":"), skipkeys=True, default=lambda _: None).encode()
        except (ValueError, RecursionError):
            return b""


def parse_if_json(value: Any) -> Any:
    """Parse a string that holds a JSON object or array, so that secrets in it can be masked by their keys.

    Any other value is returned as it is.
    """
    if type(value) is not str or not value.lstrip().startswith(("{", "[")):
        return value
    parsed = lenient_json.load(value.encode(errors="replace"))
    return value if parsed is None else parsed


def text_of(content: object) -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
    if type(content) is str:
        return content
    return "".join(text(part, "text") for part in camel_objects(content))


def media_parts(content: object) -> list[Record]:
    """Return the parts of a message's content that are images, sounds, videos or files."""
    return [part for part in camel_objects(content) if _is_media(part)]


def without_media(content: Any) -> Any:
    """Reduce each media part to its type. An inline image would fill an attribute, where nobody can see it."""
    if not media_parts(content):
        return parse_if_json(content)
    return [{"type": part["type"]} if _is_media(part) else part for part in camel_objects(content)]


def summary_of(value: Any) -> str:
    """Write a value as the text of a summary."""
    value = parse_if_json(value)
    if type(value) is str:
        return value
    if not value:
        return ""
    # The content policy will see only text, in which it cannot tell how far a nested secret reaches.
    return compact_json(mask_secret_fields(value)).decode(errors="replace")


def error_text(event: Record) -> str:
    """Return an event's error message, from any of the places where servers put it."""
    return text(event, "message", "error") or text(mapping(event, "error"), "message")


def _is_media(part: Record) -> bool:
    return text(part, "type") in _MEDIA_TYPES
