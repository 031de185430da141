"""Reads the `metadata.json` that a benchmark's client saves beside a response.

namastexlabs/agui-benchmark writes this file. It measures the whole request and the time to the first event. It works
out its other times after the response has ended, so those are not read.
"""

import re
from typing import NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import mapping, number, text
from otel_bridge.model.times import MICROSECOND
from otel_bridge.sources.ag_ui.assembly.events import abort_event

_HTTP_ERROR = re.compile(r"HTTP (\d{3})\b")
_MICROSECONDS_PER_MS = 1000


class ClientReport(NamedTuple):
    """Holds what the client saw of one request. A time is 0 if it was not measured."""

    agent: str
    total_ns: int
    first_event_ns: int
    error: str

    def abort_event(self, *, has_events: bool) -> Record:
        """Make the event that ends a response which has no end of its own."""
        if http_error := _HTTP_ERROR.match(self.error):
            return abort_event(http_error[1], failed=True, message=self.error, status=int(http_error[1]))
        if self.error:
            return abort_event("request_failed", failed=True, message=self.error)
        if has_events:
            return abort_event("unfinished")
        return abort_event("no_events", failed=True, message="the response holds no event")


def read_client_report(record: Record) -> ClientReport | None:
    """Read the file's content. Return None for any other file of that name."""
    timing = mapping(record, "timing")
    if "total_time_ms" not in timing:
        return None
    return ClientReport(
        agent=text(record, "agent"),
        total_ns=_duration_ns(timing, "total_time_ms"),
        first_event_ns=_duration_ns(timing, "time_to_first_event_ms"),
        error=text(record, "error"),
    )


def _duration_ns(timing: Record, key: str) -> int:
    return round((number(timing, key) or 0) * _MICROSECONDS_PER_MS) * MICROSECOND
