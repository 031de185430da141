"""Of a command, only its name may leave at every content level: a shell's executable, a slash command or a skill.

Any other word may be a secret. So a command is read only as far as its syntax is certain, and one that starts in any
other way has no name.
"""

import re
from functools import lru_cache

from otel_bridge.privacy.patterns import LazyPattern
from otel_bridge.privacy.secrets import MASK

# These are the parts of a word whose end is beyond doubt. A substitution may hold spaces and quotes of its own.
_VARIABLE = r"\$(?:\w++|\{\w++(?::?-[\w./~$-]*+)?\})"
_SUBSTITUTION = r"\$\([\w ./-]*+\)"
_SINGLE_QUOTED = r"'[^']*+'"
_DOUBLE_QUOTED = rf'"(?:[^"\\$`]|\\[^"]|{_VARIABLE}|{_SUBSTITUTION})*+"'
# A journal holds commands with their secrets masked.
_PLAIN = rf"[\w./:,@%+=~*^-]|\\[^\n]|{re.escape(MASK)}"
_WORD = rf"(?:{_PLAIN}|{_VARIABLE}|{_SUBSTITUTION}|{_SINGLE_QUOTED}|{_DOUBLE_QUOTED})++"
_THEN = r"[ \t]*+(?:&&|;|\r?\n)\s*+"

# Assignments and a leading `cd` say nothing about the work. After `export`, all words up to an operator are its own.
_ASSIGNMENT = rf"[A-Za-z_]\w*+=(?:{_WORD})"
_PREAMBLE = rf"(?:export(?:[ \t]++{_ASSIGNMENT})++{_THEN}|{_ASSIGNMENT}(?:{_THEN}|[ \t]++)|cd[ \t]++{_WORD}{_THEN})*+"
# Two opening parentheses start arithmetic, and not a command.
_FIRST_WORD = LazyPattern(rf"\s*+(?:\((?!\()\s*+)?+{_PREAMBLE}({_WORD})(?=[\s;&|<>)]|\Z)")
# In PowerShell a string, a number or a variable is a value, unless the operator `&` calls it.
_POWERSHELL_FIRST_WORD = LazyPattern(
    rf"""\s*+(?:cd[ \t]++{_WORD}{_THEN})*+(?:&[ \t]*+({_WORD})|((?![\d"'$@+-]){_WORD}))(?=[\s;|>]|\Z)"""
)

_PLAIN_NAME = re.compile(r"(?=.*[A-Za-z])\w[\w.+-]{0,63}", re.ASCII)
_KEYWORDS = frozenset({"if", "for", "foreach", "while", "until", "case", "switch", "function", "try"})
# Programs are named in small letters, or with capitals and no digits. A password that is run by mistake has both.
_LIKE_A_PASSWORD = re.compile(r"(?=.*[A-Z])(?=.*\d)|(?:.*?[a-z]\d){3}")
_SLASH_COMMAND = re.compile(r"\s*+(/?\w[\w.:-]{0,99}+)(?:\s|\Z)")
# The name comes early, and a command with a here-document can run to megabytes.
_MAX_CHARS_SEARCHED = 4096
_WORDS_REMEMBERED = 256  # An agent runs the same few dozen programs again and again.


def executable_of(command: str, *, is_powershell: bool = False) -> str:
    """Return `pytest` for `cd app && CI=1 .venv/bin/pytest -q`, or empty text where the name is not certain."""
    pattern = _POWERSHELL_FIRST_WORD if is_powershell else _FIRST_WORD
    match = pattern.match(command, 0, _MAX_CHARS_SEARCHED)
    if match is None or match.end() == _MAX_CHARS_SEARCHED:
        return ""
    return _name_in(match[match.lastindex or 0])


@lru_cache(maxsize=_WORDS_REMEMBERED)
def _name_in(word: str) -> str:
    """Return the name of the program that a command's first word runs, if it is certain to be one."""
    if "=" in word or "://" in word:
        return ""

    folder, _, name = word.replace("\\", "/").rpartition("/")
    if folder:
        name = name.strip("\"'")  # Quotes around a path guard its spaces. Around a lone word, they make it a string.
    if not _PLAIN_NAME.fullmatch(name) or name in _KEYWORDS:
        return ""
    is_script = bool(folder) and "." in name
    return name if is_script or not _LIKE_A_PASSWORD.match(name) else ""


def slash_command_of(line: str) -> str:
    """Return `/review` for `/review the login page`, or empty text where the first word is no name of a command."""
    match = _SLASH_COMMAND.match(line)
    return match[1] if match else ""
