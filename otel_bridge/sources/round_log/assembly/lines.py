"""The envelope of a line: the JSON inside its strings, and its two times."""

from datetime import UTC, tzinfo
from typing import Any, NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.model.times import MILLISECOND, SECOND, parse_time

PREFIX = "claude."
_QUARTER_HOUR = 900 * SECOND  # every zone is a whole number of these from UTC
_FRACTIONS = {f"{milliseconds:03}Z": milliseconds * MILLISECOND for milliseconds in range(1000)}


class Writer(NamedTuple):
    """The process that wrote a line."""

    pid: str
    version: str
    cwd: str


def is_line(record: Record) -> bool:
    return text(record, "event").startswith(PREFIX) and "line" in record and ("sid" in record or "flow_id" in record)


def embedded(value: object) -> dict[str, Any] | None:
    """The object in `line` or `metadata`. Tools that rewrite logs may have unpacked it already."""
    if isinstance(value, str):
        value = load(value.lstrip().removeprefix("data:").encode(errors="replace"))
    return value if isinstance(value, dict) else None


def writer_of(record: Record) -> Writer:
    """Older lines have these fields at the top."""
    fields = record | (embedded(record.get("metadata")) or {})
    return Writer(identifier(fields, "pid"), text(fields, "ver").removeprefix("claude-code-"), text(fields, "cwd"))


def first_time(record: Record) -> int:
    return parse_time((embedded(record.get("line")) or {}).get("timestamp")) or parse_time(record.get("t")) or 0


class Clock:
    """Prefers the inner `timestamp`. `t` is local time without a zone, which a line with both gives away."""

    __slots__ = ("_local", "_second", "_second_ns", "_utc_ns", "_zone")

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._second = ""
        self._second_ns = 0
        self._local: object = None
        self._utc_ns = 0

    def read(self, timestamp: object, local: object) -> int | None:
        # Most lines fall in the same second as the one before, and need no parsing.
        stamp = timestamp if type(timestamp) is str else ""
        fraction_ns = _FRACTIONS.get(stamp[20:])
        if fraction_ns is not None and stamp[:20] == self._second:
            return self._second_ns + fraction_ns
        time_ns = parse_time(timestamp, self._zone)
        if time_ns is None:
            return self._from_local(local)
        if fraction_ns is not None and stamp[19] == ".":
            self._second = stamp[:20]
            self._second_ns = time_ns - fraction_ns
        if local is not None:
            self._local = local
            self._utc_ns = time_ns
        return time_ns

    def _from_local(self, local: object) -> int | None:
        sample_ns = parse_time(self._local, UTC)
        as_utc_ns = parse_time(local, UTC)
        if sample_ns is not None and as_utc_ns is not None:
            quarters = round((sample_ns - self._utc_ns) / _QUARTER_HOUR)
            if abs(quarters) <= 14 * 4:
                return as_utc_ns - quarters * _QUARTER_HOUR
        return parse_time(local, self._zone)
