"""Reads users' text and data out of events, and gives them the form that they have in a span."""

from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import mapping, text
from otel_bridge.assembly.json_values import parse_if_json
from otel_bridge.sources.ag_ui.assembly.events import camel_objects

_MEDIA_TYPES = ("image", "audio", "video", "document", "binary", "file")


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


def error_text(event: Record) -> str:
    """Return an event's error message, from any of the places where servers put it."""
    return text(event, "message", "error") or text(mapping(event, "error"), "message")


def _is_media(part: Record) -> bool:
    return text(part, "type") in _MEDIA_TYPES
