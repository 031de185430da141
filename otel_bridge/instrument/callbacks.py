"""`Calls` makes spans for frameworks that offer only a "before" and an "after" callback."""

import atexit
import logging
import math
import os
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from time import time_ns
from typing import Literal

from opentelemetry.context import Context

from otel_bridge.assembly.matcher import Matcher
from otel_bridge.faults.guard import Guard
from otel_bridge.faults.locks import ForkSafeLock
from otel_bridge.faults.rate_limit import OnceAMinute
from otel_bridge.instrument.call import (
    Call,
    abandon_call,
    context_of,
    end_call,
    record_attributes,
    record_input,
    start_call,
)
from otel_bridge.instrument.template import SpanTemplate
from otel_bridge.model import names
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import GUESS, Kind, Timing
from otel_bridge.model.times import SECOND, parse_time

CallKind = Literal["round", "agent", "model", "step", "tool", "function"]
Time = datetime | float | str | None

_PAIRING = Guard("pairing the start and the end of a call")
_READING_TIME = Guard("reading the `time` of a call, so the present is used")

_warn = OnceAMinute(logging.getLogger("otel_bridge").warning)

_REMEMBERED_EXPIRED_CALLS = 1000

# These are closed at exit. The idle ones are not kept, since a server may make a `Calls` for each request.
_with_open_calls: set["Calls"] = set()


@dataclass(slots=True, eq=False)
class _StartedCall:
    """This call has had its "before" callback, in the process `pid`, and waits for its "after"."""

    call: Call
    id: str | None
    start_ns: int
    pid: int
    max_age_ns: int | None
    parent: "_StartedCall | None"
    last_heard_ns: int  # This is the latest start or finish of the call or of any below it.
    open_children: set["_StartedCall"] = field(default_factory=set)

    def note_activity(self, time_ns: int) -> None:
        """Note a sign of life for this call and for those above it."""
        call: _StartedCall | None = self
        while call is not None and call.last_heard_ns < time_ns:
            call.last_heard_ns = time_ns
            call = call.parent

    def deadline_ns(self, now_ns: int) -> int:
        """Return until when the call may stay open, which is at least as long as any open call below it may."""
        deadline_ns = 0
        calls = [self]
        for call in calls:  # The list grows while it is walked.
            if call.max_age_ns is None:
                return now_ns + (self.max_age_ns or 0)  # It is asked again then.
            deadline_ns = max(deadline_ns, call.last_heard_ns + call.max_age_ns)
            calls += call.open_children
        return deadline_ns

    def leave_parent(self) -> None:
        if self.parent is not None:
            self.parent.open_children.discard(self)


