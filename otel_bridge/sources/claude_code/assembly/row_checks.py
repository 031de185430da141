"""Faults that only `check` looks for, since they are found row by row and change no span."""

from otel_bridge.model.findings import Rule
from otel_bridge.model.recent import Recent
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow
from otel_bridge.sources.claude_code.assembly.scope import Scope

_ROWS_REMEMBERED = 1000  # beyond that, repeated prompts, responses and calls are still caught


class RowChecks:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._times: Recent[str, int] = Recent(_ROWS_REMEMBERED)  # by row uuid
        self._response_ns = 0  # of the main agent's latest response

    def is_repeat(self, row: TranscriptRow, *, is_main: bool) -> bool:
        """Reports a repeated row, and a response that is out of order."""
        scope = self._scope
        if scope.is_playing_hooks:
            return False
        if row.uuid and self._times.claim(row.uuid, row.time_ns) == row.time_ns:
            scope.report(Rule.DUPLICATE, f"this {row.type} row was recorded before")
            return True
        if is_main and row.type == "assistant" and row.time_ns:
            if row.time_ns < self._response_ns - SECOND:
                scope.report(Rule.OUT_OF_ORDER, "this response is stamped before the one it follows")
            self._response_ns = row.time_ns
        return False
