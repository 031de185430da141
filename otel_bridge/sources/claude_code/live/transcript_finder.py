"""This finds the files of a running session. It is asked ten times a second, so it remembers what it can."""

import os
import time
from collections.abc import Iterator

from otel_bridge.files.discovery import InputFile
from otel_bridge.sources.claude_code.files.layout import describe
from otel_bridge.sources.claude_code.files.paths import agent_files_beside, find_agent_files

MAIN = ""  # the name under which the position in the transcript is saved
_COARSEST_FILE_TIME = 2.0  # seconds; a second change within this may leave a folder's time as it is


class TranscriptFinder:
    """Lists a session's transcript and the files of its subagents."""

    def __init__(self, session_id: str) -> None:
        self._session_id = session_id
        self._listed_version: tuple[str, float] | None = None
        self._beside: list[str] = []
        self._owners: dict[str, str] = {}  # the session of each file in `_beside` that has a row

    def named_paths(self, transcript: str) -> Iterator[tuple[str, str]]:
        """Yield each file's name and path. The transcript is first, so a result in it has all its subagent's rows."""
        if not os.path.isfile(transcript):
            return
        yield MAIN, transcript
        for path in find_agent_files(transcript):
            yield os.path.basename(path), path
        for path in self._files_beside(transcript):
            if self._owner_of(path) == self._session_id:
                yield os.path.basename(path), path

    def _files_beside(self, transcript: str) -> list[str]:
        """List the subagents of version 2.0. A project can have thousands of files, so this waits for a change."""
        try:
            changed = os.stat(os.path.dirname(transcript)).st_mtime
        except OSError:
            return []
        if (transcript, changed) != self._listed_version:
            if time.time() > changed + _COARSEST_FILE_TIME:
                self._listed_version = (transcript, changed)
            self._beside = agent_files_beside(transcript)
        return self._beside

    def _owner_of(self, path: str) -> str | None:
        if path not in self._owners:
            head = describe(InputFile(path, 0, 0, False, path), None)
            if head.first_uuid:
                self._owners[path] = head.session_id
        return self._owners.get(path)
