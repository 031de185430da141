"""Spans for frameworks that offer only a "before" and an "after" callback."""

import atexit
import os
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from time import time_ns
from typing import Literal

from otel_bridge.assembly.matcher import Matcher
from otel_bridge.faults.guard import Guard
from otel_bridge.instrument.call import Call, abandon, begin, context_of, end, record_input
from otel_bridge.instrument.site import Site
from otel_bridge.model import names
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.span import GUESS, Kind, Timing
from otel_bridge.model.times import SECOND, parse_time

CallKind = Literal["round", "agent", "step", "tool", "function"]
Time = datetime | float | str | None
_PAIRING = Guard("pairing the start and the end of a call")
_READING_TIME = Guard("reading the `time` of a call, so the present is used")
_busy: set["Calls"] = set()  # those with open calls; a server may make one for each request


@dataclass(slots=True)
class _Open:
    call: Call
    name: str
    start_ns: int
    pid: int


class Calls:
    """Pairs `start` and `finish` into spans. Threads may share it, and its methods never raise.

    A call that is still open `max_age` seconds after its start ends as unfinished, at the next `start` or `finish`.
    `max_age` may be None, for never, or a function of the call's name. Age goes by the events' `time`.
    """

    def __init__(self, max_age: float | Callable[[str], float | None] | None = 300) -> None:
        self._max_age = max_age
        self._matcher: Matcher[_Open] = Matcher(self._max_age_ns)
        self._lock = threading.RLock()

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
        """The span goes under the open call `parent_id`, or else under the current span. `time` is now by default."""
        with _PAIRING:
            (now_ns, is_misread) = _time_ns(time)
            name = str(name)
            id = _text(id)
            with self._lock:
                parent = self._matcher.get(_text(parent_id))
            call = begin(_site(kind, name, id), context_of(parent.call) if parent else None, now_ns)
            if call is None:
                return
            if is_misread:
                call.span.set_attribute(names.TIMING, Timing.INFERRED.value)
            record_input(call, arguments)
            with self._lock:
                unfinished = self._matcher.expire(now_ns)
                unfinished += self._matcher.start(_Open(call, name, now_ns, os.getpid()), now_ns, id=id, name=name)
                _busy.add(self)
            _close_at_exit()
            _abandon(unfinished)

    def finish(
        self,
        name: str = "",
        *,
        id: Hashable = None,
        result: object = None,
        error: BaseException | str | None = None,
        time: Time = None,
    ) -> None:
        """End the call with this `id`. Failing that, the oldest open call with this `name`, marked as a guess."""
        with _PAIRING:
            (now_ns, is_misread) = _time_ns(time)
            name = str(name)
            id = _text(id)
            with self._lock:
                match = self._matcher.finish(id=id, name=name)
                unfinished = self._matcher.expire(now_ns)
                if not self._matcher:
                    _busy.discard(self)
            _abandon(unfinished)
            call = match.call.call if match else begin(_site("tool", name or "unknown", id), None, now_ns)
            if call is None:
                return
            if match is None or now_ns < match.call.start_ns:
                call.span.set_attribute(names.TIMING, Timing.UNKNOWN.value)
            elif is_misread:
                call.span.set_attribute(names.TIMING, Timing.INFERRED.value)
            if match is not None and match.guessed:
                call.span.set_attribute(names.MATCH, GUESS)
            call.set_result(result)
            end(call, error, max(now_ns, match.call.start_ns) if match else now_ns)

    def close(self) -> None:
        """End every open call as unfinished. This also happens at exit."""
        with _PAIRING:
            with self._lock:
                unfinished = self._matcher.close()
                _busy.discard(self)
            _abandon(unfinished)

    def _max_age_ns(self, call: _Open) -> int | None:
        with _PAIRING:
            seconds = self._max_age(call.name) if callable(self._max_age) else self._max_age
            return None if seconds is None or seconds == float("inf") else int(seconds * SECOND)
        return None


@cache
def _close_at_exit() -> None:
    """Called only once there is a provider, so that this runs before that shuts down."""
    atexit.register(_close_busy)


def _close_busy() -> None:
    for calls in list(_busy):
        calls.close()


def _site(kind: str, name: str, id: object) -> Site:
    return Site(Kind(kind), name, {names.TOOL_CALL_ID: id} if kind == Kind.TOOL else {})


def _abandon(calls: list[_Open]) -> None:
    for each in reversed(calls):
        if each.pid == os.getpid():  # a forked child leaves the parent's calls to the parent
            abandon(each.call, each.start_ns)


def _text(id: Hashable) -> str | None:
    """So that a UUID in one callback is the same id as its text in the other."""
    return None if id is None else str(id) or None


def _time_ns(time: Time) -> tuple[int, bool]:
    """With whether the present stands in for a time that cannot be read."""
    if time is not None:
        with _READING_TIME:
            if (given_ns := parse_time(time)) is None:
                raise BridgeError("it is no datetime, ISO text or time since the epoch")
            return given_ns, False
    return time_ns(), time is not None
