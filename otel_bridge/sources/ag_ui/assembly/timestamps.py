"""Finds the real times in a recording, if it has any."""

from collections.abc import Callable, Sequence
from datetime import tzinfo
from itertools import pairwise

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import number
from otel_bridge.model.span import Timing
from otel_bridge.model.times import MILLISECOND, SECOND, parse_time
from otel_bridge.sources.ag_ui.assembly.events import OFFSET_MS, TIMESTAMP

EVENTS_TO_DECIDE = 16  # no real stream keeps a beat of exactly 1 ms for this long
TICK = 1000  # between events without times, so that viewers keep their order. Jaeger counts microseconds.
_JITTER = 10 * MILLISECOND  # parallel tasks stamp their events a little before they queue them
_LONGEST = 10**17  # three years. A larger offset is damage.
_DIGITS_OF_SECONDS = 10

_Reader = Callable[[Record], int | None]


class Clock:
    """Chosen from the first events of a run. Arrival times come before the server's own `timestamp`."""

    def __init__(self, head: Sequence[Record], zone: tzinfo | None, fallback_ns: int) -> None:
        self.precision = Timing.UNKNOWN
        self.is_arrival = False  # the times say when the events arrived, by the calendar
        self.is_absolute = False  # they can be compared with those of another recording
        self.requested_ns = 0
        self.now_ns = fallback_ns
        self._read: _Reader = lambda event: None
        self._shift = 0
        stated = _epoch("timestamp", zone)
        offset = _counter(OFFSET_MS, MILLISECOND)
        arrivals = {_epoch(key, zone): key for key in ("_received_ms", TIMESTAMP)}
        for read in (*arrivals, offset, _counter(TIMESTAMP, SECOND), stated):
            times = [time_ns for time_ns in map(read, head) if time_ns is not None]
            if times and not _is_invented(times):
                break
        else:
            return
        self._read = read
        self.is_arrival = read in arrivals
        self.is_absolute = self.is_arrival or read is stated
        values = (event.get(arrivals.get(read, "timestamp")) for event in head)
        is_coarse = self.is_absolute and not any(ns % SECOND for ns in times) and not any(map(_is_finer, values))
        self.precision = Timing.INFERRED if is_coarse else Timing.MEASURED
        if not self.is_absolute:
            pairs = ((stated(event), read(event)) for event in head)
            shifts = (on_calendar - own for on_calendar, own in pairs if on_calendar and own is not None)
            self._shift = next(shifts, fallback_ns - (0 if read is offset else times[0]))
        self.now_ns = times[0] + self._shift
        since_request = offset(head[0])
        if since_request and read is not stated and read(head[0]) is not None:
            self.requested_ns = self.now_ns - since_request

    def advance(self, event: Record) -> bool:
        """Move `now_ns` on to this event. Returns whether that is the event's own time."""
        if self.precision is Timing.UNKNOWN:
            self.now_ns += TICK
            return False
        time_ns = self._read(event)
        if time_ns is None or time_ns + self._shift < self.now_ns - _JITTER:
            return False
        self.now_ns = max(self.now_ns, time_ns + self._shift)
        return True

    def runs_backwards(self, event: Record) -> bool:
        """For an event that `advance` has refused."""
        return self._read(event) is not None


def _epoch(key: str, zone: tzinfo | None) -> _Reader:
    return lambda event: parse_time(event.get(key), zone)


def _counter(key: str, unit: int) -> _Reader:
    def read(event: Record) -> int | None:
        value = number(event, key)
        return None if value is None or value * unit >= _LONGEST else round(value * unit / TICK) * TICK

    return read


def _is_invented(times: list[int]) -> bool:
    """A recorder that got the whole response at once gave each event its index in milliseconds."""
    if len(times) == 1:
        return times[0] < _LONGEST  # one reading of a counter says nothing
    return all(abs(later - earlier - MILLISECOND) <= TICK for earlier, later in pairwise(times))


def _is_finer(value: object) -> bool:
    """Than a second. Milliseconds that happen to be round are still exact."""
    written = str(value or "")
    return "." in written or (written.isdecimal() and len(written) > _DIGITS_OF_SECONDS)
