"""A stream log is the kept output of headless runs. A session that has a transcript is read from that instead."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import tzinfo

import msgspec

from otel_bridge.assembly.assembler import Output
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.records import RecordReader
from otel_bridge.sources.claude_code.assembly.stream_messages import STREAM_DECODER, StreamMessage
from otel_bridge.sources.claude_code.assembly.stream_rows import StreamRows
from otel_bridge.sources.claude_code.files.merging import Item, row_items

_Messages = list[tuple[StreamMessage, int]]


class StreamLog(msgspec.Struct):
    """This is one session's part of a file."""

    file: InputFile
    # They are kept only if the file has several sessions, for each of which it would otherwise be read again.
    messages: _Messages | None = None

    def items(self, out: Output, zone: tzinfo | None) -> Iterator[Item]:
        """Yield the rows that the messages stand for."""
        messages = self.messages or list(RecordReader(self.file.path, STREAM_DECODER, out, self.file.label).records())
        rows = StreamRows(messages, zone, self.file.modified_ns).rows()
        yield from row_items(rows, self.file.label, None, zone)


def find_stream_logs(files: Iterable[InputFile], out: Output) -> dict[str, list[StreamLog]]:
    """Return the logs of each session by its id, the oldest first."""
    logs: dict[str, list[StreamLog]] = defaultdict(list)
    for file in sorted(files, key=lambda file: file.modified_ns):
        problems = Output()
        sessions = _messages_by_session(file, problems)
        is_shared = len(sessions) > 1
        if is_shared:
            out.findings += problems.findings
            out.skipped += problems.skipped
        for session_id, messages in sessions.items():
            logs[session_id].append(StreamLog(file, messages if is_shared else None))
    return logs


def _messages_by_session(file: InputFile, out: Output) -> dict[str, _Messages]:
    """Sort messages by session. One that names none belongs to the session of the message before it."""
    sessions: dict[str, _Messages] = defaultdict(list)
    session_id = ""
    for message, line in RecordReader(file.path, STREAM_DECODER, out, file.label).records():
        session_id = message.session_id or session_id
        if session_id:
            sessions[session_id].append((message, line))
    return sessions
