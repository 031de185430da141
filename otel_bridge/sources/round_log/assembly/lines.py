"""Reads the envelope of a line: the JSON inside its strings, the process that wrote it, and its two times."""

from datetime import UTC, tzinfo
from typing import Any, NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.model import names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Attributes
from otel_bridge.model.times import HOUR, MILLISECOND, SECOND, parse_time

EVENT_PREFIX = "claude."
DATA_PREFIX = "data:"

# Every zone is a whole number of quarter hours from UTC, and none is over 14 hours away.
_QUARTER_HOUR = 900 * SECOND
_MAX_UTC_OFFSET = 14 * HOUR

# JavaScript writes a time as its second and a dot, followed by one of these fractions.
_FRACTION_START = len("2025-11-21T09:00:00.")
_FRACTIONS = {f"{milliseconds:03}Z": milliseconds * MILLISECOND for milliseconds in range(1000)}

Payload = dict[str, Any]


class ProcessInfo(NamedTuple):
    """Describes the process that wrote a line."""

    pid: str
    version: str
    cwd: str


class LineInfo(NamedTuple):
    """Says when and where a line was written, and what it belongs to."""

    time_ns: int
    is_timed: bool  # If the line has no time, `time_ns` is that of the line before.
    claimed_round: str
    request_id: str
    location: Location

    def attributes(self) -> Attributes:
        """Return a new dict of the attributes for a span that begins on this line."""
        return {names.CLAIMED_ROUND: self.claimed_round} if self.claimed_round else {}


def is_line(record: Record) -> bool:
    """Tell whether the record is a line of a round log."""
    has_owner = "sid" in record or "flow_id" in record
    return text(record, "event").startswith(EVENT_PREFIX) and "line" in record and has_owner


def first_time(record: Record) -> int:
    """Return the time by which a file that begins with this record is sorted, or 0 if it has none."""
    inner = embedded_object(record.get("line")) or {}
    return parse_time(inner.get("timestamp")) or parse_time(record.get("t")) or 0


def embedded_object(value: object) -> dict[str, Any] | None:
    """Return the JSON object in a string such as `line` or `metadata`, which a tool may have unpacked already."""
    if isinstance(value, str):
        value = load(value.lstrip().removeprefix(DATA_PREFIX).encode(errors="replace"))
    return value if isinstance(value, dict) else None


def process_info(record: Record) -> ProcessInfo:
    """Read the process from `metadata`, or from the top of an older line."""
    fields = record | (embedded_object(record.get("metadata")) or {})
    version = text(fields, "ver").removeprefix("claude-code-")
    return ProcessInfo(identifier(fields, "pid"), version, text(fields, "cwd"))


def block_index(payload: Payload) -> int | str:
    """Return the key of the content block that a stream event belongs to."""
    index = payload.get("index")
    return index if type(index) is int else identifier(payload, "index")


class TimestampReader:
    """Reads the time of each line, from its inner `timestamp` or else from `t`.

    `t` is local time and names no zone. The reader learns the zone from an earlier line that has both times.
    """

    __slots__ = ("_sample_local", "_sample_utc_ns", "_second", "_second_ns", "_zone")

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._second = ""
        self._second_ns = 0
        self._sample_local: object = None
        self._sample_utc_ns = 0

    def read(self, timestamp: object, local: object) -> int | None:
        """Return the time in nanoseconds since the epoch, or None if neither field holds one."""
        # Most lines fall in the same second as the one before, and need no parsing.
        stamp = timestamp if type(timestamp) is str else ""
        second = stamp[:_FRACTION_START]
        fraction_ns = _FRACTIONS.get(stamp[_FRACTION_START:])
        if fraction_ns is not None and second == self._second:
            return self._second_ns + fraction_ns

        time_ns = parse_time(timestamp, self._zone)
        if time_ns is None:
            return self._read_local(local)
        if fraction_ns is not None and second.endswith("."):
            self._second = second
            self._second_ns = time_ns - fraction_ns
        if local is not None:
            self._sample_local = local
            self._sample_utc_ns = time_ns
        return time_ns

    def _read_local(self, local: object) -> int | None:
        sample_as_utc_ns = parse_time(self._sample_local, UTC)
        local_as_utc_ns = parse_time(local, UTC)
        if sample_as_utc_ns is not None and local_as_utc_ns is not None:
            offset_ns = round((sample_as_utc_ns - self._sample_utc_ns) / _QUARTER_HOUR) * _QUARTER_HOUR
            if abs(offset_ns) <= _MAX_UTC_OFFSET:
                return local_as_utc_ns - offset_ns
        return parse_time(local, self._zone)
