"""The files of one session are read side by side, in the order of their times."""

from collections.abc import Iterator
from itertools import chain, islice

import msgspec
from msgspec import field

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.merging import Stream, merged
from otel_bridge.files.read_ahead import read_ahead
from otel_bridge.files.records import RecordReader
from otel_bridge.model.recent import Recent
from otel_bridge.sources.claude_code.assembly.costs.statements import FamilyStatements
from otel_bridge.sources.claude_code.assembly.launches import TeammateSpawn, spawn_of
from otel_bridge.sources.claude_code.assembly.plans import PlanHandover
from otel_bridge.sources.claude_code.assembly.rows import ROW_DECODER, TranscriptRow
from otel_bridge.sources.claude_code.assembly.session import ClaudeCodeSession
from otel_bridge.sources.claude_code.files.checkpoints import SessionCheckpoint
from otel_bridge.sources.claude_code.files.hook_logs import HookLog
from otel_bridge.sources.claude_code.files.layout import Transcript, read_meta, time_at
from otel_bridge.sources.claude_code.files.merging import Item, hook_items, row_items
from otel_bridge.sources.claude_code.files.paths import workflow_of
from otel_bridge.sources.claude_code.files.stream_logs import StreamLog
from otel_bridge.sources.claude_common.messages import NOTHING

_ROWS_PER_STEP = 100  # With full content, each row may hold a megabyte.


class SessionInput(msgspec.Struct):
    """Lists all that there is to read of one session."""

    id: str
    mains: list[Transcript] = field(default_factory=list)  # There are several where a copy was kept.
    agents: list[Transcript] = field(default_factory=list)
    streams: list[StreamLog] = field(default_factory=list)  # These stand in for a main file.
    hooks: HookLog = field(default_factory=HookLog)
    lead_id: str = ""  # This session is a teammate that the session with this id spawned.
    plans: list[PlanHandover] = field(default_factory=list)  # The sessions in its folder begin with these.
    offset: int = 0  # Reading begins at this byte of the main file.
    checkpoint: Record | None = None  # Reading goes on from here.
    starts: dict[str, tuple[int, int]] = field(default_factory=dict)  # its offset and lines, by each file's path

    @property
    def files(self) -> list[InputFile]:
        """Return the transcripts and the logs."""
        transcripts = [transcript.file for transcript in self.mains + self.agents]
        return transcripts + [log.file for log in self.streams] + self.hooks.files

    @property
    def modified_ns(self) -> int:
        """Return the time at which any of the files was last written to."""
        return max((file.modified_ns for file in self.files), default=0)


