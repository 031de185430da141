"""This module holds a tool result whose call has not been read. Claude Code sometimes writes the result first."""

from collections.abc import Callable
from typing import NamedTuple

from otel_bridge.model.findings import Location
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow
from otel_bridge.sources.claude_code.assembly.scope import SessionScope
from otel_bridge.sources.claude_common.messages import ContentBlock


class _HeldResult(NamedTuple):
    """This is a result, and the place where it was read."""

    row: TranscriptRow
    block: ContentBlock
    time_ns: int
    location: Location


class EarlyResults:
    """This gives each result to `take` when its call has been read, or when that call can no longer come."""

    def __init__(self, scope: SessionScope, take: Callable[[TranscriptRow, ContentBlock, int], None]) -> None:
        self.held: dict[str, _HeldResult] = {}
        self._scope = scope
        self._take = take

    def hold(self, row: TranscriptRow, block: ContentBlock, time_ns: int) -> None:
        if len(self.held) >= MAX_OPEN_CALLS:
            self.release_all()
        self.held.setdefault(block.tool_use_id, _HeldResult(row, block, time_ns, self._scope.location))

    def release(self, call_id: str) -> None:
        """Pass on the result of a call, if it is held."""
        result = self.held.pop(call_id, None)
        if result is not None:
            location = self._scope.location
            self._scope.location = result.location
            self._take(result.row, result.block, result.time_ns)
            self._scope.location = location

    def release_before(self, time_ns: int, blocks: list[ContentBlock]) -> None:
        """Give up on the results that are older than a row of a response, unless their calls are in that row."""
        call_ids = {block.id for block in blocks}
        for call_id, result in list(self.held.items()):
            if result.time_ns < time_ns and call_id not in call_ids:
                self.release(call_id)

    def release_all(self) -> None:
        for call_id in list(self.held):
            self.release(call_id)
