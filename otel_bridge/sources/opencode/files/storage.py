"""This store is the folder of OpenCode 1.1 and before, in which each session, message and part is a JSON file."""

import os
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.files.records import RecordReader
from otel_bridge.model.findings import Location, Rule
from otel_bridge.sources.opencode.assembly.records import (
    MESSAGE_DECODER,
    PART_DECODER,
    SESSION_DECODER,
    Message,
    Part,
    Session,
)
from otel_bridge.sources.opencode.files.store import Store

T = TypeVar("T")


class StorageStore(Store):
    """Reads one storage folder."""

    def __init__(self, folder: str) -> None:
        self.label = folder
        self._sessions: dict[str, Session] = {}  # by path; what we need of one never changes

    def family(self, session_id: str) -> list[Session]:
        """Return a session and those below it, or nothing if it is not here."""
        for path in Path(self.label, "session").glob(f"*/{os.path.basename(session_id)}.json"):
            for sibling in _json_files(str(path.parent)):
                if sibling not in self._sessions and (session := read_session(sibling, Output())):
                    self._sessions[sibling] = session
        known = self._sessions.values()
        sessions = [session for session in known if session.id == session_id]
        for parent in sessions:
            sessions += [session for session in known if session.parent_id == parent.id and session.id != session_id]
        return sessions

    def version(self) -> object:
        """Return a value that is always new, since only reading the files shows whether they have changed."""
        return object()

    def messages(self, session_id: str, out: Output, since_ms: int, settled: Container[str]) -> Iterator[Message]:
        messages = []
        for path in _json_files(os.path.join(self.label, "message", os.path.basename(session_id))):
            message_id = _id_of(path)
            if message_id not in settled and (message := _read(path, MESSAGE_DECODER, out)):
                message.id = message_id
                messages.append(message)
        # They are taken off the list, so that the parts of only one are in memory.
        messages.sort(key=lambda message: (message.time.created, message.id), reverse=True)
        while messages:
            message = messages.pop()
            message.parts = list(self._parts(message.id, out))
            yield message

    def _parts(self, message_id: str, out: Output) -> Iterator[Part]:
        for path in _json_files(os.path.join(self.label, "part", message_id)):
            if part := _read(path, PART_DECODER, out):
                part.id = _id_of(path)
                yield part


def read_session(path: str, out: Output) -> Session | None:
    return _read(path, SESSION_DECODER, out)


def _json_files(folder: str) -> list[str]:
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return []
    return [f"{folder}{os.sep}{name}" for name in sorted(names) if name.endswith(".json") and name[0] != "."]


def _id_of(path: str) -> str:
    return path.rpartition(os.sep)[2].removesuffix(".json")


def _read(path: str, decoder: msgspec.json.Decoder[T], out: Output) -> T | None:
    """Return the record in a file. One that is not as OpenCode writes it takes the slow way, which reports damage."""
    with suppress(OSError, *REJECTED), open(path, "rb", buffering=0) as file:
        data = file.read()
        out.bytes_read += len(data)
        return decoder.decode(data)

    findings_before = len(out.findings)
    for record, _ in RecordReader(path, decoder, out).records():
        return record
    if len(out.findings) == findings_before:
        out.report(Rule.DAMAGED, Location(path, 0), "the file holds no record, and was left out")
    return None
