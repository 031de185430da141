"""This makes the commands that go into an agent's settings. Users keep them, so each form must go on working.

They name the launcher in the state folder, never the package, and do no harm once either is gone. They need a POSIX
shell, which on Windows is Git Bash.
"""

import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otel_bridge.assembly.fields import text
from otel_bridge.hook.launcher.spooling import UNNAMED_AGENT
from otel_bridge.hook.launcher_files import AGENT_OPTION, ASYNC_OPTION, HOOK, PID_OPTION, WRAP, launcher_folder

Hook = dict[str, Any]

_PYTHON_FLAGS = ("-I", "-S")  # no variables, no user folder and no site-packages: the quickest and safest start
_MARK = " # otel-bridge"
# `python missing.py` exits with 2, which would block every prompt.
_HOOK_END = f" >/dev/null 2>&1 || true{_MARK}"
_WRAP_END = f'; exec "$@"{_MARK}'
_SAME_SHELL = 'set -- "$0" -c '
_WRAPPED_BY_HAND = re.compile(r"otel[-_]bridge(?:\.exe)?['\"]? wrap ")


@dataclass(frozen=True, slots=True)
class HookStyle:
    """Says how the command hooks of one agent are written."""

    agent: str
    events: tuple[str, ...]  # each gets one hook of ours
    timeout: int  # in the agent's own unit
    pid_variable: str = "PPID"  # has the id of the agent's process in the hook's shell


def hook_arguments(state: Path, agent: str) -> list[str]:
    """Return the command that spools the payload on its stdin. The id of the agent's process may be appended."""
    return [_python(), *_PYTHON_FLAGS, (launcher_folder(state) / HOOK).as_posix(), agent]


def needed_files(words: list[str]) -> list[Path]:
    """Return the interpreter and the script that a hook of ours names, or nothing if it was changed by hand."""
    for index in range(len(words) - 3):
        python, *flags, script = words[index : index + 4]
        if tuple(flags) == _PYTHON_FLAGS:
            return [Path(python), Path(script)]
    return []


def our_hook(state: Path, style: HookStyle) -> Hook:
    command = f'{shlex.join(hook_arguments(state, style.agent))} "${style.pid_variable}"{_HOOK_END}'
    return {"type": "command", "command": command, "timeout": style.timeout}


def is_ours(hook: Hook) -> bool:
    return text(hook, "command").endswith(_HOOK_END)


def words_of(hook: Hook) -> list[str]:
    """Split the command of one of our hooks into words. A line that was broken by hand has none."""
    try:
        return shlex.split(text(hook, "command").removesuffix(_HOOK_END))
    except ValueError:
        return []


def wrapped(hook: Hook, state: Path, style: HookStyle) -> Hook:
    """Return a hook that does the same and is a span too. One that cannot or need not be wrapped stays as it is."""
    hook = unwrapped(hook)
    if not _can_be_wrapped(hook):
        return hook

    python = shlex.quote(_python())
    script = shlex.quote((launcher_folder(state) / WRAP).as_posix())
    words = ["exec", python, *_PYTHON_FLAGS, script]
    # An older launcher would take these options for the command. Without them, the user's hook survives a downgrade.
    if style.agent != UNNAMED_AGENT:
        words.append(f"{AGENT_OPTION}{style.agent}")
        words.append(f'{PID_OPTION}"${style.pid_variable}"')
    if hook.get("async") is True:
        words.append(ASYNC_OPTION)
    launch = f'[ -x {python} ] && [ -r {script} ] && {" ".join(words)} "$@"{_WRAP_END}'

    if isinstance(hook.get("args"), list):
        return hook | {"command": "sh", "args": ["-c", launch, "sh", hook["command"], *hook["args"]]}
    return hook | {"command": f"{_SAME_SHELL}{shlex.quote(hook['command'])}; {launch}"}


def unwrapped(hook: Hook) -> Hook:
    """Return the hook as it was before `wrapped`."""
    match hook:
        case {"command": "sh", "args": ["-c", str(launch), _, command, *arguments]} if launch.endswith(_WRAP_END):
            return hook | {"command": command, "args": arguments}
        case {"command": str(line)} if line.startswith(_SAME_SHELL) and line.endswith(_WRAP_END):
            try:
                command, *_ = shlex.split(line.removeprefix(_SAME_SHELL))
            except ValueError:
                return hook  # it was edited by hand
            return hook | {"command": command.removesuffix(";")}
    return hook


def is_wrapped(hook: Hook) -> bool:
    return unwrapped(hook) != hook


def _can_be_wrapped(hook: Hook) -> bool:
    line = text(hook, "command")
    if hook.get("type") != "command" or not line or is_ours(hook):
        return False
    if hook.get("shell", "bash") not in ("bash", "sh"):
        return False
    arguments = hook.get("args")
    if not isinstance(arguments, list):
        arguments = []
    elif sys.platform == "win32":
        return False  # it runs without a shell, and `sh` may not be on the path
    return not _WRAPPED_BY_HAND.search(f"{line} {' '.join(map(str, arguments))}")


def _python() -> str:
    return Path(sys.executable).as_posix()
