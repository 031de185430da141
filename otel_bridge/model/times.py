"""This module reads times, which the rest of the program keeps as nanoseconds since the epoch."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

MICROSECOND = 1000
MILLISECOND = 1_000_000
SECOND = 1_000_000_000
HOUR = 3600 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The unit of an epoch number is told by its size, which is unambiguous from 1973 to 2262. A smaller one is a counter.
_EARLIEST = 10**17
_LATEST = 2**63 - 1
_DIGITS_OF_EPOCH_SECONDS = 10
_LONGEST_SPELLING = 100  # JavaScript's, with the name of the zone, has about 70 characters
_FRACTION = re.compile(r"\d[.,]\d")  # Python's logging writes a comma.
# JavaScript, Go and Java write the zone's name beside its offset. dateutil would read GMT+0100 as minus one hour.
_NAME_BESIDE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-])|(?<=[+-]\d{4}) [A-Z(].*|\[.*\]$")


def parse_time(value: object, zone: tzinfo | None = None) -> int | None:
    """Return the time in nanoseconds since the epoch, or None for what is no time or could be two (01/02/2026).

    A time without a zone is taken to be in `zone`, by default this machine's.
    """
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return _from_other_text(value.strip(), zone)
    elif isinstance(value, datetime):
        moment = value
    elif isinstance(value, int | float):
        return _from_epoch(value)
    else:
        return None
    if moment.tzinfo is None:
        try:
            moment = moment.replace(tzinfo=zone) if zone else moment.astimezone()
        except (OverflowError, OSError, ValueError):
            return None
    # `timestamp()` gives a float, which would lose microseconds.
    since = moment - _EPOCH
    time_ns = (since.days * 86_400 + since.seconds) * SECOND + since.microseconds * MICROSECOND
    return time_ns if _EARLIEST <= time_ns <= _LATEST else None


def is_finer_than_seconds(value: object) -> bool:
    """Tell whether a time is written with parts of a second, even if those happen to be zero."""
    written = str(value or "")
    return bool(_FRACTION.search(written)) or (written.isdecimal() and len(written) > _DIGITS_OF_EPOCH_SECONDS)


def to_datetime(time_ns: int) -> datetime:
    """Return the time as a datetime in UTC."""
    return _EPOCH + timedelta(microseconds=time_ns // MICROSECOND)


def _from_epoch(number: float) -> int | None:
    for unit in (SECOND, MILLISECOND, MICROSECOND, 1):
        if not _EARLIEST <= number * unit <= _LATEST:
            continue
        if isinstance(number, int):
            return number * unit
        # A float of this size is exact to a microsecond at best.
        return round(number * unit / MICROSECOND) * MICROSECOND
    return None


def _from_other_text(text: str, zone: tzinfo | None) -> int | None:
    if not 0 < len(text) <= _LONGEST_SPELLING:
        return None
    try:
        return _from_epoch(int(text) if text.isdecimal() else float(text))
    except ValueError:
        return parse_time(_parse_without_guessing(text), zone)


def _parse_without_guessing(text: str) -> datetime | None:
    """Parse any other spelling, unless the result depends on the order of day and month or on a missing part."""
    from dateutil.parser import parse  # imported late, since agents write ISO 8601 or numbers

    text = _NAME_BESIDE_OFFSET.sub("", text)
    # Nobody writes the day directly after the year.
    day_may_be_first = not text[:4].isdecimal()
    try:
        # dateutil guesses silently, so it is asked twice with opposite assumptions.
        one = parse(text, default=datetime(2000, 1, 1), yearfirst=True, tzinfos=_stated_offset)
        other = parse(text, default=datetime(2001, 3, 3), dayfirst=day_may_be_first, tzinfos=_stated_offset)
        # This is the first use of the offset, and raises if it is a day or more.
        one.utcoffset()
        return one if one == other else None
    except (ValueError, ArithmeticError):
        return None


def _stated_offset(name: str | None, offset: int | None) -> int | None:
    """Refuse a zone that is given only by an abbreviation: CST and IST each name three."""
    if name and offset is None:
        raise ValueError(f"{name} is not an offset")
    return offset
