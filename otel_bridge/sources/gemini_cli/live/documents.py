"""This follows the session files of versions up to 0.38, which write one JSON document anew at each change."""

from collections.abc import Iterable, Iterator, Mapping

from otel_bridge.files.discovery import InputFile, file_at
from otel_bridge.sources.gemini_cli.assembly.records import ChatRecord
from otel_bridge.sources.gemini_cli.files.streams import read_document


class Documents:
    """Keeps, for each document, how it was when it was last read, and the id of its last message."""

    def __init__(self, saved: Mapping[str, list[str]] | None = None) -> None:
        self._read = {path: (state, last_id) for path, (state, last_id) in (saved or {}).items()}

    def save(self) -> dict[str, list[str]]:
        return {path: list(position) for path, position in self._read.items()}

    def look(self, paths: Iterable[str]) -> list[InputFile]:
        """Return the documents that have changed."""
        files = filter(None, map(file_at, paths))
        return [file for file in files if self._read.get(file.path, ("", ""))[0] != _state_of(file)]

    def records(self, file: InputFile) -> Iterator[tuple[ChatRecord, int]]:
        """Yield the new messages, after the last one that was read, since that can have changed."""
        _, last_id = self._read.get(file.path, ("", ""))
        document = read_document(file.path)
        # One that cannot be read is being written, and so will change again.
        messages = (document.messages if document else None) or []
        self._read[file.path] = (_state_of(file), messages[-1].id if messages else last_id)
        start = next((index for index, message in enumerate(messages) if message.id == last_id), 0)
        for message in messages[start:]:
            yield message, 0


def _state_of(file: InputFile) -> str:
    return f"{file.size} {file.modified_ns}"
