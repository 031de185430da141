"""What the terminal, JSON and CSV are all written from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from otel_bridge.views.report.figures import Figure

Group = tuple[str, ...]  # a value for each of the report's groupings; empty where it is not known
Cell = Figure | str | int | None


class Unit(Enum):
    TEXT = auto()
    ID = auto()  # text that is useless when cut
    COUNT = auto()
    AMOUNT = auto()  # large, so a terminal rounds it
    SHARE = auto()
    MS = auto()
    USD = auto()


class Column(NamedTuple):
    name: str  # in JSON and CSV, and so kept for good
    title: str
    unit: Unit


class Row(NamedTuple):
    group: Group
    cells: Mapping[str, Cell]

    def value(self, name: str) -> float:
        cell = self.cells[name]
        return cell.value if isinstance(cell, Figure) else cell if isinstance(cell, int) else 0


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    bar: Sequence[str] = ()  # the column that is drawn as a bar, or several that are stacked


def columns(unit: Unit, **titles: str) -> list[Column]:
    return [Column(name, title, unit) for name, title in titles.items()]


def largest_first(rows: Iterable[Row], name: str) -> list[Row]:
    """Ties go by the rows' text, so that the order of the inputs does not show."""
    return sorted(rows, key=lambda row: (-row.value(name), [c for c in row.cells.values() if isinstance(c, str)]))