class SessionReader:
    """Feeds one session's records to its assembler, or to several where sessions were joined in one file."""

    def __init__(
        self,
        session: SessionInput,
        out: Output,
        options: Options,
        family: Recent[bytes, str],
        statements: FamilyStatements,
    ) -> None:
        self._input = session
        self._out = out
        self._options = options
        self._family = family
        self._statements = statements
        self._assemblers: dict[str, ClaudeCodeSession] = {}
        self._own = self._new_assembler(session.id)
        self._current = self._own
        self._lines_fed: dict[str, int] = {}  # by the files' paths; only where checkpoints are wanted

    @property
    def assemblers(self) -> list[ClaudeCodeSession]:
        """Return each assembler once, although it may go by several session ids."""
        return list(dict.fromkeys(self._assemblers.values()))

    def look_for_spawn(self, spawns: list[TeammateSpawn]) -> None:
        """If this session is a teammate, put its work under the one of these calls that spawned it."""
        if self._input.lead_id:
            main = self._input.mains[0]
            self._own.work_for(spawn_of(main.teammate, main.first_ns, spawns))

    def read(self) -> Iterator[None]:
        """Feed every record, and yield after each step."""
        self._prepare()
        own = self._own
        items = read_ahead(merged(self._streams()))
        may_be_joined = not all(main.named_after_session for main in self._input.mains)
        while True:
            record = None
            for _, record, location, agent_id in islice(items, _ROWS_PER_STEP):
                if not isinstance(record, TranscriptRow):
                    own.feed_hook(record)
                elif may_be_joined and agent_id is None:
                    self._assembler_for(record).feed(record, location)
                else:
                    own.feed(record, location, agent_id)
            if record is None:
                return
            yield

    def read_with_checkpoints(self) -> Iterator[None]:
        """Do as `read` does for a session that has only transcripts, and give a checkpoint before each round."""
        self._prepare()
        own = self._own
        lines_fed = self._lines_fed
        for count, (_, row, location, agent_id) in enumerate(read_ahead(merged(self._streams()))):
            assert isinstance(row, TranscriptRow)
            may_be_prompt = row.type == "user" and agent_id is None and row.tool_use_result is NOTHING
            if (may_be_prompt and self.give_checkpoint()) or not count % _ROWS_PER_STEP:
                yield
            own.feed(row, location, agent_id)
            lines_fed[location.path] = location.line

    def give_checkpoint(self) -> bool:
        """Put a checkpoint into the output, unless work is open. Return whether there is one."""
        saved = self._own.save() if self._own.has_had_round else None
        if saved is None:
            return False
        earlier_positions = self._input.checkpoint["positions"] if self._input.checkpoint else {}
        self._out.checkpoint = SessionCheckpoint(saved, self._lines_fed.copy(), earlier_positions)
        return True

    def _prepare(self) -> None:
        """Tell the assembler what the files say before any row is read."""
        session = self._input
        if session.checkpoint is not None:
            self._own.restore(session.checkpoint["session"])
        if session.mains and session.offset:
            self._own.start_midway(session.mains[0].first_cwd, session.mains[0].first_branch)
        if session.hooks.events and not (session.mains or session.agents or session.streams):
            self._own.do_without_transcript()
        for agent in session.agents:
            self._own.declare_agent(agent.agent_id or "", read_meta(agent.file.path), workflow_of(agent.file.path))

    def _streams(self) -> list[Stream[Item]]:
        """Return a stream for the main file, one for each subagent, and one for the hook events."""
        starts = {agent.file: time_at(agent.file.path, self._options.zone) for agent in self._input.agents}
        copies_by_agent: dict[str | None, list[Transcript]] = {}
        for agent in sorted(self._input.agents, key=lambda agent: starts[agent.file]):
            copies_by_agent.setdefault(agent.agent_id, []).append(agent)

        logged = (log.items(self._out, self._options.zone) for log in self._input.streams)
        streams = [Stream(0, 0, chain(self._items(self._input.mains), *logged))]
        for copies in copies_by_agent.values():
            streams.append(Stream(starts[copies[0].file], -len(streams), self._items(copies)))
        streams.append(Stream(0, -len(streams), hook_items(self._input.hooks.events)))
        return streams

    def _items(self, copies: list[Transcript]) -> Iterator[Item]:
        """Chain the copies of one transcript, the longest first. The assembler drops rows that it has seen."""
        longest_first = sorted(copies, key=lambda copy: -copy.file.size)
        return chain.from_iterable(map(self._items_of_file, longest_first))

    def _items_of_file(self, transcript: Transcript) -> Iterator[Item]:
        file = transcript.file
        offset = 0 if transcript.agent_id else self._input.offset
        offset, lines = self._input.starts.get(file.path, (offset, 0))
        rows = RecordReader(file.path, ROW_DECODER, self._out, file.label).records(offset, first_line=lines + 1)
        return row_items(rows, file.label, transcript.agent_id, self._options.zone)

    def _assembler_for(self, row: TranscriptRow) -> ClaudeCodeSession:
        """Choose among joined sessions. A new id on a row that goes on with a conversation is only an alias."""
        if row.session_id and row.uuid:
            if row.session_id in self._assemblers:
                self._current = self._assemblers[row.session_id]
            elif row.parent_uuid is None:
                self._current = self._new_assembler(row.session_id)
            else:
                self._assemblers[row.session_id] = self._current
        return self._assemblers.get(row.session_id or "", self._current)

    def _new_assembler(self, session_id: str) -> ClaudeCodeSession:
        fallback_ns = min((file.modified_ns for file in self._input.files), default=0)
        assembler = ClaudeCodeSession(session_id, self._out, self._options, self._family, fallback_ns, self._statements)
        assembler.declare_plan_handovers(self._input.plans)
        self._assemblers[session_id] = assembler
        return assembler
