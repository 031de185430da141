"""Checks one setting's value, whether it was typed as text or given in TOML. Errors never repeat the value."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from urllib.parse import unquote

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~\w-]+", re.ASCII)
_SWITCH = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("must be text in quotes")
    return value.strip()


def one_of(choices: Sequence[str]) -> Callable[[object], str]:
    def check(value: object) -> str:
        if (word := str(value).strip().lower()) not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return word

    return check


def switch(value: object) -> bool:
    if (word := str(value).strip().lower()) not in _SWITCH:
        raise ValueError("must be true or false")
    return _SWITCH[word]


def positive(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = 0
    if not 0 < number < 1e12:
        raise ValueError("must be a number above 0")
    return number


def file_path(value: object) -> str:
    path = Path(text(value)).expanduser()
    if not path.is_file():
        raise ValueError(f"names {path}, which is not a file")
    return str(path)


def pairs(value: object) -> dict[str, str]:
    """A table, or `a=1,b=2` with percent-encoding, as the OTEL_* variables have it."""
    if isinstance(value, dict):
        return {str(key): str(item) for key, item in value.items()}
    items = [item.partition("=") for item in text(value).split(",") if item.strip()]
    if not all(key.strip() and equals for key, equals, _ in items):
        raise ValueError("must have the form name=value,name=value")
    return {unquote(key.strip()): unquote(item.strip()) for key, _, item in items}


def headers(value: object) -> dict[str, str]:
    found = {name.lower(): item for name, item in pairs(value).items()}
    for name, item in found.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError("has a header name with a character that HTTP forbids")
        if not (item.isascii() and item.isprintable()):
            raise ValueError(f"has a line break or a character outside ASCII in the value of {name}")
    return found


def patterns(value: object) -> tuple[str, ...]:
    found = tuple(map(text, value if isinstance(value, list | tuple) else [value]))
    for number, pattern in enumerate(found, 1):
        try:
            matches_nothing = re.compile(pattern).search("") is not None
        except re.error as error:
            raise ValueError(f"has an invalid regular expression (number {number}: {error})") from error
        if matches_nothing:
            raise ValueError(f"has a regular expression that matches empty text (number {number})")
    return found


def zone(value: object) -> tzinfo | None:
    """None is this machine's zone."""
    name = text(value)
    if name.lower() in ("local", "utc", "z"):
        return None if name.lower() == "local" else UTC
    from zoneinfo import ZoneInfo

    try:
        return datetime.strptime(name, "%z").tzinfo if name.startswith(("+", "-")) else ZoneInfo(name)
    except (LookupError, ValueError, OSError) as error:
        raise ValueError("must be local, UTC, an offset such as +02:00 or a name such as Europe/Oslo") from error
