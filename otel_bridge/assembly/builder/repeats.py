"""This module sizes the result of each tool call, and notices a call that is repeated to no purpose.

Calls are compared by checksums, which stay in memory. Only counts and span ids become attributes.
"""

from typing import Any
from zlib import crc32

import msgspec

from otel_bridge.assembly.builder.effects import Effect
from otel_bridge.assembly.builder.operations import ToolExecution
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Outcome

_FAILURES = (Outcome.ERROR, Outcome.DENIED)
_NEVER_COMPARED = (Effect.POLLS, Effect.STARTS_BACKGROUND)
_CHANGES = Effect.CHANGES  # Python 3.11 is slow to find a member of an enum.
_NULL = msgspec.Raw(b"null")


class _Series(msgspec.Struct, gc=False):
    """These are the calls with the same arguments since anything last changed."""

    first_span_id: bytes
    result_checksum: int
    same_results: int = 1
    failures: int = 0


class RepeatWatch:
    """Compares the tool calls of one run with those before them."""

    def __init__(self) -> None:
        self._series: dict[tuple[str, int, int], _Series] = {}
        self._has_background_work = False

    def observe(self, call: ToolExecution, attributes: Attributes) -> None:
        """Take the next call, and add the size of its result and how often it has been repeated."""
        result = _as_bytes(call.result)
        if result:
            attributes[names.RESULT_BYTES] = len(result)
        arguments = _as_bytes(call.command or call.arguments)
        if not (result and arguments) or call.effect in _NEVER_COMPARED:
            if call.effect is Effect.STARTS_BACKGROUND:
                self._has_background_work = True
            if call.effect is not Effect.READS:
                self._series.clear()
            return

        key = (call.name, len(arguments), crc32(arguments))
        result_checksum = crc32(result)
        has_failed = call.status.outcome in _FAILURES
        series = self._series.get(key)
        is_same_result = series is not None and series.result_checksum == result_checksum
        if series is None or not (is_same_result or (has_failed and series.failures)):
            if call.effect is _CHANGES:
                self._series.clear()
            self._series[key] = _Series(call.span_id, result_checksum, failures=int(has_failed))
            return
        if self._has_background_work and call.effect is Effect.READS:
            return  # The agent is looking how far that work has come.

        series.result_checksum = result_checksum
        series.same_results = series.same_results + 1 if is_same_result else 1
        series.failures = series.failures + 1 if has_failed else 0
        attributes[names.REPEAT_OF] = series.first_span_id.hex()
        if series.same_results > 1:
            attributes[names.SAME_RESULTS] = series.same_results
        if series.failures > 1:
            attributes[names.FAILURES_IN_A_ROW] = series.failures


def _as_bytes(value: Any) -> bytes:
    """Return a value as JSON. An absent one gives no bytes."""
    if type(value) is msgspec.Raw:
        return b"" if value == _NULL else value
    if value is None:
        return b""
    if isinstance(value, str):
        return f'"{value}"'.encode(errors="replace")
    return str(value).encode(errors="replace")