class Calls:
    """`Calls` pairs `start` and `finish` into spans. Threads may share it, and its methods never raise.

    A call ends as unfinished once nothing was heard of it or of the calls below it for `max_age` seconds, at the next
    `start` or `finish`. `max_age` may be None, for never, or a function of the call's name. Age goes by `time`.
    """

    def __init__(self, max_age: float | Callable[[str], float | None] | None = 300) -> None:
        self._max_age = max_age
        self._matcher: Matcher[_StartedCall] = Matcher(lambda started: started.max_age_ns)
        # A call that has expired may only be slow, and its late children still belong under it.
        self._expired_contexts: Recent[str | None, Context] = Recent(_REMEMBERED_EXPIRED_CALLS)
        self._lock = ForkSafeLock()

    def start(
        self,
        name: str,
        *,
        id: Hashable = None,
        parent_id: Hashable = None,
        kind: CallKind = "tool",
        arguments: object = None,
        prompt: str | None = None,
        session: str | None = None,
        provider: str | None = None,
        attributes: Mapping[str, object] | None = None,
        time: Time = None,
    ) -> None:
        """Start a span under the open call `parent_id`, or else under the current span. `time` is now by default.

        The `name` of a model call is its model. The calls below this one carry its `session` too.
        """
        with _PAIRING:
            start_ns, is_inferred = _resolve_time(time)
            name = str(name)
            call_id = _id_as_text(id)
            parent_key = _id_as_text(parent_id)
            with self._lock.current:
                parent = self._matcher.get(parent_key)
                parent_context = context_of(parent.call) if parent else self._expired_contexts.get(parent_key)

            call = start_call(_make_template(Kind(kind), name, call_id, session, provider), parent_context, start_ns)
            if call is None:
                return

            if is_inferred:
                call.span.set_attribute(names.TIMING, Timing.INFERRED.value)
            record_input(call, arguments if prompt is None else prompt)
            record_attributes(call, attributes)

            started = _StartedCall(call, call_id, start_ns, os.getpid(), self._max_age_ns(name), parent, start_ns)
            with self._lock.current:
                if parent is not None:
                    parent.open_children.add(started)
                    parent.note_activity(start_ns)
                unfinished = self._expire(start_ns)
                self._expired_contexts.pop(call_id)
                for displaced in self._matcher.start(started, start_ns, id=call_id, name=name):
                    displaced.leave_parent()
                    unfinished.append(displaced)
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
        usage: object = None,
        attributes: Mapping[str, object] | None = None,
        time: Time = None,
    ) -> None:
        """End the call with this `id`, or else the oldest open call with this `name`, which is marked as a guess.

        `usage` is what `Call.set_usage` takes, or a dict of its keywords.
        """
        with _PAIRING:
            end_ns, is_inferred = _resolve_time(time)
            name = str(name)
            call_id = _id_as_text(id)
            with self._lock.current:
                match = self._matcher.finish(id=call_id, name=name)
                has_expired = match is None and call_id in self._expired_contexts
                if match is not None:
                    match.call.note_activity(end_ns)
                    match.call.leave_parent()
                unfinished = self._expire(end_ns)
                if not self._matcher:
                    _with_open_calls.discard(self)
            _abandon_all(unfinished)

            if has_expired and usage is None:
                _warn("otel_bridge has ended a call as unfinished that was only slow. Give Calls a larger max_age.")
                return

            if match is None:
                parent_context = self._expired_contexts.get(call_id)
                template = _make_template(Kind.TOOL if usage is None else Kind.MODEL, name or "unknown", call_id)
                call = start_call(template, parent_context, end_ns)
                if call is None:
                    return
                call.span.set_attribute(names.TIMING, Timing.UNKNOWN.value)
            else:
                call = match.call.call
                if end_ns < match.call.start_ns:
                    end_ns = match.call.start_ns
                    call.span.set_attribute(names.TIMING, Timing.UNKNOWN.value)
                elif is_inferred:
                    call.span.set_attribute(names.TIMING, Timing.INFERRED.value)
                if match.guessed:
                    call.span.set_attribute(names.MATCH, GUESS)

            call.set_result(result)
            if usage is not None:
                call.set_usage(usage)
            record_attributes(call, attributes)
            end_call(call, error, end_ns)

    def close(self) -> None:
        """End every open call as unfinished. This also happens at exit."""
        with _PAIRING:
            with self._lock.current:
                unfinished = self._matcher.close()
                _with_open_calls.discard(self)
            _abandon_all(unfinished)

    def _expire(self, now_ns: int) -> list[_StartedCall]:
        """Take the calls that are past their age. Call this with the lock held."""
        expired = self._matcher.expire(now_ns, lambda started: started.deadline_ns(now_ns))
        for started in expired:
            started.leave_parent()
            if started.id is not None:
                self._expired_contexts[started.id] = context_of(started.call)
        return expired

    def _max_age_ns(self, name: str) -> int | None:
        """Return how long a call may stay open. None means for ever, which is also the answer if `max_age` fails."""
        with _PAIRING:
            seconds = self._max_age(name) if callable(self._max_age) else self._max_age
            if seconds is not None and seconds != math.inf:
                return int(seconds * SECOND)
        return None


@cache
def _register_exit_handler() -> None:
    """Have the open calls ended at exit. Only the first use does anything.

    Exit handlers run in reverse order. Call this once there is a provider, so that ours runs before that shuts down.
    """
    atexit.register(_close_all)


def _close_all() -> None:
    for calls in list(_with_open_calls):
        calls.close()


def _make_template(
    kind: Kind, name: str, call_id: str | None, session: str | None = None, provider: str | None = None
) -> SpanTemplate:
    extra_attributes = {
        names.TOOL_CALL_ID: call_id if kind is Kind.TOOL else None,
        names.SESSION_ID: session,
        names.CONVERSATION_ID: session,
        names.PROVIDER: provider,
    }
    return SpanTemplate(kind, name, extra_attributes)


def _abandon_all(unfinished: list[_StartedCall]) -> None:
    """End the calls as unfinished, the newest first, so that children end before their parents."""
    oldest_first = sorted(unfinished, key=lambda started: started.start_ns)
    for started in reversed(oldest_first):
        if started.pid == os.getpid():  # A forked child leaves its parent's calls to the parent.
            abandon_call(started.call, started.last_heard_ns)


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
