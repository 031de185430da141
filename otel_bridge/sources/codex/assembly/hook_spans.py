"""This module finds the call or the turn that set off each run of one of the user's own hooks."""

from collections.abc import Mapping

from otel_bridge.assembly.builder import Anchor
from otel_bridge.assembly.wrapped_hooks import HookInvocation, HookRun, PendingHookRuns
from otel_bridge.model import ids
from otel_bridge.model.span import Timing
from otel_bridge.sources.codex.assembly import SERVICE
from otel_bridge.sources.codex.assembly.hook_events import HookEvent
from otel_bridge.sources.codex.assembly.state import SessionState
from otel_bridge.sources.codex.assembly.thread import Thread


class HookSpans:
    """Takes the hook runs of one session, and makes their spans once their parents have been read."""

    def __init__(self, session: SessionState, threads: Mapping[str, Thread]) -> None:
        self._session = session
        self._threads = threads
        self._of_turns = PendingHookRuns(self._find_turn, self._guess_turn)
        self._of_calls = PendingHookRuns(self._find_call, self._guess_turn)

    @property
    def deadline_ns(self) -> int | None:
        if self._has_open_turn or self._of_calls.deadline_ns is None:
            return self._of_turns.deadline_ns
        return min(self._of_calls.deadline_ns, self._of_turns.deadline_ns or self._of_calls.deadline_ns)

    def add(self, event: HookEvent, run: HookRun) -> None:
        payload = event.payload
        facts = self._session.facts.get(payload.turn_id or "")
        if payload.hook_event_name == "PermissionRequest" and facts is not None:
            payload.tool_use_id = facts.call_asked_about(event)
        pending = self._of_calls if payload.tool_use_id else self._of_turns
        pending.add(event, HookInvocation(payload.hook_event_name, event.time_ns, run))

    def place(self, now_ns: int) -> None:
        """Make the spans whose parent is known, and those that have waited long enough."""
        self._of_turns.place(now_ns)
        # A call that a script makes is recorded only when it is over, which can take as long as its turn.
        if self._has_open_turn:
            self._of_calls.place_known()
        else:
            self._of_calls.place(now_ns)

    def place_all(self) -> None:
        self._of_turns.place_all()
        self._of_calls.place_all()

    @property
    def _has_open_turn(self) -> bool:
        return any(thread.turn is not None for thread in self._threads.values())

    def _find_call(self, event: HookEvent, hook: HookInvocation) -> Anchor | None:
        if call := self._session.calls.get(event.payload.tool_use_id or ""):
            return call
        turn = self._session.turns.get(event.payload.turn_id or "")
        thread = self._threads.get(event.thread_id)
        if turn is None or thread is None:
            return None
        # The call left no record, as when the hook has blocked it.
        script, _ = thread.state.scripts.find(hook.start_ns)
        return turn if script is None else script.anchor

    def _find_turn(self, event: HookEvent, hook: HookInvocation) -> Anchor | None:
        thread = self._threads.get(event.thread_id)
        turn = None if thread is None else thread.turn
        if turn_id := event.payload.turn_id:
            return turn.anchor if turn is not None and turn.id == turn_id else self._session.turns.get(turn_id)
        # SessionStart comes within the first turn, and SessionEnd after the last.
        if turn is not None and turn.start_ns <= hook.run.end_ns:
            return turn.anchor
        ended = [] if thread is None else thread.state.ended_turns
        for start_ns, end_ns, anchor in reversed(ended):
            if start_ns <= hook.run.end_ns and (hook.start_ns <= end_ns or hook.event_name == "SessionEnd"):
                return anchor
        return None

    def _guess_turn(self, event: HookEvent, hook: HookInvocation) -> Anchor:
        builder = self._session.builder
        if turn := self._find_turn(event, hook):
            return turn
        if builder.last_round is not None:
            return builder.last_round.anchor
        span_id = ids.span_id(SERVICE, builder.session_id, "warmup", str(hook.start_ns), hook.run.span_id)
        warmup = builder.open_warmup(ids.trace_id(span_id.hex()), span_id, hook.start_ns)
        warmup.finish(hook.run.end_ns, timing=Timing.INFERRED)
        return warmup.anchor
