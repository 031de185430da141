"""This is the assembler of one session: a root thread, its subagents, and their hook events."""

from collections.abc import Iterable

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.builder import Anchor, SpanBuilder
from otel_bridge.assembly.turns import describe_open
from otel_bridge.model.findings import Location
from otel_bridge.sources.codex.assembly import SERVICE
from otel_bridge.sources.codex.assembly.headers import Header
from otel_bridge.sources.codex.assembly.hook_events import HookEvent
from otel_bridge.sources.codex.assembly.hook_facts import TurnFacts
from otel_bridge.sources.codex.assembly.hook_replay import HookReplay, TimedRecord
from otel_bridge.sources.codex.assembly.hook_spans import HookSpans
from otel_bridge.sources.codex.assembly.lines import TimedLine
from otel_bridge.sources.codex.assembly.records import Payload
from otel_bridge.sources.codex.assembly.state import SessionState
from otel_bridge.sources.codex.assembly.subagents import SubagentTurn
from otel_bridge.sources.codex.assembly.thread import HANDLERS, Thread
from otel_bridge.sources.codex.assembly.turn import Turn

_HOOK_LOCATION = Location("hook", 0)


class CodexSession:
    """Assembles one session, for an import and for the worker alike. Hook events come before their lines."""

    def __init__(self, session_id: str, out: Output, options: Options) -> None:
        self.state = SessionState(SpanBuilder(SERVICE, session_id, out, options))
        self.threads: dict[str, Thread] = {}
        self.clock_ns = 0  # This is the time of the latest line or event.
        self._hook_spans = HookSpans(self.state, self.threads)
        self._replays: dict[str, HookReplay] = {}  # by the ids of the threads that have no file

    @property
    def deadline_ns(self) -> int | None:
        """Return the time at which `advance` will next finish something, or None if no work is open."""
        deadlines = [thread.deadline_ns for thread in self.threads.values()]
        deadlines += [replay.deadline_ns for replay in self._replays.values()]
        deadlines.append(self._hook_spans.deadline_ns)
        return min(filter(None, deadlines), default=None)

    def thread(self, header: Header) -> Thread:
        """Return the thread that a header describes."""
        if header.thread_id not in self.threads:
            self.threads[header.thread_id] = Thread(self.state, header, self._on_subagent_turn)
        return self.threads[header.thread_id]

    def feed(self, timed: TimedLine) -> None:
        time_ns, thread, line, payload, handler, location = timed
        thread.feed(line, payload, handler, time_ns, location)
        if time_ns > self.clock_ns:
            self.clock_ns = time_ns

    def feed_hook(self, event: HookEvent) -> None:
        state = self.state
        state.has_hooks = True
        state.traceparent = event.traceparent
        self.clock_ns = max(self.clock_ns, event.time_ns)
        turn_id = event.payload.turn_id
        if turn_id and turn_id not in state.turns:
            state.facts.setdefault(turn_id, TurnFacts()).note(event)
        if event.run is not None:
            self._hook_spans.add(event, event.run)

    def knows_turn_of(self, event: HookEvent) -> bool:
        """Say whether the start of an event's turn has been read."""
        turn_id = event.payload.turn_id or ""
        return turn_id in self.state.turns or self._open_turn(turn_id) is not None

    def advance(self, now_ns: int) -> list[str]:
        """Finish what cannot go on any more at this time, and describe each turn that still can."""
        for thread_id, replay in self._replays.items():
            if replay.deadline_ns is not None and now_ns >= replay.deadline_ns:
                self._feed_replayed(thread_id, replay.take_end())
        still_open = []
        for thread in self.threads.values():
            if thread.turn is not None and now_ns < (thread.deadline_ns or 0):
                what = "a subagent" if thread.state.header.parent_id else "a round"
                still_open.append(describe_open(what, self.state.builder.session_id, thread.turn.start_ns))
            else:
                thread.close()
        self._hook_spans.place(now_ns)
        return still_open

    def close(self, exited_ns: int | None = None) -> None:
        """Finish everything. `exited_ns` is when the process of Codex ended, if that is known."""
        for thread_id, replay in self._replays.items():
            self._feed_replayed(thread_id, replay.take_end())
        for thread in self.threads.values():
            thread.close(exited_ns)
        self._hook_spans.place_all()
        self.state.facts.clear()

    def open_traces(self) -> dict[str, bytes]:
        """Return the trace of each open turn by the turn's id."""
        turns = [thread.turn for thread in self.threads.values() if thread.turn is not None]
        return {turn.id: turn.known_trace_id for turn in turns if turn.id and turn.known_trace_id}

    def replay(self, event: HookEvent) -> None:
        """Take an event, after `feed_hook`, in the place of the lines of a rollout that is missing."""
        if event.run is not None:
            return  # Our own hook reports the same event.
        self.state.builder.has_whole_results = False
        payload = event.payload
        header = Header(event.thread_id, cwd=payload.cwd or "", is_from_hooks=True)
        if payload.agent_id:
            header.parent_id = payload.session_id
            header.agent_name = payload.agent_type or ""
            header.is_spawned = True
        self.thread(header).state.header.is_from_hooks = True
        replay = self._replays.setdefault(event.thread_id, HookReplay())
        if self.knows_turn_of(event):
            replay.turn_id = payload.turn_id or ""
        self._feed_replayed(event.thread_id, replay.lines(event))

    def _feed_replayed(self, thread_id: str, lines: Iterable[TimedRecord]) -> None:
        for time_ns, line in lines:
            payload = line.payload or Payload()
            handler = HANDLERS[line.type, payload.type]
            self.feed((time_ns, self.threads[thread_id], line, payload, handler, _HOOK_LOCATION))

    def _on_subagent_turn(self, thread: Thread, turn: Turn, start: Payload) -> None:
        header = thread.state.header
        parent_turn_id = (start.turn_attribution and start.turn_attribution.parent_turn_id) or ""
        named = self._anchor_of(parent_turn_id) or self._anchor_of(start.root_turn_id or "")
        fallback = named or self._running_in(header.parent_id)
        run = turn.open_as_subagent()
        waiting = SubagentTurn(header.thread_id, run, parent_turn_id, header.is_spawned, fallback, named is None)
        self.state.subagents.add_turn(waiting)

    def _anchor_of(self, turn_id: str) -> Anchor | None:
        turn = self._open_turn(turn_id)
        return turn.anchor if turn is not None and turn.has_anchor else self.state.turns.get(turn_id)

    def _open_turn(self, turn_id: str) -> Turn | None:
        for thread in self.threads.values():
            if turn_id and thread.turn is not None and thread.turn.id == turn_id:
                return thread.turn
        return None

    def _running_in(self, thread_id: str) -> Anchor | None:
        """Return the turn that a thread is in, or else its latest."""
        thread = self.threads.get(thread_id)
        if thread is None:
            return None
        if thread.turn is not None:
            return thread.turn.anchor
        return thread.state.ended_turns[-1].anchor if thread.state.ended_turns else None
