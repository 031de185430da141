"""Reads the files of a session side by side, in the order of their times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from otel_bridge.inputs.claude_code.hook_logs import HookLog
from otel_bridge.inputs.claude_code.layout import Transcript, read_meta
from otel_bridge.inputs.claude_code.merging import Stream, hook_items, merged, row_items
from otel_bridge.inputs.discovery import InputFile
from otel_bridge.inputs.jobs import RECORDS_PER_STEP, Ending, finish
from otel_bridge.inputs.records import RecordReader
from otel_bridge.model.findings import Place
from otel_bridge.model.recent import Recent
from otel_bridge.sources.assembler import Options, Output
from otel_bridge.sources.claude_code.rows import ROW_DECODER, Row, matters
from otel_bridge.sources.claude_code.session import Session, new_family


@dataclass(slots=True)
class SessionFiles:
    id: str
    mains: list[Transcript] = field(default_factory=list)  # more than one where a copy was kept
    agents: list[Transcript] = field(default_factory=list)
    hooks: HookLog = field(default_factory=HookLog)
    offset: int = 0  # where to begin in the main file

    @property
    def files(self) -> list[InputFile]:
        return [each.file for each in (*self.mains, *self.agents)] + list(self.hooks.files)


@dataclass(slots=True)
class SessionJob:
    """Sessions that share history, original first."""

    sessions: list[SessionFiles]

    @property
    def files(self) -> Sequence[InputFile]:
        return list(dict.fromkeys(file for session in self.sessions for file in session.files))

    def run(self, out: Output, options: Options, ending: Ending) -> Iterator[None]:
        family = new_family()
        for files in self.sessions:
            reader = _SessionReader(files, out, options, family)
            yield from reader.read()
            for session in dict.fromkeys(reader.sessions.values()):
                finish(session, out, ending)
            yield


class _SessionReader:
    def __init__(self, files: SessionFiles, out: Output, options: Options, family: Recent[bytes, str]) -> None:
        self._files, self._out, self._options, self._family = files, out, options, family
        self.sessions: dict[str, Session] = {}
        self._own = self._current = self._open(files.id)

    def read(self) -> Iterator[None]:
        files, session = self._files, self._own
        if not files.mains:
            if files.hooks.events and not files.agents:
                session.do_without_transcript()
        elif files.offset:
            session.start_midway()
        for agent in files.agents:
            session.declare_agent(agent.agent_id or "", read_meta(agent.file.path))
        return self._merge()

    def _merge(self) -> Iterator[None]:
        spans = self._out.spans
        may_be_mixed = not all(main.named_after_session for main in self._files.mains)
        for count, (_, record, place, agent_id) in enumerate(merged(self._streams()), 1):
            if not isinstance(record, Row):
                self._own.feed_hook(record)
            elif may_be_mixed and agent_id is None:
                self._session_of(record).feed(record, place)
            else:
                self._own.feed(record, place, agent_id)
            if not count % RECORDS_PER_STEP or len(spans) > RECORDS_PER_STEP:
                yield

    def _streams(self) -> list[Stream]:
        by_agent: dict[str | None, list[Transcript]] = {None: self._files.mains}
        for agent in sorted(self._files.agents, key=lambda agent: agent.first_ns):
            by_agent.setdefault(agent.agent_id, []).append(agent)
        streams = [
            Stream(copies[0].first_ns if key else 0, -index, row_items(self._rows(copies), key, self._options.zone))
            for index, (key, copies) in enumerate(by_agent.items())
        ]
        return [*streams, Stream(0, -len(streams), hook_items(self._files.hooks.events))]

    def _rows(self, copies: list[Transcript]) -> Iterator[tuple[Row, Place]]:
        for copy in sorted(copies, key=lambda copy: -copy.file.size):
            label, offset = copy.file.label, 0 if copy.agent_id else self._files.offset
            for row, line in RecordReader(copy.file.path, ROW_DECODER, self._out, label).records(offset):
                if matters(row):
                    yield row, Place(label, line)

    def _session_of(self, row: Row) -> Session:
        """For a file that may be several sessions joined. A new id on a row that goes on a conversation is an alias."""
        if row.session_id and row.uuid:
            if row.session_id not in self.sessions:
                begins = row.parent_uuid is None
                self.sessions[row.session_id] = self._open(row.session_id) if begins else self._current
            self._current = self.sessions[row.session_id]
        return self.sessions.get(row.session_id or "", self._current)

    def _open(self, session_id: str) -> Session:
        fallback_ns = min((file.modified_ns for file in self._files.files), default=0)
        session = self.sessions[session_id] = Session(session_id, self._out, self._options, self._family, fallback_ns)
        return session
