"""Users' text and data in events: its size, and its form in a span."""

import json
from typing import Any

import msgspec

from otel_bridge.assembly import lenient_json
from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import mapping, text
from otel_bridge.privacy.secrets import MASK, names_a_secret
from otel_bridge.sources.ag_ui.assembly.events import objects

MEDIA = ("image", "audio", "video", "document", "binary", "file")
_SUMMARY_DEPTH = 6  # a summary is one short line
_ENCODER = msgspec.json.Encoder(enc_hook=lambda value: f"<{type(value).__name__}>")


class Pieces:
    """Text that arrives in pieces. Keeps its start."""

    __slots__ = ("_pieces", "_room")

    def __init__(self, room: int) -> None:
        self._pieces: list[str] = []
        self._room = room

    def add(self, piece: str) -> None:
        if self._room > 0:
            self._pieces.append(piece[: self._room])
            self._room -= len(piece)

    def __str__(self) -> str:
        return "".join(self._pieces)


def compact_json(value: object) -> bytes:
    """Compact JSON, or nothing for a value that has none."""
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError):
        try:
            return json.dumps(value, separators=(",", ":"), skipkeys=True, default=lambda _: None).encode()
        except (ValueError, RecursionError):
            return b""


def parsed(value: Any) -> Any:
    """The object or list in a JSON text, where the content policy can mask by key. Anything else stays as it is."""
    if type(value) is str and value.lstrip()[:1] in ("{", "["):
        found = lenient_json.load(value.encode(errors="replace"))
        return value if found is None else found
    return value


def text_of(content: object) -> str:
    """That of a string, or of a list of parts."""
    if type(content) is str:
        return content
    return "".join(text(part, "text") for part in objects(content))


def media_parts(content: object) -> list[Record]:
    return [part for part in objects(content) if text(part, "type") in MEDIA]


def without_media(content: Any) -> Any:
    """Inline images would fill an attribute, and nobody can read them there."""
    if not media_parts(content):
        return parsed(content)
    return [{"type": part["type"]} if text(part, "type") in MEDIA else part for part in objects(content)]


def one_line(value: Any) -> str:
    """For a summary. Keys stay with their values, so that a password is still known for one."""
    value = parsed(value)
    if type(value) is str:
        return value
    return compact_json(_masked(value, 0)).decode(errors="replace") if value else ""


def error_text(event: Record) -> str:
    return text(event, "message", "error") or text(mapping(event, "error"), "message")


def _masked(value: Any, depth: int) -> Any:
    if type(value) not in (dict, list):
        return value
    if depth == _SUMMARY_DEPTH:
        return "…"
    if type(value) is list:
        return [_masked(item, depth + 1) for item in value]
    return {key: MASK if names_a_secret(str(key)) else _masked(item, depth + 1) for key, item in value.items()}
