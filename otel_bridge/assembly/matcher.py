"""This module pairs the end of a call with its start. It has no clock: all times are those of the events."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import StrEnum
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.times import SECOND

T = TypeVar("T")
DEFAULT_MAX_AGE_NS = 300 * SECOND  # few tool calls take five minutes; a source that knows better gives its own
_STALE_DEADLINES_ALLOWED = 64  # so that a matcher with few open calls does not rebuild its heap at every start


class By(StrEnum):
    """This says what paired an end with its start."""

    ID = "id"
    ALIAS = "alias"
    FALLBACK = "fallback"


@dataclass(frozen=True, slots=True)
class Match(Generic[T]):
    """A match is the call that an end belongs to, with the evidence for that."""

    call: T
    by: By
    other_candidates: int = 0  # how many other open calls the end would have fitted

    @property
    def guessed(self) -> bool:
        return self.by is By.FALLBACK


@dataclass(slots=True, eq=False)
class _MatcherEntry(Generic[T]):
    """This is an open call, with the keys under which it can be found."""

    call: T
    start_ns: int
    name: Hashable
    id: Hashable
    alias: Hashable


class Matcher(Generic[T]):
    """The matcher holds open calls, which may be any objects. Each comes back exactly once: matched, or as unfinished.

    An end is paired by the first of:

    1. `id`.
    2. `alias`, a weaker id that counts only among calls of the same `name`.
    3. The fallback, a guess: of the open calls with that `name`, the one that began nearest to `started_ns`, if the end
       says when it began, or else the oldest.

    A start and an end whose ids differ are never paired. An id or alias of None or "" is no id.

    `max_age_ns` is how long a call may stay open: a number, None for ever, or a function of the call that gives either.
    """

    def __init__(
        self, max_age_ns: int | Callable[[T], int | None] | None = DEFAULT_MAX_AGE_NS, limit: int = MAX_OPEN_CALLS
    ) -> None:
        self._max_age_ns = max_age_ns
        self._limit = limit
        # Each call gets a serial number, since the calls themselves need not be hashable or distinct.
        self._serials = count()
        self._open: dict[int, _MatcherEntry[T]] = {}
        self._by_id: dict[Hashable, int] = {}
        self._by_name: dict[Hashable, dict[int, _MatcherEntry[T]]] = {}
        self._deadlines: list[tuple[int, int]] = []  # a heap of times with serial numbers

    def __len__(self) -> int:
        return len(self._open)

    def start(
        self,
        call: T,
        time_ns: int,
        *,
        id: Hashable = None,
        alias: Hashable = None,
        name: Hashable = "",
    ) -> list[T]:
        """Open a call, and return those that it displaces: an open one with the same id, or the oldest at the limit."""
        entry = _MatcherEntry(call, time_ns, name, _given(id), _given(alias))
        serial = next(self._serials)
        displaced = []
        if entry.id in self._by_id:
            displaced.append(self._remove(self._by_id[entry.id]))
        if len(self._open) >= self._limit:
            oldest = next(iter(self._open))
            displaced.append(self._remove(oldest))
        self._open[serial] = entry
        self._by_name.setdefault(name, {})[serial] = entry
        if entry.id is not None:
            self._by_id[entry.id] = serial
        max_age_ns = self._max_age_ns(call) if callable(self._max_age_ns) else self._max_age_ns
        if max_age_ns is not None:
            self._add_deadline(time_ns + max_age_ns, serial)
        return displaced

    def finish(
        self,
        *,
        id: Hashable = None,
        alias: Hashable = None,
        name: Hashable = "",
        started_ns: int | None = None,
        fits: Callable[[T], bool] | None = None,
    ) -> Match[T] | None:
        """Take the call that this end belongs to. `fits` narrows the choice where no id decides."""
        id = _given(id)
        alias = _given(alias)
        if id in self._by_id:
            return Match(self._remove(self._by_id[id]), By.ID)
        candidates = {}
        for serial, entry in self._by_name.get(name, {}).items():
            ids_differ = id is not None and entry.id is not None
            if not ids_differ and (fits is None or fits(entry.call)):
                candidates[serial] = entry
        if not candidates:
            return None
        aliased = [serial for serial, entry in candidates.items() if alias is not None and entry.alias == alias]
        by = By.ALIAS if len(aliased) == 1 else By.FALLBACK
        # Without `started_ns`, the start that is nearest to 0 is the oldest.
        target_ns = started_ns or 0
        nearest = min(aliased or candidates, key=lambda serial: abs(candidates[serial].start_ns - target_ns))
        return Match(self._remove(nearest), by, len(candidates) - 1)

    def take(self, call: T, name: Hashable = "") -> None:
        """Take this very call, which the caller has paired by rules of its own. The newest are found soonest."""
        entries = reversed(self._by_name[name].items())
        self._remove(next(serial for serial, entry in entries if entry.call is call))

    def get(self, id: Hashable) -> T | None:
        """Return the open call with this id, which stays open."""
        serial = self._by_id.get(id)
        return None if serial is None else self._open[serial].call

    def calls(self, name: Hashable = None) -> list[T]:
        """List the open calls in the order of their arrival: all, or those of a name."""
        entries = self._open if name is None else self._by_name.get(name, {})
        return [entry.call for entry in entries.values()]

    def expire(self, now_ns: int, later_deadline: Callable[[T], int | None] = lambda call: None) -> list[T]:
        """Take the calls that are past their age at this event time, unless `later_deadline` gives them more time."""
        expired = []
        while self._deadlines and self._deadlines[0][0] < now_ns:
            _, serial = heappop(self._deadlines)
            if serial not in self._open:
                continue
            deadline_ns = later_deadline(self._open[serial].call)
            if deadline_ns is not None and deadline_ns >= now_ns:
                heappush(self._deadlines, (deadline_ns, serial))
            else:
                expired.append(self._remove(serial))
        return expired

    def close(self, only: Callable[[T], bool] | None = None) -> list[T]:
        """Take the open calls in the order of their arrival. `only` picks among them."""
        closed = []
        for serial, entry in list(self._open.items()):
            if only is None or only(entry.call):
                closed.append(self._remove(serial))
        return closed

    def _add_deadline(self, deadline_ns: int, serial: int) -> None:
        # The deadlines of finished calls stay in the heap until they are more than half of it.
        if len(self._deadlines) > 2 * len(self._open) + _STALE_DEADLINES_ALLOWED:
            self._deadlines = [(time_ns, each) for time_ns, each in self._deadlines if each in self._open]
            heapify(self._deadlines)
        heappush(self._deadlines, (deadline_ns, serial))

    def _remove(self, serial: int) -> T:
        entry = self._open.pop(serial)
        self._by_id.pop(entry.id, None)
        del self._by_name[entry.name][serial]
        if not self._by_name[entry.name]:
            del self._by_name[entry.name]
        return entry.call


def _given(id: Hashable) -> Hashable:
    """Return the id, with None for an empty one."""
    return None if id == "" else id
