"""This finds the installed copies of an agent's command, and asks each for its version."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from otel_bridge.extension.versions import AgentProgram, Version, parse_version

VERSION_SECONDS = 10.0  # an agent that runs on Node.js needs a few seconds on a busy machine

_KEPT_OUTPUT = 4096  # bytes; the answer is one line
_KEPT_VARIABLES = ("PATH", "PATHEXT", "SYSTEMROOT", "COMSPEC")  # a program cannot start without these
_FOLDER_VARIABLES = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TMPDIR", "TEMP", "TMP")


def find_programs(command: str, other_folders: Iterable[Path] = ()) -> list[AgentProgram]:
    """Return every copy of a command on the PATH and in `other_folders`.

    If there is none, the result is one program without a version, since the user may start it in a way that we miss.
    """
    paths: dict[Path, str] = {}
    for folder in [*map(Path, os.get_exec_path()), *other_folders]:
        # A relative folder would run a file of whatever repository the user is in.
        if folder.is_absolute() and (path := shutil.which(command, path=folder)) and os.path.isabs(path):
            paths.setdefault(Path(path).resolve(), path)
    if not paths:
        return [AgentProgram(command, None)]
    return [AgentProgram(path, ask_version(path)) for path in paths.values()]


def ask_version(program: str) -> Version | None:
    """Run `program --version`, and return its answer, or None if it gives none in time.

    Agents write files and look for updates as they start. So the program gets no input, none of the user's keys, and
    a temporary folder as its home and its working directory.
    """
    try:
        # The output goes to a file, since a child of the program could hold a pipe open for ever.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, tempfile.TemporaryFile() as output:
            environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
            environment |= dict.fromkeys(_FOLDER_VARIABLES, home)
            process = subprocess.Popen(
                [program, "--version"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                cwd=home,
                env=environment,
                start_new_session=True,  # keeps it from the user's terminal
            )
            if not _succeeds_in_time(process):
                return None
            output.seek(0)
            return parse_version(output.read(_KEPT_OUTPUT).decode(errors="replace"))
    except OSError:
        return None


def _succeeds_in_time(process: subprocess.Popen[bytes]) -> bool:
    try:
        return process.wait(VERSION_SECONDS) == 0
    except subprocess.TimeoutExpired:
        return False
    finally:
        if process.returncode is None:
            _kill_with_children(process)


def _kill_with_children(process: subprocess.Popen[bytes]) -> None:
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    for child in children:
        with suppress(psutil.Error):
            child.kill()
    process.wait()
