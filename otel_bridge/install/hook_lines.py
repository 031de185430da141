"""This makes the commands that go into an agent's settings. Users keep them, so each form must go on working.

They name the launcher in the state folder, never the package, and do no harm once either is gone. They need a POSIX
shell, which on Windows is Git Bash.

A function that is given None for the state folder makes a shared line, which finds the launcher of whoever runs it.
"""

import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otel_bridge.assembly.fields import text
from otel_bridge.assembly.hook_commands import HOOK_END, WRAPPED_BY_HAND
from otel_bridge.assembly.hook_quotes import MARK, SAME_SHELL, WRAP_END
from otel_bridge.hook.launcher.spooling import UNNAMED_AGENT
from otel_bridge.hook.launcher_files import (
    AGENT_OPTION,
    ASYNC_OPTION,
    HOOK,
    HOOK_SHELL,
    PID_OPTION,
    PYTHON_FLAGS,
    WRAP_SHELL,
    launcher_folder,
)
from otel_bridge.hook.launcher_link import LINK

Hook = dict[str, Any]

# A user puts this before a hook's command. It becomes nothing where otel-bridge is missing or cannot start.
SAFE_PREFIX = "$(otel-bridge --version >/dev/null 2>&1 && echo otel-bridge wrap --)"

# This puts the launcher's folder into `_ob`. It fails without a word where otel-bridge is missing, and reads no input.
_FIND_LAUNCHER = f"_ob=$({{ sh {LINK} || otel-bridge launcher; }} 2>/dev/null)"
# This is all that bash was told to run, without the first line.
_LATER_LINES = "\"${BASH_EXECUTION_STRING#*$'\\n'}\""
_FIRST_LINE_END = f'; exec "$@"; }}{MARK}'
_PRESENCE_CHECK = re.compile(r"--version|command -v |\[ -x ")


@dataclass(frozen=True, slots=True)
class HookStyle:
    """Says how the command hooks of one agent are written."""

    agent: str
    events: tuple[str, ...]  # each gets one hook of ours
    timeout: int  # in the agent's own unit
    pid_variable: str = "PPID"  # has the id of the agent's process in the hook's shell
    # At these events the agent calls a hook by its name if it has one, and else by its command.
    naming_events: tuple[str, ...] = ()
    name_key: str = "statusMessage"
    our_name: str = ""  # If this is set, our own hooks get it as their name.
    allows_comments: bool = False  # The agent reads its JSON with comments.
    # The agent runs its hooks in bash, and pastes quoted paths into their text first. So we must not quote that text.
    pastes_paths: bool = False


def hook_arguments(state: Path | None, agent: str) -> list[str]:
    """Return the command that spools the payload on its stdin. The id of the agent's process may be appended."""
    if state is None:
        return ["sh", "-c", _shared_line(agent, '"$1"'), "sh"]
    return [_python(), *PYTHON_FLAGS, (launcher_folder(state) / HOOK).as_posix(), agent]


def needed_files(words: list[str]) -> list[Path]:
    """Return the interpreter and the script that a hook of ours names, or nothing if it was changed by hand."""
    for index in range(len(words) - 3):
        python, *flags, script = words[index : index + 4]
        if tuple(flags) == PYTHON_FLAGS:
            return [Path(python), Path(script)]
    return []


def is_shared_command(words: list[str]) -> bool:
    """Say whether a hook of ours finds the launcher of whoever runs it."""
    return any(LINK in word for word in words)


def our_hook(state: Path | None, style: HookStyle) -> Hook:
    pid = f'"${style.pid_variable}"'
    if state is None:
        command = _shared_line(style.agent, pid)
    else:
        command = f"{shlex.join(hook_arguments(state, style.agent))} {pid}{HOOK_END}"
    name = {style.name_key: style.our_name} if style.our_name else {}
    return {**name, "type": "command", "command": command, "timeout": style.timeout}


def is_ours(hook: Hook) -> bool:
    return text(hook, "command").endswith(HOOK_END)


def words_of(hook: Hook) -> list[str]:
    """Split the command of one of our hooks into words. A line that was broken by hand has none."""
    try:
        return shlex.split(text(hook, "command").removesuffix(HOOK_END))
    except ValueError:
        return []


