"""One line of the benchmark's table."""

from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    value: float
    unit: str  # "x" for a ratio to the baseline that `what` or `note` names
    limit: float | None = None  # the most that is acceptable
    note: str = ""
