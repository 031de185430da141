"""This module finds the faults that only `check` looks for, since they cost time on each row and change no span."""

from otel_bridge.model.findings import Rule
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow
from otel_bridge.sources.claude_code.assembly.scope import SessionScope


class RowChecks:
    """This reports rows that repeat, and responses that are out of order."""

    def __init__(self, scope: SessionScope) -> None:
        self._scope = scope
        self._times_by_uuid: dict[str, int] = {}
        self._last_response_ns = 0

    def is_repeat(self, row: TranscriptRow, *, is_main: bool) -> bool:
        """Check the next row, and say whether it was read before. `is_main` is false for the row of a subagent."""
        scope = self._scope
        if scope.is_playing_hooks:
            return False
        if row.uuid:
            if self._times_by_uuid.get(row.uuid) == row.time_ns:
                scope.report(Rule.DUPLICATE, f"this {row.type} row was recorded before")
                return True
            self._times_by_uuid.setdefault(row.uuid, row.time_ns)
        if is_main and row.type == "assistant" and row.time_ns:
            if row.time_ns < self._last_response_ns - SECOND:
                scope.report(Rule.OUT_OF_ORDER, "this response is stamped before the one it follows")
            self._last_response_ns = row.time_ns
        return False
