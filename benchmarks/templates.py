"""A template is a recording with a slot for all that must differ from copy to copy: ids, times and padding.

It is a list in which fixed text and slots alternate, as `re.split` gives them.
"""

import json
import math
import random
import re
from datetime import UTC, datetime, timedelta

Template = list[str]

SESSION = "@session@"
PADDING = "@padding@"  # It stands at the start of a tool's result, within a JSON string.
# The histories are young enough for the archive to keep them, and too old for it to keep their summaries.
FIRST_DAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=250)
BETWEEN_ROUNDS = timedelta(minutes=5)

# The sizes of tool results are log-normal, so most are short and a few are very long.
_MEDIAN_RESULT_BYTES = 1500
_RESULT_SIGMA = 1.2
_LONGEST_RESULT_BYTES = 1e6
_RESULT_LINE = json.dumps('    total = sum(item["price"] for item in basket)  # café\n', ensure_ascii=False).strip('"')
_SLOT_PATTERNS = (
    r"[0-9a-f]{8}(?=-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{12})",  # the start of a UUID
    r"\d{4}-\d\d-\d\dT\d\d:\d\d",  # a time, up to its minute
    SESSION,
    r"@padding\d*@",  # Slots with the same number get the same text, for a format that repeats its results.
)


def make_template(text: str, *id_patterns: str) -> Template:
    """Split a recording. Each of `id_patterns` matches eight hex digits in another kind of id than a UUID."""
    return re.split(f"({'|'.join(_SLOT_PATTERNS + id_patterns)})", text)


def start_of(template: Template) -> datetime:
    """Return the first minute of a recording."""
    first_minute = min(slot for slot in template[1::2] if _is_time(slot))
    return datetime.fromisoformat(first_minute).replace(tzinfo=UTC)


class Filler:
    """The filler makes one copy of a round. It gives a slot the same value wherever that slot occurs."""

    def __init__(self, session: str, serial: int, shift: timedelta, chance: random.Random) -> None:
        self._known = {SESSION: session}
        self._serial = serial
        self._shift = shift
        self._chance = chance

    def fill(self, template: Template) -> str:
        filled = template.copy()
        filled[1::2] = [self._known.get(slot) or self._new_value(slot) for slot in template[1::2]]
        return "".join(filled)

    def _new_value(self, slot: str) -> str:
        if slot == PADDING:
            return self._padding()
        if slot.startswith("@"):
            value = self._padding() or " "
        elif _is_time(slot):
            value = (datetime.fromisoformat(slot) + self._shift).isoformat(timespec="minutes")
        else:
            value = f"{int(slot, 16) ^ self._serial:08x}"
        self._known[slot] = value
        return value

    def _padding(self) -> str:
        size = self._chance.lognormvariate(math.log(_MEDIAN_RESULT_BYTES), _RESULT_SIGMA)
        return _RESULT_LINE * round(min(size, _LONGEST_RESULT_BYTES) / len(_RESULT_LINE))


def _is_time(slot: str) -> bool:
    return "T" in slot
