"""Follows one running session."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.extension.jobs import RECORDS_PER_STEP
from otel_bridge.files.discovery import InputFile
from otel_bridge.files.records import RecordReader
from otel_bridge.hook.launcher.wrapping import TRACES_HEADER
from otel_bridge.model.findings import Location
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent, HookPayload, read_hook_event
from otel_bridge.sources.claude_code.assembly.rounds import TRANSCRIPT_LAG
from otel_bridge.sources.claude_code.assembly.routing import SIDE_CALLS
from otel_bridge.sources.claude_code.assembly.rows import ROW_DECODER
from otel_bridge.sources.claude_code.assembly.session import ClaudeCodeSession, new_family
from otel_bridge.sources.claude_code.files.layout import agent_of, describe, read_meta, time_at
from otel_bridge.sources.claude_code.files.merging import Stream, hook_items, merged, row_items
from otel_bridge.sources.claude_code.live.tails import MAIN, Growth, Tails
from otel_bridge.worker.journal import Journal
from otel_bridge.worker.processes import AgentProcess
from otel_bridge.worker.status import replace_file

_NO_TRANSCRIPT_AFTER = 5.0  # seconds from the first sign of work; the file appears within 1.3
_SIGNS_OF_WORK = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop", "StopFailure")
_SIGNS_OF_LIFE = ("SessionStart", "UserPromptSubmit")
_BACKLOG = 10 * SECOND  # events that span more than this have piled up, and are merged with the rows by time
_SOON = 6 * SECOND  # a round ends up to 5 s after its Stop


class Follower:
    """Time here is that of the session's latest record plus the time since. A clock that jumps closes nothing."""

    def __init__(self, state: Path, stem: str, session_id: str, options: Options) -> None:
        self.out = Output()
        self.active_at = time.monotonic()
        self._journal = Journal(state, stem)
        self._traces_file = state / "traces" / stem
        self._options = options
        self._family = new_family()
        self._events: list[HookEvent] = []
        self._growth: list[Growth] | None = None
        self._process: AgentProcess | None = None
        self._without_meta: dict[str, str] = {}
        self._latest_ns = 0
        self._work_seen_at = self._died_at = 0.0
        self._traces = ""
        self._is_saved = False
        checkpoint, records = self._journal.read()
        self.id = (
            session_id or checkpoint.get("session_id") or next((r["payload"]["session_id"] for r in records), stem)
        )
        try:
            self._begin(checkpoint)
        except (LookupError, TypeError, ValueError, AttributeError):
            self._begin({})
        for record in records:
            self._take(record)

    @property
    def is_open(self) -> bool:
        return bool(self._events) or self._session.deadline_ns is not None

    @property
    def is_settled(self) -> bool:
        """Whether nothing more will be finished in the next few seconds, unless the session goes on."""
        deadline = self._session.deadline_ns
        undecided = self._died_at or (self._work_seen_at and not (self._hooks_only or self._tails.positions))
        is_closing = deadline is not None and (undecided or 0 <= deadline - self._now_ns + SECOND <= _SOON + SECOND)
        return self._growth is not None and not (self._events or is_closing)

    def look(self) -> None:
        """Comes before the spool is read, so that the hook events of every row in sight are known."""
        if self._process is not None and not self._died_at and not self._process.is_alive():
            self._died_at = time.monotonic()
        self._growth = [] if self._hooks_only else self._tails.look()

    def add(self, record: dict[str, Any]) -> None:
        """Raises OSError if the event cannot be kept, and ValueError if it is none."""
        event = read_hook_event(record, Location("hook", 0), None)
        self._journal.append(record)
        self._take(record, event)

    def work(self) -> Iterator[None]:
        """Pauses now and then, so that the caller can empty `out`."""
        if self._growth is None:
            return
        growth = self._growth
        events = self._events
        self._growth = []
        self._events = []
        if growth or events:
            self._journal.mark_open()
            for count, (_, record, location, agent_id) in enumerate(merged(self._streams(growth, events)), 1):
                if isinstance(record, HookEvent):
                    self._session.feed_hook(record)
                else:
                    self._session.feed(record, location, agent_id)
                if not count % RECORDS_PER_STEP:
                    yield
            self._latest_ns = max(self._session.clock_ns, self._latest_ns, *(event.time_ns for event in events))
            self.active_at = time.monotonic()
            self._is_saved = False
        self._advance()
        self._publish_traces()

    def save(self) -> bool:
        """Call only when the outbox has all of `out`. Returns whether the journal now says that nothing is open."""
        if not self._is_saved and not self._events and (session := self._session.save()) is not None:
            self._journal.write_checkpoint(
                {
                    "session_id": self.id,
                    "transcript": self._tails.path,
                    "positions": self._tails.positions,
                    "hooks_only": self._hooks_only,
                    "process": self._process and [self._process.pid, self._process.heard_ns],
                    "session": session,
                }
            )
            self._is_saved = True
        return self._is_saved

    @property
    def _now_ns(self) -> int:
        return self._latest_ns + int((time.monotonic() - self.active_at) * SECOND)

    def _begin(self, checkpoint: dict[str, Any]) -> None:
        self._session = ClaudeCodeSession(self.id, self.out, self._options, self._family, time.time_ns())
        self._tails = Tails(
            self.id, {name: [int(n) for n in at] for name, at in checkpoint.get("positions", {}).items()}
        )
        self._tails.path = str(checkpoint.get("transcript", ""))
        self._hooks_only = bool(checkpoint.get("hooks_only"))
        if checkpoint:
            self._session.restore(checkpoint["session"])
            self._latest_ns = self._session.clock_ns
            self._process = AgentProcess(*checkpoint["process"]) if checkpoint["process"] else None
        if self._hooks_only:
            self._session.do_without_transcript()

    def _take(self, record: dict[str, Any], event: HookEvent | None = None) -> None:
        event = event or read_hook_event(record, Location("hook", 0), None)
        self._events.append(event)
        path = os.path.expanduser(event.payload.transcript_path or "")
        if path not in ("", self._tails.path) and (os.path.isfile(path) or not os.path.isfile(self._tails.path)):
            self._tails.path = path
            self._growth = None
        if event.payload.hook_event_name in _SIGNS_OF_WORK:
            self._work_seen_at = self._work_seen_at or time.monotonic()
        if pid := record.get("pid"):
            if self._process is None or self._process.pid != pid:
                self._process = AgentProcess(pid, event.time_ns)
                self._died_at = 0
            self._process.hear(event.time_ns, is_sdk_program=bool(record.get("sdk")))
            if record.get("sdk"):
                self._died_at = 0  # it may have started another CLI
        elif event.payload.hook_event_name in _SIGNS_OF_LIFE and self._process and not self._process.is_alive():
            # the session goes on in a process that we cannot see
            self._process = None
            self._died_at = 0

    def _streams(self, growth: list[Growth], events: list[HookEvent]) -> list[Stream]:
        events.sort(key=lambda event: event.time_ns)
        is_backlog = bool(events) and events[-1].time_ns - events[0].time_ns > _BACKLOG
        streams = [Stream(0, -(2**62), hook_items(events, first=not is_backlog))]
        for name, path, _ in growth:
            if name == MAIN and MAIN not in self._tails.positions:
                self._claim_copied_history(path)
            elif (agent_id := agent_of(name)) and agent_id != SIDE_CALLS:
                self._without_meta[agent_id] = path
        for agent_id, path in list(self._without_meta.items()):
            meta = read_meta(path)
            self._session.declare_agent(agent_id, meta)
            if meta is not None or len(self._without_meta) > 100:
                del self._without_meta[agent_id]
        starts = {each: time_at(each.path, self._options.zone) for each in growth if each.name}
        for index, each in enumerate(sorted(growth, key=lambda each: starts.get(each, 0))):
            items = row_items(self._tails.rows(each, self.out), each.path, agent_of(each.name), self._options.zone)
            streams.append(Stream(starts.get(each, 0), -index, items))
        return streams

    def _claim_copied_history(self, path: str) -> None:
        """A fork begins with a poorer copy of its original's rounds. Those are the original's to send."""
        for other in describe(InputFile(path, 0, 0, False, path), None).other_sessions:
            original = os.path.join(os.path.dirname(path), f"{os.path.basename(other)}.jsonl")
            unused = Output()
            session = ClaudeCodeSession(other, unused, Options(prices=False), self._family)
            for row, line in RecordReader(original, ROW_DECODER, unused).records() if os.path.isfile(original) else ():
                session.feed(row, Location(original, line))
                unused.spans.clear()

    def _advance(self) -> None:
        session = self._session
        now = time.monotonic()
        has_ended = bool(self._died_at) and now > max(self._died_at, self.active_at) + TRANSCRIPT_LAG / SECOND
        lacks_transcript = self._work_seen_at and not (self._hooks_only or self._tails.positions)
        if lacks_transcript and (has_ended or now > self._work_seen_at + _NO_TRANSCRIPT_AFTER):
            self._hooks_only = True
            session.do_without_transcript()
        if has_ended:
            if self._process is not None and self._process.was_seen:
                died_ns = self._latest_ns + int(max(self._died_at - self.active_at, 0) * SECOND)
                session.feed_hook(HookEvent(died_ns, HookPayload("SessionEnd", self.id), Location("hook", 0)))
            session.close()
            self._process = None
            self._died_at = 0
        elif not lacks_transcript or self._hooks_only:
            session.advance(self._now_ns)

    def _publish_traces(self) -> None:
        """For wrapped hooks, which hand TRACEPARENT to their child."""
        traces = "".join(f"{key} {trace.hex()}\n" for key, trace in self._session.open_traces().items())
        if traces != self._traces:
            self._traces = traces
            if traces:
                replace_file(self._traces_file, f"{TRACES_HEADER}\n{traces}".encode(errors="replace"))
            else:
                self._traces_file.unlink(missing_ok=True)
