"""Every benchmark gives its results as figures."""

from typing import NamedTuple


class Figure(NamedTuple):
    """A figure is one line of the benchmarks' table."""

    what: str
    value: float
    unit: str  # "x" for a ratio to the baseline that `what` or `note` names
    limit: float | None = None  # the most that is acceptable
    note: str = ""

    @property
    def is_over_limit(self) -> bool:
        return self.limit is not None and self.value > self.limit
