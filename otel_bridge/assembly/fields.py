"""Reads fields of untyped records, where any may be missing or of another type."""

from collections.abc import Mapping
from typing import Any

_LARGEST = 10**12  # more is damage, and would overflow sums and OTLP's integers


def text(fields: Mapping[str, Any], *keys: str) -> str:
    """The first of `keys` that holds text."""
    for key in keys:
        if type(value := fields.get(key)) is str and value:
            return value
    return ""


def identifier(fields: Mapping[str, Any], *keys: str) -> str:
    """The first of `keys` that holds text or a whole number."""
    for key in keys:
        if type(value := fields.get(key)) in (str, int) and value != "":
            return str(value)
    return ""


def mapping(fields: Mapping[str, Any], key: str) -> dict[str, Any]:
    return value if type(value := fields.get(key)) is dict else {}


def sequence(fields: Mapping[str, Any], key: str) -> list[Any]:
    return value if type(value := fields.get(key)) is list else []


def number(fields: Mapping[str, Any], key: str, least: float = 0) -> float | None:
    """A plausible number, also where it was written as text."""
    value = fields.get(key)
    if type(value) is str:
        try:
            value = float(value)
        except ValueError:
            return None
    if isinstance(value, int | float) and type(value) is not bool and least <= value < _LARGEST:
        return value
    return None


def count(fields: Mapping[str, Any], key: str) -> int:
    return int(number(fields, key) or 0)
