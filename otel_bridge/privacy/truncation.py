"""Values are cut here to a size that backends can store, in such a way that JSON stays valid."""

import json
from typing import Any

from otel_bridge.model.limits import MAX_VALUE_BYTES

CUT = "…[cut]"

# As a backend stores a list, this covers the longest number, or the quotes and the comma of a text.
_BYTES_PER_ITEM = 24
# With shorter strings or fewer items than these, a value would no longer tell a reader anything.
_MIN_STRING_CHARS = 20
_MIN_ITEMS = 8


def shorten(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else text[:max_chars] + CUT


def fitting_items(items: list[Any]) -> list[Any]:
    """Return as many of the first items as stay within the size of one value."""
    room = MAX_VALUE_BYTES
    for index, item in enumerate(items):
        room -= _BYTES_PER_ITEM
        if not isinstance(item, int | float):
            room -= len(json.dumps(item, default=str))
        if room < 0:
            # All items of an attribute have one type, so only a list of text can show the marker.
            return [*items[:index], CUT] if isinstance(item, str) else items[:index]
    return items


def fit_as_text(value: Any) -> tuple[str, bool]:
    """Return text as it is and anything else as JSON, within the size of one value, and whether it had to be cut."""
    if not isinstance(value, str):
        return _fit_as_json(value)

    data = value.encode()
    if len(data) <= MAX_VALUE_BYTES:
        return value, False
    return _cut_text(value, data), True


def _cut_text(text: str, data: bytes) -> str:
    if text.lstrip().startswith(("{", "[")):
        try:
            return _fit_as_json(json.loads(text))[0]
        except (ValueError, RecursionError):
            pass  # It only began like JSON.
    room = MAX_VALUE_BYTES - len(CUT.encode())
    return data[:room].decode(errors="ignore") + CUT


def _fit_as_json(value: Any) -> tuple[str, bool]:
    text = _to_json(value)
    max_chars = MAX_VALUE_BYTES
    was_cut = False
    while len(text.encode()) > MAX_VALUE_BYTES:
        was_cut = True
        max_chars = max_chars * 2 // 3
        if max_chars <= _MIN_STRING_CHARS:
            return _to_json(CUT), True
        text = _to_json(_shrink(value, max_chars))
    return text, was_cut


def _shrink(value: Any, max_chars: int) -> Any:
    """Return the same shape with shorter strings and fewer items. Lists get no marker, which could break a schema."""
    if isinstance(value, str):
        return shorten(value, max_chars)
    max_items = max(max_chars // _MIN_STRING_CHARS, _MIN_ITEMS)
    if isinstance(value, list):
        return [_shrink(item, max_chars) for item in value[:max_items]]
    if isinstance(value, dict):
        return {key: _shrink(item, max_chars) for key, item in list(value.items())[:max_items]}
    return value


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
