"""This follows one running session of Claude Code, from its hook events and its growing transcripts."""

import os
import time
from collections.abc import Iterator
from itertools import dropwhile

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.assembly.builder import new_owners
from otel_bridge.extension.jobs import RECORDS_PER_STEP
from otel_bridge.extension.live import Follower
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.merging import Stream, merged
from otel_bridge.files.records import RecordReader
from otel_bridge.files.tails import Growth, Tails
from otel_bridge.model.findings import Location
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.costs.statements import FamilyStatements
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent, HookPayload, read_hook_event
from otel_bridge.sources.claude_code.assembly.routing import SIDE_CALLS
from otel_bridge.sources.claude_code.assembly.rows import ROW_DECODER, identity_of
from otel_bridge.sources.claude_code.assembly.session import ClaudeCodeSession
from otel_bridge.sources.claude_code.files.layout import agent_of, describe, read_meta, time_at
from otel_bridge.sources.claude_code.files.merging import Item, hook_items, row_items
from otel_bridge.sources.claude_code.files.paths import workflow_of
from otel_bridge.sources.claude_code.files.teams import find_spawn
from otel_bridge.sources.claude_code.live.transcript_finder import MAIN, TranscriptFinder

_TRANSCRIPT_TIMEOUT = 5 * SECOND  # from the first sign of work; the file appears within 1.3 s
_SIGNS_OF_WORK = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop", "StopFailure")
_BACKLOG = 10 * SECOND  # events that span more than this have piled up, and are merged with the rows by time
# Older versions write no sidecar, and each that is awaited costs a failed open in every busy step.
_MAX_AWAITED_SIDECARS = 100
_HOOK_LOCATION = Location("hook", 0)


