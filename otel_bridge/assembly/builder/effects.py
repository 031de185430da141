"""The effect of a tool call says whether a later call that repeats an earlier one may expect another result."""

import re
from enum import Enum, auto


class Effect(Enum):
    """A source states the effect of each tool call. In doubt it is CHANGES, which raises no false alarm."""

    CHANGES = auto()  # It may change files or anything else.
    READS = auto()  # It changes nothing.
    POLLS = auto()  # It waits for something, or asks how far something has come.
    STARTS_BACKGROUND = auto()  # It starts work that changes things from now on.


_READERS = r"cat|ls|grep|rg|head|tail|wc|pwd|which|stat|git (?:status|diff|log|show)"
_ONLY_READS = re.compile(rf"\s*(?:{_READERS})\b[^>;&\n]*$")
_POLLERS = r"sleep|wait|watch|ps|pgrep|curl|gh (?:run|pr checks)|kubectl (?:get|logs|rollout)|docker (?:ps|logs)"
_POLLS = re.compile(rf"[;&|\n]\s*(?:{_POLLERS})\b")
_MAX_CHARS_SEARCHED = 1000  # A longer command is a script or a here-document.


def effect_of_command(command: str) -> Effect:
    """Tell the effect of a shell command."""
    if len(command) > _MAX_CHARS_SEARCHED:
        return Effect.CHANGES
    if command.rstrip().endswith("&"):
        return Effect.STARTS_BACKGROUND
    if _POLLS.search(f";{command}"):  # A search is quickest if every match begins with one of a few characters.
        return Effect.POLLS
    return Effect.READS if _ONLY_READS.match(command) else Effect.CHANGES
