"""How figures and users' text look in a terminal."""

import re
from datetime import tzinfo

from otel_bridge.model.times import MILLISECOND, SECOND, to_datetime

# Control characters, and those that reorder or hide the text around them.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: object) -> str:
    """`text` on one line, with nothing in it that a terminal would obey."""
    return _ACTIVE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def duration(nanoseconds: float) -> str:
    seconds = nanoseconds / SECOND
    if seconds < 0.9995:
        milliseconds = nanoseconds / MILLISECOND
        return f"{milliseconds:.1f}ms" if 0 < milliseconds < 9.95 else f"{milliseconds:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.2f}s" if seconds < 9.995 else f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def compact(number: float) -> str:
    """`950`, `12.1k`, `3.4M`."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.{int(number < size * 99.95)}f}{suffix}"
    return f"{number:.0f}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.995 else f"${amount:.3f}" if amount >= 0.0005 or not amount else "<$0.001"


def clock(time_ns: int, zone: tzinfo | None = None) -> str:
    return to_datetime(time_ns).astimezone(zone).strftime("%Y-%m-%d %H:%M:%S")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
