"""Converts users' values between JSON and text, in such a way that their secrets can still be masked."""

import json
from typing import Any

import msgspec

from otel_bridge.assembly import lenient_json
from otel_bridge.privacy.trees import mask_secret_fields

# Events that an application passes to us may hold any Python object.
_ENCODER = msgspec.json.Encoder(enc_hook=lambda value: f"<{type(value).__name__}>")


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


def summary_of(value: Any) -> str:
    """Write a value as the text of a summary."""
    value = parse_if_json(value)
    if type(value) is str:
        return value
    if not value:
        return ""
    # The content policy will see only text, in which it cannot tell how far a nested secret reaches.
    return compact_json(mask_secret_fields(value)).decode(errors="replace")
