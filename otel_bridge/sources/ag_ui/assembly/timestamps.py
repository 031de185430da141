"""Finds the real times of the events in a recording, if it has any."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import pairwise

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import number
from otel_bridge.model.span import Timing
from otel_bridge.model.times import MILLISECOND, SECOND, is_finer_than_seconds, parse_time
from otel_bridge.sources.ag_ui.assembly.events import OFFSET_MS, TIMESTAMP

EVENTS_TO_DECIDE = 16  # No real stream keeps a beat of exactly 1 ms for this many events.
# Events without times are put this many nanoseconds apart, so that viewers keep their order. Jaeger counts in 1 µs.
TICK = 1000
_JITTER_NS = 10 * MILLISECOND  # Parallel tasks stamp their events a little before they queue them.
_MAX_COUNTER_NS = 10**17  # This is three years. A larger value is a date, or is damaged.


@dataclass(frozen=True, slots=True)
class _TimeField:
    """Describes a field that may hold an event's time."""

    key: str
    is_arrival: bool = False  # It holds the date and time at which a recorder received the event.
    counter_unit_ns: int | None = None  # It holds no date, but counts in this unit from some start of its own.

    def read(self, event: Record, zone: tzinfo | None) -> int | None:
        """Return the field's value in nanoseconds, or None if the event has no usable value."""
        if self.counter_unit_ns is None:
            return parse_time(event.get(self.key), zone)
        value = number(event, self.key)
        if value is None or value * self.counter_unit_ns >= _MAX_COUNTER_NS:
            return None
        return round(value * self.counter_unit_ns / TICK) * TICK


_SINCE_REQUEST = _TimeField(OFFSET_MS, counter_unit_ns=MILLISECOND)
_SERVER_TIME = _TimeField("timestamp")
# The best field comes first. The server's own is last, since it is often coarse, or is set on only some events.
_TIME_FIELDS = (
    _TimeField("_received_ms", is_arrival=True),
    _TimeField(TIMESTAMP, is_arrival=True),
    _SINCE_REQUEST,
    _TimeField(TIMESTAMP, counter_unit_ns=SECOND),
    _SERVER_TIME,
)


def date_of(event: Record) -> int | None:
    """Return the best date and time that a single event has, in nanoseconds."""
    for field in _TIME_FIELDS:
        if field.counter_unit_ns is None and (time_ns := field.read(event, None)):
            return time_ns
    return None


class RecordedTimeline:
    """Gives each event of one recorded run its time, from the best field that the run's first events have."""

    def __init__(self, first_events: Sequence[Record], zone: tzinfo | None, fallback_ns: int) -> None:
        """Choose the field. A run that has no dates starts at `fallback_ns`."""
        self.precision = Timing.UNKNOWN
        self.is_arrival = False  # The times are the dates at which the events arrived.
        self.is_absolute = False  # They can be compared with the times of another recording.
        self.requested_ns = 0  # This is 0 if the time of the request is not known.
        self.now_ns = fallback_ns
        self._zone = zone
        self._field: _TimeField | None = None
        self._shift_ns = 0  # Adding this to a counter gives a date.
        for field in _TIME_FIELDS:
            values = [field.read(event, zone) for event in first_events]
            times = [time_ns for time_ns in values if time_ns is not None]
            if times and not _are_invented(times):
                self._use(field, first_events, times)
                break

    def advance(self, event: Record) -> bool:
        """Move `now_ns` on to an event, and tell whether that is the event's own time."""
        if self._field is None:
            self.now_ns += TICK
            return False
        value = self._field.read(event, self._zone)
        if value is None:
            return False
        time_ns = value + self._shift_ns
        if time_ns < self.now_ns - _JITTER_NS:
            return False
        self.now_ns = max(self.now_ns, time_ns)
        return True

    def has_time(self, event: Record) -> bool:
        """Tell whether an event has a time. If `advance` refused it nonetheless, that time runs backwards."""
        return self._field is not None and self._field.read(event, self._zone) is not None

    def _use(self, field: _TimeField, first_events: Sequence[Record], times: list[int]) -> None:
        self._field = field
        self.is_arrival = field.is_arrival
        self.is_absolute = field.counter_unit_ns is None
        self.precision = Timing.MEASURED
        if not self.is_absolute:
            self._shift_ns = self._find_shift(field, first_events, times[0])
        elif _are_whole_seconds(field, first_events, times):
            self.precision = Timing.INFERRED
        self.now_ns = times[0] + self._shift_ns

        # The offset was taken by the recorder, so it cannot be combined with the server's time.
        since_request_ns = _SINCE_REQUEST.read(first_events[0], self._zone)
        if since_request_ns and field is not _SERVER_TIME and self.has_time(first_events[0]):
            self.requested_ns = self.now_ns - since_request_ns

    def _find_shift(self, counter: _TimeField, first_events: Sequence[Record], first_value: int) -> int:
        """Return the date at which a counter was zero."""
        for event in first_events:
            server_ns = _SERVER_TIME.read(event, self._zone)
            value = counter.read(event, self._zone)
            if server_ns and value is not None:
                return server_ns - value
        # No event has a date, so the run starts at the fallback time, with its request or else with its first event.
        if counter is _SINCE_REQUEST:
            return self.now_ns
        return self.now_ns - first_value


def _are_invented(times: list[int]) -> bool:
    """Tell whether times are made up. A recorder that got a whole response at once numbered its events in ms."""
    if len(times) == 1:
        return times[0] < _MAX_COUNTER_NS  # One reading of a counter says nothing.
    return all(abs(later - earlier - MILLISECOND) <= TICK for earlier, later in pairwise(times))


def _are_whole_seconds(field: _TimeField, events: Sequence[Record], times: list[int]) -> bool:
    """Tell whether a field counts whole seconds. Milliseconds that happen to be round are still exact."""
    if any(time_ns % SECOND for time_ns in times):
        return False
    return not any(is_finer_than_seconds(event.get(field.key)) for event in events)
