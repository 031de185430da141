"""This gives every agent its hooks for one run, through the command's variables and arguments.

An agent that takes them only as arguments gets a script of its own name at the front of the PATH. So they reach it
also when another program starts it.
"""

import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from otel_bridge.extension.runs import AddedArguments, RunSupport
from otel_bridge.hook.launcher.spooling import RUN_VARIABLE

# This takes the program and then its arguments.
_ADDING_SCRIPT = """program=$1
shift
add=
for word do
    case $word in
{never}        {only}) add=1 ;;
    esac
done
[ "$add" ] && exec "$program" {words} "$@"
exec "$program" "$@"
"""
# This leaves the PATH before it looks for the agent, so that a wrapper of the user's cannot come back to it.
_SHIM = """#!/bin/sh
PATH=:$PATH:
while case $PATH in *:{folder}:*) true ;; *) false ;; esac; do
    PATH=${{PATH%%:{folder}:*}}:${{PATH#*:{folder}:}}
done
PATH=${{PATH#:}}
PATH=${{PATH%:}}
set -- {command} "$@"
. {script}
"""


def with_hooks(
    command: Sequence[str], environment: Mapping[str, str], folder: Path, agents: Iterable[RunSupport]
) -> tuple[list[str], dict[str, str]]:
    """Return the command and the environment in which the agents run our hooks."""
    command = list(command)
    variables = {**environment, RUN_VARIABLE: str(folder)}
    path = environment.get("PATH", os.defpath)
    shims = folder / "bin"
    for agent in agents:
        hooks = agent.prepare(folder, environment)
        variables |= hooks.variables
        added = hooks.arguments
        if added is None or sys.platform == "win32":
            continue
        script = _write_adding_script(folder, added)
        # A script may ask whether the agent is installed, and must get the true answer.
        if shutil.which(added.command, path=path):
            _write_shim(shims, added.command, script)
            variables["PATH"] = f"{shims}{os.pathsep}{path}"
        if os.sep in command[0] and os.path.basename(command[0]) == added.command:
            command = ["/bin/sh", str(script), *command]
    return command, variables


def _write_adding_script(folder: Path, added: AddedArguments) -> Path:
    never = "".join(f"        {pattern}) add=; break ;;\n" for pattern in added.never_with)
    text = _ADDING_SCRIPT.format(never=never, only=" | ".join(added.only_with), words=shlex.join(added.words))
    script = folder / f"{added.command}.sh"
    script.write_bytes(os.fsencode(text))
    return script


def _write_shim(shims: Path, command: str, script: Path) -> None:
    shims.mkdir(exist_ok=True)
    text = _SHIM.format(folder=shlex.quote(str(shims)), command=shlex.quote(command), script=shlex.quote(str(script)))
    (shims / command).write_bytes(os.fsencode(text))
    (shims / command).chmod(0o700)
