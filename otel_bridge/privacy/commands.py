"""Of a shell command, only the name of its executable may leave at every content level."""

import re

# A word of the shell is made of plain characters, escapes and quoted strings.
_WORD = r"""(?:[^\s"'\\;&|()<>`]|\\.|"(?:[^"\\]|\\.)*+"|'[^']*+')++"""
# Assignments and a leading `cd` say nothing about the work, and an assignment may hold a secret.
_FIRST_WORD = re.compile(
    rf"[\s(]*+(?:(?:export\s+)?\w+={_WORD}(?:\s*(?:&&|;))?\s+|cd\s+{_WORD}\s*(?:&&|;)\s*)*+({_WORD})"
)
_PLAIN_NAME = re.compile(r"[\w.+-]{1,64}")
# The name comes early, and a command with a here-document can run to megabytes.
_MAX_CHARS_SEARCHED = 4096


def executable_of(command: str) -> str:
    """Return `pytest` for `cd app && CI=1 .venv/bin/pytest -q`, or empty text where the name cannot be told."""
    match = _FIRST_WORD.match(command, 0, _MAX_CHARS_SEARCHED)
    if match is None or "=" in match[1]:
        return ""
    name = match[1].strip("\"'").replace("\\", "/").rpartition("/")[2]
    return name if _PLAIN_NAME.fullmatch(name) else ""
