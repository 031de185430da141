"""A job reads one family of Claude Code sessions, or only the end of its latest session."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.assembly.builder import new_owners
from otel_bridge.extension.jobs import EndOfInput, Job, finish
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.opening import is_plain
from otel_bridge.files.tails import Tails
from otel_bridge.model.times import HOUR
from otel_bridge.sources.claude_code.assembly.costs.statements import FamilyStatements
from otel_bridge.sources.claude_code.assembly.launches import TeammateSpawn
from otel_bridge.sources.claude_code.files.ends import growing_ends
from otel_bridge.sources.claude_code.files.hook_logs import HookLog
from otel_bridge.sources.claude_code.files.layout import first_directory, time_at
from otel_bridge.sources.claude_code.files.session_reader import SessionInput, SessionReader

_RECENT = 7 * 24 * HOUR  # An older session seldom goes on, and is then read whole once.
_LAST_ROWS_BYTES = 4096


@dataclass(slots=True)
class SessionJob(Job):
    """Reads sessions that share history, the original first, so that a copied row counts once."""

    sessions: list[SessionInput]

    @property
    def files(self) -> Sequence[InputFile]:
        # One hook log may serve several of the sessions.
        return list(dict.fromkeys(file for session in self.sessions for file in session.files))

    @property
    def working_directory(self) -> str:
        for session in self.sessions:
            for transcript in session.mains + session.agents:
                if directory := transcript.first_cwd or first_directory(transcript.file.path):
                    return directory
            for event in session.hooks.events:
                if event.payload.cwd:
                    return event.payload.cwd
        return ""

    def run(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        if options.checkpoints and self._can_go_on() and self._is_recent(end_of_input.now_ns):
            yield from self._run_with_checkpoints(out, options, end_of_input)
            return

        family = new_owners()
        spawns: list[TeammateSpawn] = []
        statements: FamilyStatements = {}
        for session in self.sessions:
            reader = SessionReader(session, out, options, family, statements)
            reader.look_for_spawn(spawns)
            yield from reader.read()
            for assembler in reader.assemblers:
                finish(assembler, out, end_of_input)
                spawns += assembler.spawns
            yield

    def resumed(self, checkpoint: Record) -> Job | None:
        if not self._can_go_on():
            return None
        (session,) = self.sessions
        tails = Tails(checkpoint["positions"])
        starts = {}
        for path in checkpoint["positions"]:
            position = tails.position_in(path)
            if position is None:
                return None
            starts[path] = position
        unread = [agent for agent in session.agents if agent.file.size > starts.get(agent.file.path, (0, 0))[0]]
        return SessionJob([replace(session, agents=unread, checkpoint=checkpoint, starts=starts)])

    def ends(self) -> Iterator[tuple[Job, int]]:
        *older, latest = sorted(self.sessions, key=lambda session: session.modified_ns)
        if len(latest.mains) != 1 or not is_plain(latest.mains[0].file.path):
            return
        if any(session.lead_id for session in self.sessions):
            return  # The traces of a team have spans from several sessions.

        older_ns = older[-1].modified_ns if older else 0
        for offset, since_ns in growing_ends(latest.mains[0].file):
            if offset:
                yield SessionJob([_end_of(latest, offset, since_ns)]), max(since_ns, older_ns)

    def _can_go_on(self) -> bool:
        """Say whether this is one session in the files that the CLI appends to, which a checkpoint can describe."""
        session = self.sessions[0]
        if len(self.sessions) > 1 or len(session.mains) != 1 or session.hooks.files or session.offset:
            return False
        is_appended_to = all(file.path.endswith(".jsonl") for file in session.files)
        return is_appended_to and session.mains[0].named_after_session and is_plain(session.mains[0].file.path)

    def _is_recent(self, now_ns: int) -> bool:
        """Say whether the session was at work lately. A history that was copied has new times on its files alone."""
        file = self.sessions[0].mains[0].file
        if self.sessions[0].checkpoint is not None:
            return True
        if file.modified_ns < now_ns - _RECENT:
            return False
        last_ns = time_at(file.path, None, max(file.size - _LAST_ROWS_BYTES, 0))
        return not last_ns or last_ns > now_ns - _RECENT

    def _run_with_checkpoints(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        reader = SessionReader(self.sessions[0], out, options, new_owners(), {})
        yield from reader.read_with_checkpoints()
        (assembler,) = reader.assemblers
        assembler.advance(end_of_input.now_ns)
        if reader.give_checkpoint():
            yield
        finish(assembler, out, end_of_input)


def _end_of(session: SessionInput, offset: int, since_ns: int) -> SessionInput:
    """Cut a session down to what began after `offset` in its main file, which is at the time `since_ns`."""
    recently_written = [agent for agent in session.agents if agent.file.modified_ns >= since_ns]
    agents = [agent for agent in recently_written if time_at(agent.file.path, None) >= since_ns]
    events = [event for event in session.hooks.events if event.time_ns >= since_ns]
    return replace(session, offset=offset, agents=agents, hooks=HookLog(events, session.hooks.files))
