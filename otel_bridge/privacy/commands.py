"""The one part of a shell command that may leave at every content level."""

import re

_WORD = r"""(?:[^\s"'\\;&|()<>`]|\\.|"(?:[^"\\]|\\.)*+"|'[^']*+')++"""
# Assignments and a leading `cd` say nothing about the work, and an assignment may hold a secret.
_FIRST_WORD = re.compile(
    rf"[\s(]*+(?:(?:export\s+)?\w+={_WORD}(?:\s*(?:&&|;))?\s+|cd\s+{_WORD}\s*(?:&&|;)\s*)*+({_WORD})"
)
_PLAIN_NAME = re.compile(r"[\w.+-]{1,64}")


def executable_of(command: str) -> str:
    """`pytest` for `cd app && CI=1 .venv/bin/pytest -q`; empty where that cannot be told."""
    match = _FIRST_WORD.match(command, 0, 4096)
    if match is None or "=" in match[1]:
        return ""
    name = match[1].strip("\"'").replace("\\", "/").rpartition("/")[2]
    return name if _PLAIN_NAME.fullmatch(name) else ""
