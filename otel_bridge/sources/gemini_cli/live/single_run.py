"""This traces Gemini CLI for `otel-bridge run`, from its files alone.

It takes no hooks for one run: a variable can name a file of system settings, but only one that belongs to root. Nor
does it say which process has which session, so a session is known by its folder and its time.
"""

import os
from collections.abc import Iterator, Mapping
from hashlib import sha256
from pathlib import Path, PurePath

from otel_bridge.extension.runs import FoundSession, RunHooks, RunSupport, SeenProcess, SessionFinder
from otel_bridge.hook.launcher.spooling import RUN_VARIABLE
from otel_bridge.sources.gemini_cli.files.headers import read_header, working_directory
from otel_bridge.sources.gemini_cli.files.paths import HOME_VARIABLE

# On GitHub Actions, Gemini CLI keeps variables from its hooks unless their names begin with this.
_PASSED_ON_PREFIX = "GEMINI_CLI_"


class GeminiRun(RunSupport):
    """Finds the sessions of a process of Gemini CLI."""

    def prepare(self, folder: Path, environment: Mapping[str, str]) -> RunHooks:
        return RunHooks({_PASSED_ON_PREFIX + RUN_VARIABLE: str(folder)})  # for hooks that are installed

    def is_agent(self, program: PurePath) -> bool:
        return program.stem == "gemini" or program.match("gemini-cli/dist/index.js")

    def finder(self, process: SeenProcess) -> SessionFinder:
        return _Finder(process)


class _Finder(SessionFinder):
    def __init__(self, process: SeenProcess) -> None:
        self._process = process
        home = Path(process.directory, process.environment.get(HOME_VARIABLE) or process.home)
        self._history = home / ".gemini" / "tmp"
        self._project: Path | None = None
        self._found: set[Path] = set()

    def look(self) -> Iterator[FoundSession]:
        self._project = self._project or self._find_project()
        if self._project is None:
            return
        for path in sorted(self._project.glob("chats/session-*.json*")):
            if path in self._found or path.suffix not in (".json", ".jsonl"):
                continue
            if self._process.may_have_written(path) and (session_id := read_header(str(path)).session_id):
                self._found.add(path)
                # A `SessionStart` does not count as naming the file, since the CLI may abandon that one.
                payload = {
                    "hook_event_name": "Notification",
                    "session_id": session_id,
                    "transcript_path": str(path),
                    "cwd": self._process.directory,
                }
                is_named = any(word.endswith(session_id) for word in self._process.command_line)
                yield FoundSession(payload, is_guess=not is_named)

    def _find_project(self) -> Path | None:
        directory = self._process.directory
        project_hash = sha256(os.fsencode(directory)).hexdigest()
        for chats in self._history.glob("*/chats"):
            if working_directory(str(chats.parent), "") == directory:
                return chats.parent
        # Older versions name the folder by the hash. Newer ones copy such a folder, and leave it as it was.
        older = self._history / project_hash
        return older if self._process.has_ended and older.is_dir() else None
