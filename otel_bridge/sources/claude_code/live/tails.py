"""The files of a running session, of which only new bytes are read."""

import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from otel_bridge.assembly.assembler import Output
from otel_bridge.files.discovery import SUBAGENTS, InputFile
from otel_bridge.files.records import RecordReader
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_RECORD_BYTES
from otel_bridge.sources.claude_code.assembly.rows import ROW_DECODER, TranscriptRow
from otel_bridge.sources.claude_code.files.layout import META_SUFFIX, agent_files_beside, agent_of, describe

MAIN = ""
_COARSEST_FILE_TIME = 2.0  # seconds, on FAT


class Growth(NamedTuple):
    name: str  # MAIN, or the name of a subagent's file
    path: str
    size: int


class Tails:
    def __init__(self, session_id: str, positions: dict[str, list[int]]) -> None:
        self.path = ""
        self.positions = positions  # by name: the offset of the first unread line, and the number of lines before it
        self._session_id = session_id
        self._sizes: dict[str, int] = {}
        self._listed: tuple[object, list[str]] = (None, [])
        self._beside: dict[str, bool] = {}  # whether each subagent file of version 2.0 is this session's

    def look(self) -> list[Growth]:
        """The main file is measured first, so that each result in it comes with all of its subagent's rows."""
        grown = []
        for name, path in self._files():
            try:
                size = os.stat(path).st_size
            except (OSError, ValueError):
                continue
            if size != self._sizes.get(name, self.positions.get(name, [0])[0]):
                grown.append(Growth(name, path, size))
        return grown

    def rows(self, growth: Growth, out: Output) -> Iterator[tuple[TranscriptRow, int]]:
        """Of whole lines only, since the last may still be being written."""
        name, path, size = growth
        position = self.positions.setdefault(name, [0, 0])
        if size < position[0]:  # rewritten
            position[:] = 0, 0
        reader = RecordReader(path, ROW_DECODER, out)
        self._sizes[name] = size
        try:
            with open(path, "rb") as file:
                file.seek(position[0])
                while position[0] < size and (line := file.readline(MAX_RECORD_BYTES)):
                    if line.endswith(b"\n"):
                        position[:] = position[0] + len(line), position[1] + 1
                        yield from ((row, position[1]) for row in reader.decode(line, position[1]))
                    elif len(line) == MAX_RECORD_BYTES:
                        position[0] += len(line)
                        out.report(Rule.OVER_LIMIT, Location(path, position[1] + 1), "the line is too long")
                    else:
                        return
        except OSError as error:
            out.report(Rule.DAMAGED, Location(path, 0), f"cannot be read: {error.strerror}")

    def _files(self) -> Iterator[tuple[str, str]]:
        if not os.path.isfile(self.path):
            return
        yield MAIN, self.path
        agents = os.path.join(self.path.removesuffix(".jsonl"), SUBAGENTS)
        for folder, _, found in os.walk(agents):
            for name in found:
                if agent_of(name) and not name.endswith(META_SUFFIX):
                    yield name, os.path.join(folder, name)
        for path in self._older_agent_files():
            if (
                path not in self._beside
                and (found_beside := describe(InputFile(path, 0, 0, False, path), None)).first_uuid
            ):
                self._beside[path] = found_beside.session_id == self._session_id
            if self._beside.get(path):
                yield os.path.basename(path), path

    def _older_agent_files(self) -> list[str]:
        """A project's folder can hold thousands of files, so it is listed only when it has changed."""
        try:
            changed = os.stat(os.path.dirname(self.path)).st_mtime
        except OSError:
            return []
        version = (self.path, changed, time.time() > changed + _COARSEST_FILE_TIME)
        if version != self._listed[0] or not version[2]:
            self._listed = version, agent_files_beside(self.path)
        return self._listed[1]
