"""This module recognises otel-bridge in the command of a hook, as an agent records it in its history."""

import re
import shlex
from functools import lru_cache
from typing import NamedTuple

from otel_bridge.assembly.hook_quotes import MARK, SAME_SHELL, WRAP_END
from otel_bridge.privacy.hook_names import certain_hook_name, hook_name

# The installer ends our own hooks with this. `python missing.py` exits with 2, which would block every prompt.
HOOK_END = f" >/dev/null 2>&1 || true{MARK}"
WRAPPED_BY_HAND = re.compile(r"otel[-_]bridge(?:\.exe)?['\"]? wrap ")


class HookCommand(NamedTuple):
    """This is a hook's command without our wrapper. `name` is empty where no program is certain."""

    line: str
    name: str


@lru_cache(maxsize=256)
def read_hook_command(recorded: str) -> HookCommand:
    """Read what an agent has recorded as a hook's command. A wrapped hook gets the name that its wrapper gives it."""
    try:
        if recorded.startswith(SAME_SHELL) and recorded.endswith(WRAP_END):
            line = shlex.split(recorded.removeprefix(SAME_SHELL))[0].removesuffix(";")
            return HookCommand(line, hook_name(["sh", "-c", line]))
        if f"{WRAP_END} sh " in recorded:  # The hook has `args`, which are recorded with spaces between them.
            line = recorded.partition(f"{WRAP_END} sh ")[2]
            return HookCommand(line, certain_hook_name(line))
        if match := WRAPPED_BY_HAND.search(recorded):
            # The prefix that checks for otel-bridge ends with a parenthesis.
            return _wrapped_by_hand(shlex.split(recorded[match.end() :].replace("--) ", "-- ", 1)))
    except ValueError:
        return HookCommand(recorded, "")
    return HookCommand(recorded, certain_hook_name(recorded))


def _wrapped_by_hand(arguments: list[str]) -> HookCommand:
    """Read the arguments of `otel-bridge wrap`. Raise ValueError if they have no command."""
    separator = arguments.index("--")
    program, *rest = arguments[separator + 1 :]
    options = " ".join(arguments[:separator])
    chosen = re.search(r"--name[ =](.+?)(?: --|$)", options)
    return HookCommand(shlex.join([program, *rest]), chosen[1] if chosen else hook_name([program, *rest]))
