"""The commands that we put into Claude Code's settings. Users keep them, so each form here must go on working.

They name the launcher in the state folder, never the package, and do no harm once either is gone. Claude Code runs
them in a POSIX shell, which on Windows is Git Bash.
"""

import re
import shlex
import sys
from pathlib import Path
from typing import Any

from otel_bridge.hook.launcher_files import HOOK, IN_BACKGROUND, WRAP, launcher_folder

Hook = dict[str, Any]

EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure"),
    *("SubagentStart", "SubagentStop", "PreCompact", "PostCompact", "Stop", "StopFailure", "Interrupt", "SessionEnd"),
)
_TIMEOUT_SECONDS = 10
_MARK = " # otel-bridge"
# `python missing.py` exits with 2, which would block every prompt.
_HOOK_END = f" >/dev/null 2>&1 || true{_MARK}"
_WRAP_END = f'; exec "$@"{_MARK}'
_SAME_SHELL = 'set -- "$0" -c '
_WRAPPED_BY_HAND = re.compile(r"otel[-_]bridge(?:\.exe)?['\"]? wrap ")


def our_hook(state: Path) -> Hook:
    command = shlex.join([_python(), "-I", "-S", (launcher_folder(state) / HOOK).as_posix()]) + _HOOK_END
    return {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}


def is_ours(hook: Hook) -> bool:
    return _command(hook).endswith(_HOOK_END)


def needed_files(hook: Hook) -> list[Path]:
    """The interpreter and the launcher that one of our hooks names; nothing if it was changed by hand."""
    try:
        words = shlex.split(_command(hook).removesuffix(_HOOK_END))
    except ValueError:
        return []
    return [Path(words[-4]), Path(words[-1])] if words[-3:-1] == ["-I", "-S"] and len(words) > 3 else []


def wrapped(hook: Hook, state: Path) -> Hook:
    """`hook` as a span, or as it is if it is no command or is wrapped by hand."""
    hook = unwrapped(hook)
    command = _command(hook)
    arguments = hook.get("args")
    is_shell = hook.get("type") == "command" and hook.get("shell", "bash") in ("bash", "sh")
    if not (is_shell and command) or is_ours(hook) or _WRAPPED_BY_HAND.search(f"{command} {_words(arguments)}"):
        return hook
    if isinstance(arguments, list) and sys.platform == "win32":
        return hook  # it runs without a shell, and `sh` may not be on the path
    flag = f" {IN_BACKGROUND}" if hook.get("async") is True else ""
    python = shlex.quote(_python())
    script = shlex.quote((launcher_folder(state) / WRAP).as_posix())
    launch = f'[ -x {python} ] && [ -r {script} ] && exec {python} -I -S {script}{flag} "$@"{_WRAP_END}'
    if isinstance(arguments, list):
        return hook | {"command": "sh", "args": ["-c", launch, "sh", command, *arguments]}
    return hook | {"command": f"{_SAME_SHELL}{shlex.quote(command)}; {launch}"}


def unwrapped(hook: Hook) -> Hook:
    command = _command(hook)
    arguments = hook.get("args")
    if command == "sh" and isinstance(arguments, list) and len(arguments) > 3 and str(arguments[1]).endswith(_WRAP_END):
        return hook | {"command": arguments[3], "args": arguments[4:]}
    if command.startswith(_SAME_SHELL) and command.endswith(_WRAP_END):
        try:
            return hook | {"command": shlex.split(command)[4].removesuffix(";")}
        except (ValueError, IndexError):
            return hook  # edited by hand
    return hook


def _command(hook: Hook) -> str:
    command = hook.get("command")
    return command if isinstance(command, str) else ""


def _words(arguments: object) -> str:
    return " ".join(map(str, arguments)) if isinstance(arguments, list) else ""


def _python() -> str:
    return Path(sys.executable).as_posix()
