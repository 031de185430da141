"""This module turns bytes into text. No other module detects an encoding or removes a byte-order mark."""

import json


def encoding_of(head: bytes) -> str:
    """Name the codec of data that begins with these bytes: UTF-8, UTF-16 or UTF-32, with or without a mark."""
    return json.detect_encoding(head)


def decode_text(data: bytes, errors: str = "replace") -> str:
    """Return the text in `data`, without its byte-order mark. `errors` means what it does in `bytes.decode`."""
    return data.decode(encoding_of(data), errors)
