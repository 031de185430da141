"""A teammate in a process of its own writes a main transcript that does not name its lead, so the lead is searched."""

import glob
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import tzinfo
from typing import NamedTuple

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.files.discovery import InputFile, file_at
from otel_bridge.files.opening import BUFFER, open_utf8
from otel_bridge.files.records import RecordReader
from otel_bridge.model.findings import Location
from otel_bridge.model.times import parse_time
from otel_bridge.sources.claude_code.assembly.launches import (
    SPAWN_LAG,
    TEAMMATE_SPAWNED,
    TeammateSpawn,
    address_in,
    spawn_of,
)
from otel_bridge.sources.claude_code.assembly.rows import ROW_DECODER, load_object
from otel_bridge.sources.claude_code.assembly.session import ClaudeCodeSession
from otel_bridge.sources.claude_code.files.layout import Transcript, describe

_MARKER = TEAMMATE_SPAWNED.encode()


class _SpawnRow(NamedTuple):
    """This is the result of a spawn, found without assembling its session."""

    address: str
    time_ns: int


class LeadFinder:
    """This finds the session that spawned a teammate. It searches each transcript at most once."""

    def __init__(self, mains: Iterable[Transcript], zone: tzinfo | None) -> None:
        # A fork has a copy of the spawn, and on a tie the original must win.
        self._leads = sorted(mains, key=lambda main: bool(main.other_sessions))
        self._zone = zone
        self._rows_by_path: dict[str, list[_SpawnRow]] = {}

    def lead_of(self, teammate: Transcript) -> Transcript | None:
        """Return the transcript that spawned a teammate of this name nearest to the time at which it began."""
        start_ns = teammate.first_ns
        distances = []
        for lead in self._leads:
            if lead.teammate or lead.first_ns > start_ns or not _was_written_since(lead.file, start_ns):
                continue
            for row in self._spawn_rows(lead.file.path):
                if row.address == teammate.teammate and row.time_ns <= start_ns + SPAWN_LAG:
                    distances.append((abs(row.time_ns - start_ns), lead))
        return min(distances, key=lambda pair: pair[0])[1] if distances else None

    def _spawn_rows(self, path: str) -> list[_SpawnRow]:
        if path not in self._rows_by_path:
            found = []
            reader = RecordReader(path, ROW_DECODER, Output())
            # The job that reads this file reports what is wrong with it.
            with suppress(OSError, EOFError, UnicodeError, zlib.error), open_utf8(path, BUFFER) as lines:
                for row in (row for line in lines if _MARKER in line for row in reader.decode(line, 0)):
                    result = load_object(row.tool_use_result)
                    if result.get("status") == TEAMMATE_SPAWNED:
                        found.append(_SpawnRow(address_in(result), parse_time(row.timestamp, self._zone) or 0))
            self._rows_by_path[path] = found
        return self._rows_by_path[path]


def find_spawn(teammate: Transcript, zone: tzinfo | None) -> TeammateSpawn | None:
    """Find the call that spawned a running teammate, in the history in which its transcript lies."""
    history = os.path.dirname(os.path.dirname(teammate.file.path))
    files = filter(None, map(file_at, glob.glob(os.path.join(glob.escape(history), "*", "*.jsonl"))))
    recent = [describe(file, zone) for file in files if _was_written_since(file, teammate.first_ns)]
    lead = LeadFinder(recent, zone).lead_of(teammate)
    if lead is None:
        return None

    unused = Output()
    session = ClaudeCodeSession(lead.session_id, unused, Options(zone=zone, prices=False))
    for row, line in RecordReader(lead.file.path, ROW_DECODER, unused).records():
        session.feed(row, Location(lead.file.path, line))
        unused.spans.clear()
    return spawn_of(teammate.teammate, teammate.first_ns, session.spawns)


def _was_written_since(file: InputFile, start_ns: int) -> bool:
    return file.modified_ns >= start_ns - SPAWN_LAG
