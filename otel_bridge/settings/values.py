"""These functions check and convert the value of one setting, whether it was typed as text or given in TOML.

Each raises a ValueError whose message continues the setting's name. It never repeats a value that may be a secret.
"""

import os
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from urllib.parse import unquote

COMPRESSIONS = ("none", "gzip", "deflate")

_LARGEST = 1e12  # no size or duration comes near it, and it keeps out infinity
# These are the characters of a token in RFC 9110.
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~\w-]+", re.ASCII)
_SWITCH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


def text(value: object) -> str:
    """Accept text, and strip it."""
    if not isinstance(value, str):
        raise ValueError("must be text in quotes")
    return value.strip()


def one_of(choices: Sequence[str]) -> Callable[[object], str]:
    """Make a check that accepts one of these words, in any case."""

    def check(value: object) -> str:
        word = str(value).strip().lower()
        if word not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return word

    return check


def switch(value: object) -> bool:
    """Accept the usual words for true and false."""
    word = str(value).strip().lower()
    if word not in _SWITCH:
        raise ValueError("must be true or false")
    return _SWITCH[word]


def positive(value: object) -> float:
    """Accept a number above 0."""
    try:
        number = float(str(value))
    except ValueError:
        number = 0
    if not 0 < number < _LARGEST:
        raise ValueError("must be a number above 0")
    return number


def zero_or_more(value: object) -> float:
    """Accept 0, or a number above it."""
    if str(value).strip() in ("0", "0.0"):
        return 0
    try:
        return positive(value)
    except ValueError:
        raise ValueError("must be 0 or a number above it") from None


def file_path(value: object) -> str:
    """Accept the path of a file that exists."""
    path = os.path.expanduser(text(value))
    if "-----BEGIN" in path:
        raise ValueError("must be the path of a file, not its content")
    if not os.path.isfile(path):
        raise ValueError(f"names {path}, which is not a file")
    return str(Path(path))


def pairs(value: object) -> dict[str, str]:
    """Accept a table, or `a=1,b=2` with percent-encoding, as the OTEL_* variables have it."""
    if isinstance(value, dict):
        return {str(key): str(item) for key, item in value.items()}
    found = {}
    for pair in text(value).split(","):
        if not pair.strip():
            continue
        key, equals_sign, item = pair.partition("=")
        if not (key.strip() and equals_sign):
            raise ValueError("must have the form name=value,name=value")
        found[unquote(key.strip())] = unquote(item.strip())
    return found


def headers(value: object) -> dict[str, str]:
    """Accept pairs that HTTP allows as headers, and put their names in lower case."""
    found = {name.lower(): item for name, item in pairs(value).items()}
    for name, item in found.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("has a header name with a character that HTTP forbids")
        if not (item.isascii() and item.isprintable()):
            raise ValueError(f"has a line break or a character outside ASCII in the value of {name}")
    return found


def patterns(value: object) -> tuple[str, ...]:
    """Accept one regular expression, or a list of them."""
    items = value if isinstance(value, list | tuple) else [value]
    found = tuple(text(item) for item in items)
    for number, pattern in enumerate(found, 1):
        try:
            matches_empty_text = re.compile(pattern).search("") is not None
        except re.error as error:
            raise ValueError(f"has an invalid regular expression (number {number}: {error})") from error
        if matches_empty_text:
            raise ValueError(f"has a regular expression that matches empty text (number {number})")
    return found


def zone(value: object) -> tzinfo | None:
    """Accept a time zone. The result None stands for this machine's."""
    name = text(value)
    if name.lower() == "local":
        return None
    if name.lower() in ("utc", "z"):
        return UTC
    from zoneinfo import ZoneInfo

    try:
        if name.startswith(("+", "-")):
            return datetime.strptime(name, "%z").tzinfo
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError) as error:
        raise ValueError("must be local, UTC, an offset such as +02:00 or a name such as Europe/Oslo") from error
