"""These functions format numbers, times and users' text for a terminal."""

import re
from collections.abc import Iterable
from datetime import tzinfo
from itertools import pairwise, takewhile
from operator import eq

from otel_bridge.model.span import Span
from otel_bridge.model.times import MILLISECOND, SECOND, to_datetime

# This matches control characters, the characters that reorder or hide the text around them, and lone surrogates.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_TYPE_PREFIX = 4
_SHORT_ID_LENGTH = 8  # This is the first group of a UUID.


def escape_controls(text: object) -> str:
    """Return `text` on one line, with everything escaped that a terminal would obey."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def duration(nanoseconds: float) -> str:
    """Format a duration as in `4.7ms`, `789ms`, `1.13s`, `12.4s`, `2m05s` or `1h30m`."""
    milliseconds = nanoseconds / MILLISECOND
    seconds = nanoseconds / SECOND

    # Each bound is the point from which rounding would give another digit, as in `1000ms`.
    if 0 < milliseconds < 9.95:
        return f"{milliseconds:.1f}ms"
    if seconds < 0.9995:
        return f"{milliseconds:.0f}ms"
    if seconds < 9.995:
        return f"{seconds:.2f}s"
    if seconds < 59.95:
        return f"{seconds:.1f}s"

    minutes, whole_seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{whole_seconds:02}s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m"


def compact(number: float) -> str:
    """Format a number with at most three digits, as in `950`, `12.1k` or `3.4M`."""
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            decimals = 1 if number < size * 99.95 else 0
            return f"{number / size:.{decimals}f}{suffix}"
    return f"{number:.0f}"


def dollars(amount: float) -> str:
    """Format a cost, so that a small one never looks like nothing."""
    if amount >= 0.995:
        return f"${amount:,.2f}"
    if amount >= 0.0005 or amount == 0:
        return f"${amount:.3f}"
    return "<$0.001"


def clock(time_ns: int, zone: tzinfo | None = None) -> str:
    """Format a moment as a date and a time of day. Without a zone, this machine's is used."""
    return to_datetime(time_ns).astimezone(zone).strftime("%Y-%m-%d %H:%M:%S")


def iso_time(time_ns: int, zone: tzinfo | None = None) -> str:
    """Format a moment for programs, in ISO 8601 with milliseconds and the offset of its zone."""
    return to_datetime(time_ns).astimezone(zone).isoformat(timespec="milliseconds")


def counted(number: int, noun: str) -> str:
    """Put a number before a noun, as in `1 span` or `1,200 spans`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def listed(words: Iterable[str], conjunction: str) -> str:
    """Join words as a sentence does, as in `a, b or c`."""
    all_words = list(words)
    if len(all_words) < 2:
        return "".join(all_words)
    *others, last = all_words
    return f"{', '.join(others)} {conjunction} {last}"


def short_id(full_id: str) -> str:
    """Return as much of an id as a reader needs to tell it from the others on the screen."""
    # The name of a type, as in `ses_`, tells no id from another.
    type_name, underscore, _ = full_id[:_LONGEST_TYPE_PREFIX].partition("_")
    skipped = len(type_name) + 1 if underscore else 0
    return full_id[: skipped + _SHORT_ID_LENGTH]


def distinct_prefixes(full_ids: Iterable[str]) -> dict[str, str]:
    """Shorten each id to what tells it from the others. Ids that begin with a time often share their first group."""
    ordered = sorted(set(full_ids))
    lengths = dict.fromkeys(ordered, _SHORT_ID_LENGTH)
    for first, second in pairwise(ordered):
        needed = sum(1 for _ in takewhile(bool, map(eq, first, second))) + 1
        lengths[first] = max(lengths[first], needed)
        lengths[second] = max(lengths[second], needed)
    return {full_id: full_id[:length] for full_id, length in lengths.items()}


def name_subject(span: Span) -> str:
    """Return what follows the operation in the span's name, such as `Bash` in `execute_tool Bash`, if anything does."""
    _operation, _, subject = span.name.partition(" ")
    return subject
