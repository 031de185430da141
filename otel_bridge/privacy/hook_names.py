"""A hook's command is the user's text. Only the name of its script or program may leave at every content level."""

import re
import shlex
from itertools import pairwise

from otel_bridge.privacy.commands import executable_of

_RUNNERS = re.compile(
    r"(?:ba|z|da)?sh|python[\d.]*w?|node|bun|deno|npx|tsx|uvx?|pipx|ruby|perl|pwsh|powershell|env|run"
)
# A longer word is more likely a secret than a name.
_SCRIPT = re.compile(r"[\w.+-]{1,60}\.(?:py|sh|bash|zsh|[cm]?[jt]s|rb|pl|ps1)")
_MODULE = re.compile(r"[\w.]{1,60}")
# A runner takes code after the first options, and something other than its script after the second.
_CODE_OPTIONS = ("-c", "-e", "--eval")
_VALUE_OPTIONS = (
    *("--with", "--python", "--project", "--directory", "--env-file", "--require", "--import", "--loader"),
    *("-X", "-W", "-r", "-ExecutionPolicy"),
)

_PATH = re.compile(r"(?:\.[\w.]*|~|\$\{?\w+\}?|%\w+%|[A-Za-z]:)?/")
# Hooks often run these programs, and no sentence begins with one of their names.
_KNOWN_PROGRAMS = re.compile(
    r"afplay|biome|cargo|curl|dotnet|echo|eslint|git|gofmt|grep|jq|mypy|notify-send|npm|osascript|pnpm|prettier|printf"
    r"|pytest|ruff|rustfmt|terminal-notifier|tsc|wget|yarn"
)
_PROGRAM = re.compile(r"[a-z][a-z0-9_-]{0,30}")
_SHELL_SYNTAX = re.compile(r"--?[A-Za-z]|[./~]*/\w|\$[{\w]")


def hook_name(command: list[str]) -> str:
    """Name a hook after its script or program, and never after an argument, which could be a secret.

    `uv run "$DIR"/guard.py --strict` is called `guard.py`.
    """
    program = _base_name(command[0])
    if program.endswith("sh") and len(command) > 2 and command[1] == "-c":
        program = executable_of(command[2])
        command = _words_from(program, command[2])
    if _is_runner(program):
        return _script_of(command) or program
    return program or "command"


def certain_hook_name(line: str) -> str:
    """Name a hook from a text that may be its shell line, or return nothing if that is not certain.

    Agents record a hook's status message, prompt or URL in the same place as a command. So the first word must be a
    path, a script or a known program, or be followed at once by an option, a path or a variable.
    """
    program = executable_of(line)
    words = _words_from(program, line) if program else []
    if not words or _base_name(words[0]) != program or "://" in words[0]:
        return ""
    is_script = _SCRIPT.fullmatch(program) and (program.islower() or "/" in words[0])
    is_known = _KNOWN_PROGRAMS.fullmatch(program) or (_is_runner(program) and program != "run")
    has_shell_syntax = _PROGRAM.fullmatch(words[0]) and any(map(_SHELL_SYNTAX.match, words[1:2]))
    if _PATH.match(words[0]) or is_script or is_known or has_shell_syntax or words[:2] == ["go", "run"]:
        return hook_name(words)
    return ""


def _is_runner(program: str) -> bool:
    return _RUNNERS.fullmatch(program.removesuffix(".exe")) is not None


def _script_of(command: list[str]) -> str:
    """Return the script or module that a runner starts. A file name further on is an argument of something else."""
    for before, word in pairwise(command):
        name = _base_name(word)
        if word in _CODE_OPTIONS and not (word == "-e" and before.endswith("sh")):
            break
        if word.startswith("-") or "=" in word or before in _VALUE_OPTIONS or _is_runner(name):
            continue
        is_module = before == "-m" and _MODULE.fullmatch(word)
        if is_module or _SCRIPT.fullmatch(name):
            return name
        break
    return ""


def _words_from(program: str, line: str) -> list[str]:
    """Split a shell line into words, and leave out those before `program`."""
    try:
        words = shlex.split(line.replace("\\", "/"))
    except ValueError:
        return []
    for index, word in enumerate(words):
        if _base_name(word) == program and "=" not in word:
            return words[index:]
    return words


def _base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
