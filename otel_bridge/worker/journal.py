"""A session's place on disk: a checkpoint on the first line, and the hook events since then on the others.

Playing these again gives the same span ids, and the outbox takes each id once. So a crash at any moment costs nothing.
The file ends in `.open` while the session has work open, and in `.idle` otherwise.
"""

import re
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

from otel_bridge.assembly.lenient_json import load, to_json
from otel_bridge.settings.text_files import write_atomically

FORMAT_VERSION = 1
# Events beyond this are used all the same. They are only not kept for the case of a crash within the round.
_MAX_BYTES = 32 * 1024 * 1024
_PLAIN = re.compile(r"[A-Za-z0-9-]{1,80}")


def file_stem(session_id: str) -> str:
    return session_id if _PLAIN.fullmatch(session_id) else blake2b(to_json(session_id), digest_size=16).hexdigest()


def open_sessions(state: Path) -> list[Path]:
    return sorted((state / "sessions").glob("*.open"))


class Journal:
    def __init__(self, state: Path, stem: str) -> None:
        self._open, self._idle = (state / "sessions" / f"{stem}{suffix}" for suffix in (".open", ".idle"))

    def read(self) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """The checkpoint is empty if there is none that can be used; the transcript is then read from its start."""
        for path in (self._open, self._idle):
            with suppress(FileNotFoundError):
                records = [record for line in path.read_bytes().split(b"\n") if isinstance(record := load(line), dict)]
                checkpoints = [record for record in records if record.get("version") == FORMAT_VERSION]
                return next(iter(checkpoints), {}), [record for record in records if "payload" in record]
        return {}, []

    def append(self, record: dict[str, Any]) -> None:
        self._open.parent.mkdir(exist_ok=True)
        self.mark_open()
        with self._open.open("ab") as file:
            if file.tell() < _MAX_BYTES:
                file.write(b"\n" + to_json(record))  # the newline first, in case the last write was torn

    def mark_open(self) -> None:
        if not self._open.exists():
            with suppress(OSError):
                self._idle.replace(self._open)

    def write_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        write_atomically(self._open, to_json({"version": FORMAT_VERSION} | checkpoint), 0o600)
        self._open.replace(self._idle)
