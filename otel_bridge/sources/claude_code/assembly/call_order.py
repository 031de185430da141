"""This module infers when a tool call began from the order of the results, since no row records that."""

from collections.abc import Mapping

from otel_bridge.sources.claude_code.assembly.calls import PendingCall


class CallOrder:
    """Follows the results of one conversation. Its methods take that conversation's open calls, the oldest first."""

    def __init__(self) -> None:
        self._previous_call: PendingCall | None = None
        self._previous_result_ns = 0
        self._serial_result_ns = 0  # The last call that ran alone ended then, while others were waiting for it.

    def start_afresh(self) -> None:
        """Note that a response begins or the turn ends, so that the next call has waited for no other."""
        self._previous_call = None

    def note_result(self, call: PendingCall, time_ns: int, open_calls: Mapping[str, PendingCall]) -> None:
        """Note the end of a call that is no longer among the open ones."""
        if open_calls and not call.may_overlap and call.written_ns <= next(iter(open_calls.values())).written_ns:
            self._serial_result_ns = time_ns
        self._previous_call = call
        self._previous_result_ns = time_ns

    def start_of(self, call: PendingCall, open_calls: Mapping[str, PendingCall]) -> int:
        """Return when a call was written or, if it had to wait for the one before, when that ended."""
        previous = self._previous_call
        if previous is None or self._previous_result_ns <= call.written_ns or previous.written_ns > call.written_ns:
            return call.written_ns
        overtook_an_older_call = bool(open_calls) and next(iter(open_calls)) != call.key
        if overtook_an_older_call or (call.may_overlap and previous.may_overlap):
            # Calls that run side by side have still waited for one before them that ran alone.
            is_held_up = self._serial_result_ns > call.written_ns and call.may_overlap
            return self._serial_result_ns if is_held_up else call.written_ns
        return self._previous_result_ns
