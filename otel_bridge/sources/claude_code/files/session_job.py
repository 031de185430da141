"""Reads the files of a session side by side, in the order of their times."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.extension.jobs import EndOfInput, finish
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.records import RecordReader
from otel_bridge.model.recent import Recent
from otel_bridge.sources.claude_code.assembly.rows import ROW_DECODER, TranscriptRow
from otel_bridge.sources.claude_code.assembly.session import ClaudeCodeSession, new_family
from otel_bridge.sources.claude_code.files.hook_logs import HookLog
from otel_bridge.sources.claude_code.files.layout import Transcript, read_meta, time_at
from otel_bridge.sources.claude_code.files.merging import Item, Stream, hook_items, merged, row_items

_ROWS_PER_STEP = 100  # with full content, each may hold a megabyte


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

    def run(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        family = new_family()
        for files in self.sessions:
            reader = _SessionReader(files, out, options, family)
            yield from reader.read()
            for session in dict.fromkeys(reader.sessions.values()):
                finish(session, out, end_of_input)
            yield


class _SessionReader:
    def __init__(self, files: SessionFiles, out: Output, options: Options, family: Recent[bytes, str]) -> None:
        self._files = files
        self._out = out
        self._options = options
        self._family = family
        self.sessions: dict[str, ClaudeCodeSession] = {}
        self._own = self._current = self._open(files.id)

    def read(self) -> Iterator[None]:
        files = self._files
        session = self._own
        if not files.mains:
            if files.hooks.events and not files.agents:
                session.do_without_transcript()
        elif files.offset:
            session.start_midway()
        for agent in files.agents:
            session.declare_agent(agent.agent_id or "", read_meta(agent.file.path))
        return self._merge()

    def _merge(self) -> Iterator[None]:
        own = self._own
        items = merged(self._streams())
        may_be_mixed = not all(main.named_after_session for main in self._files.mains)
        while True:
            record = None
            for _, record, location, agent_id in islice(items, _ROWS_PER_STEP):
                if not isinstance(record, TranscriptRow):
                    own.feed_hook(record)
                elif may_be_mixed and agent_id is None:
                    self._session_of(record).feed(record, location)
                else:
                    own.feed(record, location, agent_id)
            if record is None:
                return
            yield

    def _streams(self) -> list[Stream]:
        by_agent: dict[str | None, list[Transcript]] = {None: self._files.mains}
        starts = {agent.file: time_at(agent.file.path, self._options.zone) for agent in self._files.agents}
        for agent in sorted(self._files.agents, key=lambda agent: starts[agent.file]):
            by_agent.setdefault(agent.agent_id, []).append(agent)
        streams = [
            Stream(starts[copies[0].file] if key else 0, -index, chain.from_iterable(self._items(copies)))
            for index, (key, copies) in enumerate(by_agent.items())
        ]
        return [*streams, Stream(0, -len(streams), hook_items(self._files.hooks.events))]

    def _items(self, copies: list[Transcript]) -> Iterator[Iterator[Item]]:
        for copy in sorted(copies, key=lambda copy: -copy.file.size):
            file = copy.file
            offset = 0 if copy.agent_id else self._files.offset
            rows = RecordReader(file.path, ROW_DECODER, self._out, file.label).records(offset)
            yield row_items(rows, file.label, copy.agent_id, self._options.zone)

    def _session_of(self, row: TranscriptRow) -> ClaudeCodeSession:
        """For a file that may be several sessions joined. A new id on a row that goes on a conversation is an alias."""
        if row.session_id and row.uuid:
            if row.session_id not in self.sessions:
                begins = row.parent_uuid is None
                self.sessions[row.session_id] = self._open(row.session_id) if begins else self._current
            self._current = self.sessions[row.session_id]
        return self.sessions.get(row.session_id or "", self._current)

    def _open(self, session_id: str) -> ClaudeCodeSession:
        fallback_ns = min((file.modified_ns for file in self._files.files), default=0)
        session = self.sessions[session_id] = ClaudeCodeSession(
            session_id, self._out, self._options, self._family, fallback_ns
        )
        return session
