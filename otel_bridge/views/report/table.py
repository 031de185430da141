"""A table is the form from which the terminal's text, JSON and CSV are all written."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from otel_bridge.views.report.figures import Figure

Group = tuple[str, ...]  # A group has a value for each of the report's groupings. An unknown value is empty.
Cell = Figure | str | int | None


class Unit(Enum):
    """The unit of a column decides how its cells are formatted."""

    TEXT = auto()
    ID = auto()  # This is text that would be useless if it were cut.
    TIME = auto()  # This is a moment in ISO 8601, which a terminal shows to the minute.
    INDEX = auto()  # This is a number that names its row.
    COUNT = auto()
    MEAN = auto()  # This is a mean of counts, which a terminal shows with one decimal.
    AMOUNT = auto()  # This is a large number, which a terminal rounds.
    SHARE = auto()
    MS = auto()
    USD = auto()
    CHANGE = auto()  # This is the part of itself by which a figure has grown.
    POINTS = auto()  # This is the difference of two shares.


class Column(NamedTuple):
    """A column has a name for programs, which must never change, and a title for people."""

    name: str
    title: str
    unit: Unit

    @property
    def is_label(self) -> bool:
        """This is true if the column says what its row is about, and holds no figure."""
        return self.unit in (Unit.TEXT, Unit.ID, Unit.TIME, Unit.INDEX)


class Row(NamedTuple):
    """A row belongs to a group, and has a cell for the name of each column."""

    group: Group
    cells: Mapping[str, Cell]
    units: Mapping[str, Unit] | None = None  # Where each row is another figure, these replace the columns' units.

    def value(self, name: str) -> float:
        """Return a cell as a number to sort or draw by, which is 0 if the cell has none."""
        cell = self.cells.get(name)
        if isinstance(cell, Figure):
            return cell.value
        if isinstance(cell, int):
            return cell
        return 0


class Table(msgspec.Struct, frozen=True):
    """A table has a name for programs, which must never change, and a title for people."""

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    bar: Sequence[str] = ()  # This names the column that is drawn as a bar, or several that are stacked.

    @property
    def has_costs(self) -> bool:
        return any(column.unit is Unit.USD for column in self.columns)


def largest_first(rows: Iterable[Row], name: str) -> list[Row]:
    """Sort rows by one column. Their text breaks ties, so that the order of the inputs does not show."""

    def order(row: Row) -> tuple[float, list[str]]:
        texts = [cell for cell in row.cells.values() if isinstance(cell, str)]
        return -row.value(name), texts

    return sorted(rows, key=order)
