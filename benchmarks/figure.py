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

    def table_row(self) -> str:
        value = f"{self.value:.2f}" if abs(self.value) < 10 else f"{self.value:,.0f}"
        limit = "" if self.limit is None else f"{self.limit:g} {self.unit}"
        if self.is_over_limit:
            limit += " MISSED"
        return f"| {self.what} | {value} {self.unit} | {limit} | {self.note} |"