class ClaudeCodeFollower(Follower):
    """Feeds a session's assembler. For as long as work goes on without a transcript, it uses the hooks alone."""

    def __init__(self, session_id: str, out: Output, options: Options, checkpoint: Record | None) -> None:
        self._session_id = session_id
        self._out = out
        self._options = options
        self._zone = options.zone
        self._start_assembler()
        self._files = TranscriptFinder(session_id)
        self._tails = Tails()
        self._transcript = ""
        self._transcript_named_ns = 0
        self._skips_until_ns = 0  # The hooks have told of the rows up to this time.
        self._events: list[HookEvent] = []
        self._growth: list[Growth] = []
        self._awaited_sidecars: dict[str, str] = {}  # the paths of subagents' transcripts, by the subagents' ids
        self._has_seen_work = False
        self._knows_lead = False
        self._transcript_deadline_ns: int | None = None
        self._hooks_only = False
        if checkpoint is not None:
            self._restore(checkpoint)

    @property
    def clock_ns(self) -> int:
        return self._session.clock_ns

    @property
    def deadline_ns(self) -> int | None:
        deadline_ns = self._session.deadline_ns
        if deadline_ns is not None and self._awaits_transcript:
            return self._transcript_deadline_ns or deadline_ns
        return deadline_ns

    def look(self) -> bool:
        # Work that began from hooks alone also ends that way, since it has other ids in a transcript.
        if not self._hooks_only or self._session.deadline_ns is None:
            self._growth = self._tails.look(self._files.named_paths(self._transcript))
        return bool(self._growth)

    def add(self, event: Record) -> bool:
        hook_event = read_hook_event(event, _HOOK_LOCATION, None)
        self._events.append(hook_event)
        if hook_event.payload.hook_event_name in _SIGNS_OF_WORK:
            self._has_seen_work = True

        path = os.path.expanduser(hook_event.payload.transcript_path or "")
        if path in ("", self._transcript) or hook_event.time_ns < self._transcript_named_ns:
            return False
        if os.path.isfile(self._transcript) and not os.path.isfile(path):
            return False
        self._transcript = path
        self._transcript_named_ns = hook_event.time_ns
        return True

    def read(self) -> Iterator[None]:
        if self._hooks_only and self._growth:
            self._go_back_to_transcript()
        self._claim_copied_history()
        self._look_for_lead()
        self._declare_subagents()
        streams = [self._event_stream(), *self._row_streams()]
        self._events = []
        self._growth = []
        for count, (_, record, location, agent_id) in enumerate(merged(streams), 1):
            if isinstance(record, HookEvent):
                self._session.feed_hook(record)
            else:
                self._session.feed(record, location, agent_id)
            if count % RECORDS_PER_STEP == 0:
                yield

    def advance(self, now_ns: int) -> None:
        if self._awaits_transcript:
            if self._transcript_deadline_ns is None:
                self._transcript_deadline_ns = now_ns + _TRANSCRIPT_TIMEOUT
            if now_ns <= self._transcript_deadline_ns:
                return
            self._do_without_transcript()
        self._session.advance(now_ns)

    def close(self, exited_ns: int | None) -> None:
        if self._awaits_transcript:
            self._do_without_transcript()
        if exited_ns is not None:
            self._session.feed_hook(HookEvent(exited_ns, HookPayload("SessionEnd", self._session_id), _HOOK_LOCATION))
        self._session.close()

    def save(self) -> Record | None:
        session = self._session.save()
        if session is None:
            return None
        return {
            "transcript": self._transcript,
            "positions": self._tails.save(),
            "hooks_only": self._hooks_only,
            "session": session,
        }

    def open_traces(self) -> dict[str, bytes]:
        return self._session.open_traces()

    @property
    def _awaits_transcript(self) -> bool:
        return self._has_seen_work and not self._hooks_only and not self._tails.has_read(MAIN)

    def _start_assembler(self) -> None:
        self._family = new_owners()
        self._statements: FamilyStatements = {}
        self._session: ClaudeCodeSession = ClaudeCodeSession(
            self._session_id, self._out, self._options, self._family, time.time_ns(), self._statements
        )

    def _restore(self, checkpoint: Record) -> None:
        self._session.restore(checkpoint["session"])
        self._tails = Tails(checkpoint["positions"])
        self._transcript = str(checkpoint["transcript"])
        if checkpoint["hooks_only"]:
            self._do_without_transcript()

    def _do_without_transcript(self) -> None:
        self._hooks_only = True
        self._session.do_without_transcript()

    def _go_back_to_transcript(self) -> None:
        """Read a transcript that has appeared late. It completes the earlier rounds if they can be found in it."""
        self._hooks_only = False
        prompt_ids = self._session.rounds_from_hooks()
        if prompt_ids is None:
            self._skips_until_ns = self._session.clock_ns
            self._session.use_transcript()
            return
        self._start_assembler()
        self._session.note_rounds_from_hooks(prompt_ids)

    def _event_stream(self) -> Stream[Item]:
        events = sorted(self._events, key=lambda event: event.time_ns)
        is_backlog = bool(events) and events[-1].time_ns - events[0].time_ns > _BACKLOG
        # The files have the ranks from 0 downwards, and the events go before them all.
        return Stream(0, -len(self._growth), hook_items(events, first=not is_backlog))

    def _row_streams(self) -> list[Stream[Item]]:
        """Make a stream for each file that has grown. On a tie, the file that began later goes first."""
        starts = {}
        for growth in self._growth:
            starts[growth] = 0 if growth.name == MAIN else time_at(growth.path, self._zone)
        streams = []
        for index, growth in enumerate(sorted(starts, key=lambda growth: starts[growth])):
            rows = self._tails.records(growth, ROW_DECODER, self._out, identity_of)
            items = row_items(rows, growth.path, agent_of(growth.name), self._zone)
            if self._skips_until_ns:
                items = dropwhile(self._was_told_by_hooks, items)
            streams.append(Stream(starts[growth], -index, items))
        return streams

    def _was_told_by_hooks(self, item: Item) -> bool:
        return item[0] <= self._skips_until_ns

    def _declare_subagents(self) -> None:
        """Tell the assembler of each subagent's file, and again when its sidecar appears."""
        for growth in self._growth:
            agent_id = agent_of(growth.name)
            if agent_id and agent_id != SIDE_CALLS:
                self._awaited_sidecars[agent_id] = growth.path
        for agent_id, path in list(self._awaited_sidecars.items()):
            meta = read_meta(path)
            self._session.declare_agent(agent_id, meta, workflow_of(path))
            if meta is not None or len(self._awaited_sidecars) > _MAX_AWAITED_SIDECARS:
                del self._awaited_sidecars[agent_id]

    def _look_for_lead(self) -> None:
        """Find out, once the transcript has begun, whether this session is a teammate and which call spawned it."""
        if self._knows_lead or not any(growth.name == MAIN for growth in self._growth):
            return
        transcript = describe(InputFile(self._transcript, 0, 0, False, self._transcript), self._zone)
        self._knows_lead = bool(transcript.first_uuid)
        if transcript.teammate:
            self._session.work_for(find_spawn(transcript, self._zone))

    def _claim_copied_history(self) -> None:
        """Read the original of a fork first. A fork begins with a poorer copy of rounds that the original sends."""
        # A fork's file can be read when it has only the few rows that come before the copy.
        if self._session.has_had_round or not any(growth.name == MAIN for growth in self._growth):
            return
        transcript = describe(InputFile(self._transcript, 0, 0, False, self._transcript), None)
        if not transcript.other_sessions:
            return
        # The first rows of a fork of a fork name only the oldest session.
        rows = RecordReader(self._transcript, ROW_DECODER, Output()).records()
        originals = [row.request_session_id for row, _ in rows if row.request_session_id]
        for session_id in dict.fromkeys([*originals, *transcript.other_sessions]):
            path = os.path.join(os.path.dirname(self._transcript), f"{os.path.basename(session_id)}.jsonl")
            if session_id == self._session_id or not os.path.isfile(path):
                continue
            unused = Output()
            original = ClaudeCodeSession(
                session_id, unused, Options(prices=False), self._family, statements=self._statements
            )
            for row, line in RecordReader(path, ROW_DECODER, unused).records():
                original.feed(row, Location(path, line))
                unused.spans.clear()
