"""Pairs the end of a call with its start. It has no clock: all times are those of the events."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import StrEnum
from heapq import heapify, heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.times import SECOND

T = TypeVar("T")
DEFAULT_MAX_AGE_NS = 300 * SECOND


class By(StrEnum):
    ID = "id"
    ALIAS = "alias"
    FALLBACK = "fallback"


@dataclass(frozen=True, slots=True)
class Match(Generic[T]):
    call: T
    by: By
    rivals: int = 0  # other open calls that the end would have fitted

    @property
    def guessed(self) -> bool:
        return self.by is By.FALLBACK


@dataclass(slots=True, eq=False)
class _Open(Generic[T]):
    call: T
    start_ns: int
    name: Hashable
    id: Hashable
    alias: Hashable


class Matcher(Generic[T]):
    """Holds open calls, which may be any objects. Each comes back exactly once: matched, or as unfinished.

    An end is paired by the first of:

    1. `id`.
    2. `alias`, a weaker id that counts only among calls of the same `name`.
    3. The fallback, a guess: of the open calls with that `name`, the one that began nearest to `started_ns`, if the end
       says when it began, or else the oldest.

    Halves whose ids differ are never paired. An id or alias of None or "" is no id.

    `max_age_ns` is how long a call may stay open: a number, None for ever, or a function of the call that gives either.
    """

    def __init__(
        self, max_age_ns: int | Callable[[T], int | None] | None = DEFAULT_MAX_AGE_NS, limit: int = MAX_OPEN_CALLS
    ) -> None:
        self._max_age_ns = max_age_ns
        self._limit = limit
        self._serials = count()
        self._open: dict[int, _Open[T]] = {}
        self._by_id: dict[Hashable, int] = {}
        self._by_name: dict[Hashable, dict[int, _Open[T]]] = {}
        self._deadlines: list[tuple[int, int]] = []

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
        """Returns the calls that this one displaces: an open one with the same id, or the oldest at the limit."""
        entry = _Open(call, time_ns, name, _given(id), _given(alias))
        serial = next(self._serials)
        same = self._by_id.get(entry.id)
        displaced = [] if same is None else [self._remove(same)]
        if len(self._open) >= self._limit:
            displaced.append(self._remove(next(iter(self._open))))
        self._open[serial] = self._by_name.setdefault(name, {})[serial] = entry
        if entry.id is not None:
            self._by_id[entry.id] = serial
        max_age_ns = self._max_age_ns(call) if callable(self._max_age_ns) else self._max_age_ns
        if max_age_ns is not None:
            if len(self._deadlines) > 2 * len(self._open) + 64:
                self._deadlines = [each for each in self._deadlines if each[1] in self._open]
                heapify(self._deadlines)
            heappush(self._deadlines, (time_ns + max_age_ns, serial))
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
        if (serial := self._by_id.get(id)) is not None:
            return Match(self._remove(serial), By.ID)
        candidates = {
            serial: entry
            for serial, entry in self._by_name.get(name, {}).items()
            if (id is None or entry.id is None) and (fits is None or fits(entry.call))
        }
        if not candidates:
            return None
        aliased = [serial for serial, entry in candidates.items() if alias is not None and entry.alias == alias]
        by = By.ALIAS if len(aliased) == 1 else By.FALLBACK
        serial = min(aliased or candidates, key=lambda each: abs(candidates[each].start_ns - (started_ns or 0)))
        return Match(self._remove(serial), by, len(candidates) - 1)

    def get(self, id: Hashable) -> T | None:
        """The open call with this id, which stays open."""
        serial = self._by_id.get(id)
        return None if serial is None else self._open[serial].call

    def calls(self, name: Hashable = None) -> list[T]:
        """The open calls in the order of their arrival: all, or those of a name."""
        return [entry.call for entry in (self._open if name is None else self._by_name.get(name, {})).values()]

    def expire(self, now_ns: int) -> list[T]:
        """Take the calls that are past their age at this event time."""
        expired = []
        while self._deadlines and self._deadlines[0][0] < now_ns:
            _, serial = heappop(self._deadlines)
            if serial in self._open:
                expired.append(self._remove(serial))
        return expired

    def close(self, only: Callable[[T], bool] | None = None) -> list[T]:
        """Take the open calls in the order of their arrival. `only` picks among them."""
        return [self._remove(serial) for serial in list(self._open) if only is None or only(self._open[serial].call)]

    def _remove(self, serial: int) -> T:
        entry = self._open.pop(serial)
        self._by_id.pop(entry.id, None)
        del self._by_name[entry.name][serial]
        if not self._by_name[entry.name]:
            del self._by_name[entry.name]
        return entry.call


def _given(id: Hashable) -> Hashable:
    return None if id == "" else id