def wrapped(hook: Hook, state: Path | None, style: HookStyle) -> Hook:
    """Return a hook that does the same and is a span too. One that cannot or need not be wrapped stays as it is."""
    hook = unwrapped(hook)
    if not can_be_wrapped(hook):
        return hook

    options = []
    # An older launcher would take these options for the command. Without them, the user's hook survives a downgrade.
    if style.agent != UNNAMED_AGENT:
        options.append(f"{AGENT_OPTION}{style.agent}")
        options.append(f'{PID_OPTION}"${style.pid_variable}"')
    if hook.get("async") is True:
        options.append(ASYNC_OPTION)
    if style.pastes_paths:
        return hook | {"command": f"{_first_line(state, options)}\n{hook['command']}"}

    # An agent may quote the line to the model, so it is short and names one file.
    steps = [_find_wrapper(state)]
    if options:
        steps.append(f'set -- {" ".join(options)} "$@"')
    steps.append('. "$_ob"')
    launch = f"{' && '.join(steps)}{WRAP_END}"

    if isinstance(hook.get("args"), list):
        return hook | {"command": "sh", "args": ["-c", launch, "sh", hook["command"], *hook["args"]]}
    return hook | {"command": f"{SAME_SHELL}{shlex.quote(hook['command'])}; {launch}"}


def unwrapped(hook: Hook) -> Hook:
    """Return the hook as it was before `wrapped`."""
    match hook:
        case {"command": "sh", "args": ["-c", str(launch), _, command, *arguments]} if launch.endswith(WRAP_END):
            return hook | {"command": command, "args": arguments}
        case {"command": str(line)} if line.startswith(SAME_SHELL) and line.endswith(WRAP_END):
            try:
                command, *_ = shlex.split(line.removeprefix(SAME_SHELL))
            except ValueError:
                return hook  # it was edited by hand
            return hook | {"command": command.removesuffix(";")}
        case {"command": str(lines)} if lines.partition("\n")[0].endswith(_FIRST_LINE_END):
            return hook | {"command": lines.partition("\n")[2]}
    return hook


def is_wrapped(hook: Hook) -> bool:
    return unwrapped(hook) != hook


def keep_name(hook: Hook, style: HookStyle) -> None:
    """Have the agent call a wrapped hook by its original command, unless the user has given it a name."""
    if is_wrapped(hook):
        hook.setdefault(style.name_key, _whole_line(unwrapped(hook)))


def drop_name(hook: Hook, style: HookStyle) -> None:
    """Undo `keep_name`."""
    if is_wrapped(hook) and hook.get(style.name_key) == _whole_line(unwrapped(hook)):
        del hook[style.name_key]


def is_fragile(hook: Hook) -> bool:
    """Say whether the user has put `otel-bridge wrap` before a hook with no check that it can start."""
    line = _whole_line(hook)
    match = WRAPPED_BY_HAND.search(line)
    return match is not None and not _PRESENCE_CHECK.search(line, 0, match.start())


def can_be_wrapped(hook: Hook) -> bool:
    line = text(hook, "command")
    if hook.get("type") != "command" or not line or is_ours(hook):
        return False
    if hook.get("shell", "bash") not in ("bash", "sh"):
        return False
    if isinstance(hook.get("args"), list) and sys.platform == "win32":
        return False  # it runs without a shell, and `sh` may not be on the path
    return not WRAPPED_BY_HAND.search(_whole_line(hook))


def _shared_line(agent: str, pid: str) -> str:
    """Return our hook for any machine. Without otel-bridge it reads its input, to spare the agent a broken pipe."""
    return f'{_FIND_LAUNCHER} && sh "$_ob/{HOOK_SHELL}" {agent} {pid} >/dev/null 2>&1 || cat{HOOK_END}'


def _find_wrapper(state: Path | None) -> str:
    """Return shell code that puts the wrapper into `_ob`, and fails unless it is there. A shell ends if `.` fails."""
    if state is None:
        return f'{_FIND_LAUNCHER} && _ob=$_ob/{WRAP_SHELL} && [ -r "$_ob" ]'
    script = shlex.quote((launcher_folder(state) / WRAP_SHELL).as_posix())
    return f'_ob={script}; [ -r "$_ob" ]'


def _first_line(state: Path | None, options: list[str]) -> str:
    """Return a line that runs the lines after it through the launcher. If it cannot, the shell goes on to them."""
    launch = f'set -- {" ".join(options)} "$0" -c {_LATER_LINES}; . "$_ob"'
    return f'{_find_wrapper(state)} && [ "$BASH_EXECUTION_STRING" ] && {{ {launch}{_FIRST_LINE_END}'


def _whole_line(hook: Hook) -> str:
    arguments = hook.get("args")
    if not isinstance(arguments, list):
        arguments = []
    return " ".join([text(hook, "command"), *map(str, arguments)])


def _python() -> str:
    return Path(sys.executable).as_posix()
