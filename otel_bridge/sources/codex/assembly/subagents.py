"""This module puts each turn of a subagent under the call that caused it.

A subagent names the turn that caused it at most, and never the call. The call names the subagent, but often only
after that has begun to work. So a *launch* is noted when its call is made, and is linked to its thread later.
"""

from typing import Any

import msgspec

from otel_bridge.assembly.builder import AgentRun, Anchor, SpanBuilder
from otel_bridge.model import ids

_LAUNCHES_KEPT = 8  # for each subagent; input that a running turn has taken up leaves a launch unused


class Launch(msgspec.Struct, eq=False):
    """This is a tool call that can start a turn of a subagent."""

    anchor: Anchor
    time_ns: int
    turn_id: str
    is_spawn: bool


class SubagentTurn(msgspec.Struct, eq=False):
    """This is a turn of a subagent that waits for its parent."""

    thread_id: str
    run: AgentRun
    parent_turn_id: str
    expects_call: bool
    fallback: Anchor | None  # It goes here if no call is found.
    fallback_is_guess: bool


class Subagents:
    """Matches the launches of one session with the turns of its subagents."""

    def __init__(self) -> None:
        self.unplaced: list[SubagentTurn] = []
        self._unlinked: list[Launch] = []
        self._by_thread: dict[str, list[Launch]] = {}

    def add_launch(self, launch: Launch) -> None:
        self._unlinked.append(launch)

    def link(self, launch: Launch, thread_ids: list[str]) -> None:
        """Say which threads a launch is for. A call that failed, or never ended, is for none."""
        if launch not in self._unlinked:
            return
        self._unlinked.remove(launch)
        for thread_id in thread_ids:
            earlier = self._by_thread.get(thread_id, [])
            self._by_thread[thread_id] = [*earlier, launch][-_LAUNCHES_KEPT:]
        self.place()

    def add_turn(self, turn: SubagentTurn) -> None:
        self.unplaced.append(turn)
        self.place()

    def place(self) -> None:
        """Place each turn whose parent cannot change any more."""
        self.unplaced = [turn for turn in self.unplaced if not self._try_to_place(turn)]

    def save(self) -> dict[str, list[list[Any]]]:
        return {
            thread_id: [[each.anchor.save(), each.time_ns, each.turn_id, each.is_spawn] for each in launches]
            for thread_id, launches in self._by_thread.items()
        }

    def restore(self, saved: dict[str, list[list[Any]]], builder: SpanBuilder) -> None:
        for thread_id, launches in saved.items():
            self._by_thread[thread_id] = [Launch(builder.restore_anchor(anchor), *rest) for anchor, *rest in launches]

    def _try_to_place(self, turn: SubagentTurn) -> bool:
        start_ns = turn.run.start_ns
        earlier = [launch for launch in self._by_thread.get(turn.thread_id, []) if launch.time_ns <= start_ns]
        candidates = [launch for launch in earlier if turn.parent_turn_id in ("", launch.turn_id)]
        if candidates and candidates[0].is_spawn:
            return self._place_under(turn, candidates[0], used=candidates[:1])
        if turn.expects_call and any(launch.time_ns <= start_ns for launch in self._unlinked):
            return False
        if candidates:
            return self._place_under(turn, candidates[-1], used=earlier)
        if turn.expects_call and not turn.run.closed:
            return False  # A call that a script has made is recorded only when it is over.
        self._place_without_call(turn)
        return True

    def _place_under(self, turn: SubagentTurn, launch: Launch, used: list[Launch]) -> bool:
        unused = [other for other in self._by_thread.pop(turn.thread_id) if other not in used]
        if unused:
            self._by_thread[turn.thread_id] = unused
        if not turn.run.place_under(launch.anchor):
            self._place_without_call(turn)
        return True

    def _place_without_call(self, turn: SubagentTurn) -> None:
        if turn.fallback is None or not turn.run.place_under(turn.fallback, is_guess=turn.fallback_is_guess):
            turn.run.place_alone(ids.trace_id(turn.run.span_id.hex()))
