"""This store is a file that `opencode export` has written. It has one session, without those of its subagents."""

from collections.abc import Container, Iterator
from dataclasses import dataclass

import msgspec

from otel_bridge.assembly.assembler import Output
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.records import RecordReader
from otel_bridge.model.findings import Location, Rule
from otel_bridge.sources.opencode.assembly.records import Message, Part, Session
from otel_bridge.sources.opencode.files.store import Store

OF_VERSION_2 = "what OpenCode 2 has written here was left out, since only the formats of version 1 can be read"


class _ExportedMessage(msgspec.Struct):
    info: Message
    parts: list[Part] = msgspec.field(default_factory=list)


class _Export(msgspec.Struct):
    info: Session
    messages: list[_ExportedMessage] = msgspec.field(default_factory=list)


class _MessageHead(msgspec.Struct):
    type: str = ""  # Only version 2 has this.


class _ExportHead(msgspec.Struct):
    info: Session
    messages: list[_MessageHead] = msgspec.field(default_factory=list)


_DECODER = msgspec.json.Decoder(_Export)
_HEAD_DECODER = msgspec.json.Decoder(_ExportHead)


@dataclass(frozen=True, slots=True)
class ExportStore(Store):
    """Reads one file, to which several exports may have been appended."""

    file: InputFile

    def sessions(self, out: Output) -> list[Session]:
        sessions = []
        for head, line in RecordReader(self.file.path, _HEAD_DECODER, out, self.file.label).records():
            if any(message.type for message in head.messages):
                out.report(Rule.DAMAGED, Location(self.file.label, line), OF_VERSION_2)
            else:
                sessions.append(head.info)
        return sessions

    def messages(self, session_id: str, out: Output, since_ms: int, settled: Container[str]) -> Iterator[Message]:
        messages = {}
        own_out = Output(skipped=out.skipped)  # `sessions` has reported the damage.
        for export, _ in RecordReader(self.file.path, _DECODER, own_out).records():
            if export.info.id == session_id:
                for exported in export.messages:
                    exported.info.parts = exported.parts
                    messages[exported.info.id] = exported.info
        return iter(sorted(messages.values(), key=lambda message: message.time.created))
