"""`report --compare` finds the period before the one that the filters name here."""

import time
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from otel_bridge.model.filters import Filters
from otel_bridge.model.times import HOUR, SECOND, to_datetime
from otel_bridge.views.report.grouping import BEFORE, NOW
from otel_bridge.views.text import clock, iso_time

_DEFAULT_LENGTH = 7 * 24 * HOUR
_DAY = timedelta(days=1)


class Periods(NamedTuple):
    """Holds two periods, of which the first ends where the second begins."""

    before_ns: int
    since_ns: int
    until_ns: int

    def widen(self, filters: Filters) -> Filters:
        """Return filters that keep the rounds of both periods."""
        return replace(filters, since_ns=self.before_ns)

    def in_words(self, zone: tzinfo | None) -> list[str]:
        return [
            f"{name:6}  {clock(start, zone)} to {clock(end, zone)}" for name, (start, end) in self._bounds().items()
        ]

    def as_json(self, zone: tzinfo | None) -> dict[str, dict[str, str]]:
        bounds = self._bounds().items()
        return {name: {"since": iso_time(start, zone), "until": iso_time(end, zone)} for name, (start, end) in bounds}

    def _bounds(self) -> dict[str, tuple[int, int]]:
        return {BEFORE: (self.before_ns, self.since_ns), NOW: (self.since_ns, self.until_ns)}


def periods_of(filters: Filters, zone: tzinfo | None) -> Periods:
    """Return the filters' period, by default the last seven days, and one that is as long.

    A period that begins at midnight counts as whole days, so that today is set beside all of yesterday.
    """
    until_ns = filters.until_ns or time.time_ns()
    since_ns = filters.since_ns or until_ns - _DEFAULT_LENGTH
    until_ns = max(until_ns, since_ns)
    since, until = (to_datetime(each).astimezone(zone).replace(tzinfo=None) for each in (since_ns, until_ns))
    if since.time() != datetime.min.time():
        return Periods(max(2 * since_ns - until_ns, 1), since_ns, until_ns)

    # Days are counted on the wall clock, since not all have 24 hours.
    days = -((since - until) // _DAY)
    before = (since - days * _DAY).replace(tzinfo=zone)
    return Periods(max(int(before.timestamp()) * SECOND, 1), since_ns, until_ns)
