"""A journal keeps a session on disk: a checkpoint on the first line, and the hook events since then on the others.

Its name is `AGENT.SESSION`, or `SESSION` for the agent that needs no name. It ends in `.open` while the session has
work open, and in `.idle` otherwise.
"""

import re
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.lenient_json import load, to_json
from otel_bridge.hook.launcher.spooling import UNNAMED_AGENT, session_file_name
from otel_bridge.settings.text_files import write_atomically

FORMAT_VERSION = 1
# This is as much as one payload may have. Events beyond it are still used, but are not kept for the case of a crash.
_MAX_BYTES = 32 * 1024 * 1024
_SAFE_IN_A_FILE_NAME = re.compile(r"[A-Za-z0-9-]{1,80}")


class SessionKey(NamedTuple):
    """Tells a session from all others, also from another agent's with the same id."""

    agent: str
    name: str  # the session's id, or a digest of an id that cannot be a file's name

    @classmethod
    def of(cls, agent: str, session_id: str) -> "SessionKey":
        if _SAFE_IN_A_FILE_NAME.fullmatch(session_id):
            return cls(agent, session_id)
        return cls(agent, blake2b(to_json(session_id), digest_size=16).hexdigest())

    @property
    def file_name(self) -> str:
        return session_file_name(self.agent, self.name)


def open_sessions(state: Path) -> list[SessionKey]:
    """Return the sessions whose journals say that work is open."""
    keys = []
    for path in sorted((state / "sessions").glob("*.open")):
        agent, _, name = path.stem.rpartition(".")
        keys.append(SessionKey(agent or UNNAMED_AGENT, name))
    return keys


class SessionJournal:
    """Reads and writes the journal of one session."""

    def __init__(self, state: Path, key: SessionKey) -> None:
        self._open_path = state / "sessions" / f"{key.file_name}.open"
        self._idle_path = state / "sessions" / f"{key.file_name}.idle"

    def read(self) -> tuple[Record | None, list[Record]]:
        """Return the checkpoint, if there is one of this version, and the events. Damaged lines are left out."""
        checkpoint = None
        events = []
        for line in self._content().split(b"\n"):
            record = load(line)
            if not isinstance(record, dict):
                continue
            if "payload" in record:
                events.append(record)
            elif record.get("version") == FORMAT_VERSION:
                checkpoint = record
        return checkpoint, events

    def append(self, event: Record) -> None:
        self._open_path.parent.mkdir(exist_ok=True)
        self.mark_open()
        with self._open_path.open("ab") as file:
            if file.tell() < _MAX_BYTES:
                # The newline comes first, in case the last write was cut short.
                file.write(b"\n" + to_json(event))

    def mark_open(self) -> None:
        """Have the next worker take this session up without waiting for an event."""
        if not self._open_path.exists():
            with suppress(OSError):
                self._idle_path.replace(self._open_path)

    def write_checkpoint(self, checkpoint: Record) -> None:
        """Replace all that the journal holds, and mark the session as idle."""
        write_atomically(self._open_path, to_json(checkpoint | {"version": FORMAT_VERSION}), 0o600)
        self._open_path.replace(self._idle_path)

    def discard_open_work(self) -> None:
        self._open_path.unlink(missing_ok=True)

    def _content(self) -> bytes:
        for path in (self._open_path, self._idle_path):
            with suppress(FileNotFoundError):
                return path.read_bytes()
        return b""
