"""Times as people and programs spell them, in nanoseconds since the epoch."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

MILLISECOND = 1_000_000
SECOND = 1_000_000_000
HOUR = 3600 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Epoch numbers are told apart by size, which is unambiguous from 1973 to 2262. A smaller number is a counter.
_EARLIEST = 10**17
_LATEST = 2**63 - 1
_ZONE_WORD = re.compile(r"\s*(?:UTC|GMT|z)(?=$|[+-])")
# Go, Java and JavaScript write the zone's name beside its offset.
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)?([+-]\d\d:?\d\d|Z)(?: [A-Z]{3,5}(?: m=\S+)?| \(.*\)|\[.*\])?$")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.-](\d{1,2})[/.-](\d{1,2})[ T_t,]+(\d{1,2}):")
_DOTNET = re.compile(r"/Date\((\d+)(?:[+-]\d{4})?\)/")
_NUMERIC_DATE = re.compile(r"^(\d{1,2})([/.-])(\d{1,2})\2(\d{4}),?")
_HALF_DAY = re.compile(r"(\d{1,2})(:\d\d(?::\d\d(?:\.\d+)?)?)\s*([AP])M", re.IGNORECASE)


def parse_time(value: object, zone: tzinfo | None = None) -> int | None:
    """Nanoseconds since the epoch, or None for what is no time or could be two (01/02/2026).

    A time without a zone is taken to be in `zone`, by default this machine's.
    """
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return _parse_unusual(value.strip(), zone)
    elif isinstance(value, datetime):
        moment = value
    else:
        return _from_epoch(value) if isinstance(value, int | float) and not isinstance(value, bool) else None
    if moment.tzinfo is None:
        try:
            moment = moment.replace(tzinfo=zone) if zone else moment.astimezone()
        except (OverflowError, OSError, ValueError):
            return None
    since = moment - _EPOCH
    time_ns = (since.days * 86_400 + since.seconds) * SECOND + since.microseconds * 1000
    return time_ns if _EARLIEST <= time_ns <= _LATEST else None


def to_datetime(time_ns: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_ns // 1000)


def _from_epoch(number: float) -> int | None:
    for unit in (SECOND, MILLISECOND, 1000, 1):
        if _EARLIEST <= number * unit <= _LATEST:
            # A float of this size is exact to a microsecond at best.
            return number * unit if isinstance(number, int) else round(number * unit / 1000) * 1000
    return None


def _parse_unusual(text: str, zone: tzinfo | None) -> int | None:
    if len(text) > 100:
        return None
    if match := _DOTNET.fullmatch(text):
        text = match[1]
    try:
        return _from_epoch(int(text) if text.isdecimal() else float(text))
    except ValueError:
        pass
    text = _NAMED_OFFSET.sub(r"\1", text)
    try:
        return parse_time(datetime.fromisoformat(_as_iso(text)), zone)
    except ValueError:
        from email.utils import parsedate_to_datetime  # slow to import, and rarely needed

        try:
            return parse_time(parsedate_to_datetime(_HALF_DAY.sub(_to_24_hours, text)), zone)
        except (ValueError, OverflowError):
            return None


def _as_iso(text: str) -> str:
    text = _HALF_DAY.sub(_to_24_hours, text)
    text = _ZONE_WORD.sub(lambda match: "" if match.end() < len(match.string) else "Z", text)
    if match := _NUMERIC_DATE.match(text):
        first = int(match[1])
        second = int(match[3])
        if match[2] == "." or first > 12 or first == second:
            text = f"{match[4]}-{second}-{first}{text[match.end() :]}"
        elif second > 12:
            text = f"{match[4]}-{first}-{second}{text[match.end() :]}"
    text = _YEAR_FIRST.sub(lambda m: f"{m[1]}-{int(m[2]):02}-{int(m[3]):02}T{int(m[4]):02}:", text)
    return text.replace(" +", "+").replace(" -", "-")


def _to_24_hours(match: re.Match[str]) -> str:
    return f"{int(match[1]) % 12 + 12 * (match[3] in 'Pp'):02}{match[2]}"
