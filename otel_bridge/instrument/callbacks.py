"""`Calls` makes spans for frameworks that offer only a "before" and an "after" callback."""

import atexit
import math
import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from time import time_ns
from typing import Literal

from otel_bridge.assembly.matcher import Matcher
from otel_bridge.faults.guard import Guard
from otel_bridge.faults.locks import ForkSafeLock
from otel_bridge.instrument.call import Call, abandon_call, context_of, end_call, record_input, start_call
from otel_bridge.instrument.template import SpanTemplate
from otel_bridge.model import names
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.span import GUESS, Kind, Timing
from otel_bridge.model.times import SECOND, parse_time

CallKind = Literal["round", "agent", "step", "tool", "function"]
Time = datetime | float | str | None

_PAIRING = Guard("pairing the start and the end of a call")
_READING_TIME = Guard("reading the `time` of a call, so the present is used")

# These are closed at exit. The idle ones are not kept, since a server may make a `Calls` for each request.
_with_open_calls: set["Calls"] = set()


@dataclass(slots=True)
class _StartedCall:
    """This call has had its "before" callback, in the process `pid`, and waits for its "after"."""

    call: Call
    name: str
    start_ns: int
    pid: int


class Calls:
    """`Calls` pairs `start` and `finish` into spans. Threads may share it, and its methods never raise.

    A call that is still open `max_age` seconds after its start ends as unfinished, at the next `start` or `finish`.
    `max_age` may be None, for never, or a function of the call's name. Age goes by the events' `time`.
    """

    def __init__(self, max_age: float | Callable[[str], float | None] | None = 300) -> None:
        self._max_age = max_age
        self._matcher: Matcher[_StartedCall] = Matcher(self._max_age_ns)
        self._lock = ForkSafeLock()

    def start(
        self,
        name: str,
        *,
        id: Hashable = None,
        parent_id: Hashable = None,
        kind: CallKind = "tool",
        arguments: object = None,
        time: Time = None,
    ) -> None:
        """Start a span under the open call `parent_id`, or else under the current span. `time` is now by default."""
        with _PAIRING:
            start_ns, is_inferred = _resolve_time(time)
            name = str(name)
            call_id = _id_as_text(id)
            with self._lock.current:
                parent = self._matcher.get(_id_as_text(parent_id))

            parent_context = context_of(parent.call) if parent else None
            call = start_call(_make_template(Kind(kind), name, call_id), parent_context, start_ns)
            if call is None:
                return

            if is_inferred:
                call.span.set_attribute(names.TIMING, Timing.INFERRED.value)
            record_input(call, arguments)

            started = _StartedCall(call, name, start_ns, os.getpid())
            with self._lock.current:
                unfinished = self._matcher.expire(start_ns)
                unfinished += self._matcher.start(started, start_ns, id=call_id, name=name)
                _with_open_calls.add(self)
            _register_exit_handler()
            _abandon_all(unfinished)

    def finish(
        self,
        name: str = "",
        *,
        id: Hashable = None,
        result: object = None,
        error: BaseException | str | None = None,
        time: Time = None,
    ) -> None:
        """End the call with this `id`, or else the oldest open call with this `name`, which is marked as a guess."""
        with _PAIRING:
            end_ns, is_inferred = _resolve_time(time)
            name = str(name)
            call_id = _id_as_text(id)
            with self._lock.current:
                match = self._matcher.finish(id=call_id, name=name)
                unfinished = self._matcher.expire(end_ns)
                if not self._matcher:
                    _with_open_calls.discard(self)
            _abandon_all(unfinished)

            if match is None:
                _finish_without_start(name, call_id, result, error, end_ns)
                return

            started = match.call
            span = started.call.span
            if end_ns < started.start_ns:
                end_ns = started.start_ns
                span.set_attribute(names.TIMING, Timing.UNKNOWN.value)
            elif is_inferred:
                span.set_attribute(names.TIMING, Timing.INFERRED.value)
            if match.guessed:
                span.set_attribute(names.MATCH, GUESS)

            started.call.set_result(result)
            end_call(started.call, error, end_ns)

    def close(self) -> None:
        """End every open call as unfinished. This also happens at exit."""
        with _PAIRING:
            with self._lock.current:
                unfinished = self._matcher.close()
                _with_open_calls.discard(self)
            _abandon_all(unfinished)

    def _max_age_ns(self, started: _StartedCall) -> int | None:
        """Return how long a call may stay open. None means for ever, which is also the answer if `max_age` fails."""
        with _PAIRING:
            seconds = self._max_age(started.name) if callable(self._max_age) else self._max_age
            if seconds is not None and seconds != math.inf:
                return int(seconds * SECOND)
        return None


def _finish_without_start(
    name: str, call_id: str | None, result: object, error: BaseException | str | None, end_ns: int
) -> None:
    """Make a span of no length for an "after" that fits no open call."""
    call = start_call(_make_template(Kind.TOOL, name or "unknown", call_id), None, end_ns)
    if call is not None:
        call.span.set_attribute(names.TIMING, Timing.UNKNOWN.value)
        call.set_result(result)
        end_call(call, error, end_ns)


@cache
def _register_exit_handler() -> None:
    """Have the open calls ended at exit. Only the first use does anything.

    Exit handlers run in reverse order. Call this once there is a provider, so that ours runs before that shuts down.
    """
    atexit.register(_close_all)


def _close_all() -> None:
    for calls in list(_with_open_calls):
        calls.close()


def _make_template(kind: Kind, name: str, call_id: str | None) -> SpanTemplate:
    extra_attributes = {names.TOOL_CALL_ID: call_id} if kind is Kind.TOOL else {}
    return SpanTemplate(kind, name, extra_attributes)


def _abandon_all(unfinished: list[_StartedCall]) -> None:
    """End the calls as unfinished, the newest first, so that children end before their parents."""
    for started in reversed(unfinished):
        if started.pid == os.getpid():  # A forked child leaves its parent's calls to the parent.
            abandon_call(started.call, started.start_ns)


def _id_as_text(call_id: Hashable) -> str | None:
    """Return the id as text, so that a UUID in one callback is the same id as its text in the other."""
    if call_id is None:
        return None
    return str(call_id) or None


def _resolve_time(time: Time) -> tuple[int, bool]:
    """Return the time in nanoseconds, and whether the present had to stand in for a time that cannot be read."""
    if time is None:
        return time_ns(), False

    with _READING_TIME:
        parsed_ns = parse_time(time)
        if parsed_ns is None:
            raise BridgeError("it is no datetime, ISO text or time since the epoch")
        return parsed_ns, False
    return time_ns(), True
