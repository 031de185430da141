"""These functions read the fields of untyped records, where any field may be missing or of another type.

None of them raises. A field that cannot be used gives an empty value, as a missing one does.
"""

import re
from collections.abc import Mapping
from typing import Any

# No count or duration comes near this. A larger number is damage, and would overflow sums and OTLP's integers.
_LARGEST = 10**12
# A code is one word, such as an error code or a MIME type. The longest common MIME type has 73 characters.
_LABEL = re.compile(r"[\w.:/+-]{1,100}")


def text(fields: Mapping[str, Any], *keys: str) -> str:
    """Return the value of the first of `keys` that holds text."""
    for key in keys:
        value = fields.get(key)
        if type(value) is str and value:
            return value
    return ""


def identifier(fields: Mapping[str, Any], *keys: str) -> str:
    """Return, as text, the value of the first of `keys` that holds text or a whole number."""
    for key in keys:
        value = fields.get(key)
        if type(value) in (str, int) and value != "":
            return str(value)
    return ""


def label(fields: Mapping[str, Any], *keys: str) -> str:
    """Return the value of the first of `keys` that holds a code, which may leave at every content level.

    Programs also put whole sentences with users' text in such fields. Those are passed over.
    """
    for key in keys:
        value = identifier(fields, key)
        if _LABEL.fullmatch(value):
            return value
    return ""


def identifiers(fields: Mapping[str, Any], key: str) -> list[str]:
    """Return, as text, the texts and whole numbers under `key`, which may hold a list of them or a single one."""
    value = fields.get(key)
    items = value if type(value) is list else [value]
    return [str(item) for item in items if type(item) in (str, int) and item != ""]


def mapping(fields: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Return the object under `key`."""
    value = fields.get(key)
    return value if type(value) is dict else {}


def sequence(fields: Mapping[str, Any], key: str) -> list[Any]:
    """Return the list under `key`."""
    value = fields.get(key)
    return value if type(value) is list else []


def objects(fields: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    """Return the objects in the list under `key`, without its other items."""
    return [item for item in sequence(fields, key) if type(item) is dict]


def number(fields: Mapping[str, Any], key: str, least: float = 0) -> float | None:
    """Return the number under `key` if it is plausible as a count or a duration, also where it is written as text."""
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
    """Return the count under `key`, or 0."""
    return int(number(fields, key) or 0)


def int64(fields: Mapping[str, Any], key: str) -> int | None:
    """Return the whole number under `key` if it fits into 64 bits, also where it is written as text."""
    try:
        value = int(fields[key])
    except (KeyError, ValueError, TypeError, OverflowError):
        return None
    return value if -(2**63) <= value < 2**63 else None
