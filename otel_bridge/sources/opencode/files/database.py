"""This store is the SQLite database of OpenCode 1.2 and later."""

import sqlite3
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.lenient_json import REJECTED, fit, load
from otel_bridge.files.databases import ReadOnlyDatabase
from otel_bridge.model.findings import Location, Rule
from otel_bridge.sources.opencode.assembly.records import MESSAGE_DECODER, PART_DECODER, Message, Session, SessionTimes
from otel_bridge.sources.opencode.files.session_entries import TABLES
from otel_bridge.sources.opencode.files.store import Store

T = TypeVar("T")

_SESSIONS = "SELECT id, coalesce(parent_id, ''), directory, version, time_created, time_updated FROM session"
_MESSAGES = "SELECT id, data FROM message WHERE session_id = ? AND time_created >= ? ORDER BY time_created, id"
_PARTS = "SELECT id, data FROM part WHERE message_id = ? ORDER BY id"


class DatabaseStore(Store):
    """Reads one database. The jobs of all its sessions share it, and so its connection."""

    def __init__(self, path: str, label: str) -> None:
        self.label = label
        self.database = ReadOnlyDatabase(path, TABLES)
        self._connection: sqlite3.Connection | None = None

    def sessions(self) -> list[Session]:
        """Return all sessions."""
        with self.database.snapshot() as connection:
            return [_session_of(*row) for row in connection.execute(_SESSIONS)]

    def family(self, session_id: str) -> list[Session]:
        """Return a session and those below it, or nothing if it is not here."""
        with self.database.snapshot() as connection:
            sessions = [_session_of(*row) for row in connection.execute(f"{_SESSIONS} WHERE id = ?", (session_id,))]
            for session in sessions:
                rows = connection.execute(f"{_SESSIONS} WHERE parent_id = ? AND id != ?", (session.id, session_id))
                sessions += [_session_of(*row) for row in rows]
        return sessions

    def version(self) -> object:
        """Return a value that changes when any session does."""
        return self.database.version()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self.database.snapshot() as connection:
            self._connection = connection
            try:
                yield
            finally:
                self._connection = None

    def messages(self, session_id: str, out: Output, since_ms: int, settled: Container[str]) -> Iterator[Message]:
        assert self._connection is not None
        read_parts = self._connection.cursor().execute
        decode_part = PART_DECODER.decode
        for key, data in self._connection.execute(_MESSAGES, (session_id, since_ms)):
            message_id = key.decode("utf-8", "replace")
            if message_id in settled:
                continue
            try:
                message = MESSAGE_DECODER.decode(data)
            except REJECTED:
                if (repaired := self._repair(data, MESSAGE_DECODER, message_id, out)) is None:
                    continue
                message = repaired
            message.id = message_id
            size = len(data)
            for part_key, part_data in read_parts(_PARTS, (message_id,)):
                size += len(part_data)
                part_id = part_key.decode("utf-8", "replace")
                try:
                    part = decode_part(part_data)
                except REJECTED:
                    if (repaired_part := self._repair(part_data, PART_DECODER, part_id, out)) is None:
                        continue
                    part = repaired_part
                part.id = part_id
                message.parts.append(part)
            out.bytes_read += size
            yield message

    def _repair(self, data: bytes, decoder: msgspec.json.Decoder[T], row_id: str, out: Output) -> T | None:
        """Read a row that msgspec refused, without the fields that do not fit."""
        value = load(data)
        problem = "it is no JSON object"
        if isinstance(value, dict):
            try:
                record, misfits = fit(value, decoder)
            except REJECTED as error:
                problem = str(error)
            else:
                out.skipped.update(f"field {path} of an unexpected type" for path in misfits)
                return record
        out.report(Rule.DAMAGED, Location(self.label, 0), f"the row {row_id} was left out: {problem}")
        return None


def _session_of(key: bytes, parent: bytes, directory: bytes, version: bytes, created: int, updated: int) -> Session:
    texts = [text.decode(errors="replace") for text in (key, parent, directory, version)]
    return Session(texts[0], texts[1], texts[2], texts[3], SessionTimes(created, updated))
