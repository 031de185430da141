"""A fork or a subagent can begin with a copy of its parent's history, under new timestamps. This tells it apart."""

from otel_bridge.model.times import SECOND
from otel_bridge.sources.codex.assembly.headers import Header, time_of_id
from otel_bridge.sources.codex.assembly.records import Line, Payload

_LONGEST_PAUSE_IN_A_COPY = SECOND  # A copy is written at once, and a person needs longer for the next prompt.


class CopyFilter:
    """Follows the start of one file, and says which of its lines are copies."""

    def __init__(self, header: Header) -> None:
        self.is_done = False  # No more lines can be copies.
        self._header = header
        # A copy begins with the parent's header, but Codex's migration takes that out.
        self._is_in_copy = header.is_fork and not (header.parent_id or header.continues_history)
        self._has_turn_ids = False
        self._last_ns = 0

    def is_copy(self, line: Line, payload: Payload, time_ns: int) -> bool:
        """Take the next line. The ids of turns decide if they can, then the header's ordinal, and then a pause."""
        header = self._header
        pause_ns = time_ns - (self._last_ns or time_ns)
        self._last_ns = time_ns
        if line.type == "session_meta":
            self._is_in_copy |= payload.id != header.thread_id
        elif payload.type == "task_started" and (is_older := self._is_older(payload.turn_id or "")) is not None:
            self._has_turn_ids = True
            self._is_in_copy = is_older
            self.is_done = not is_older
        elif not self._has_turn_ids:
            # The ordinal alone would not do, since the migration counts all of a subagent's file as inherited.
            if header.first_own_ordinal and line.ordinal is not None:
                self._is_in_copy &= line.ordinal < header.first_own_ordinal
            else:
                self._is_in_copy &= pause_ns <= _LONGEST_PAUSE_IN_A_COPY
            self.is_done = not self._is_in_copy and (not header.is_fork or payload.is_prompt)
        return self._is_in_copy

    def _is_older(self, turn_id: str) -> bool | None:
        """Say whether a turn began before this thread, if their ids tell."""
        turn_ns = time_of_id(turn_id)
        thread_ns = time_of_id(self._header.thread_id)
        if turn_ns is None or thread_ns is None or not (self._is_in_copy or self._header.is_fork):
            return None
        return turn_ns < thread_ns
