"""This module draws tables for a terminal, with small bars.

No figure is dropped from a narrow terminal. Long names are cut first, and then the table continues in a block below.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby, takewhile
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.glyphs import Glyphs
from otel_bridge.views.report.figures import Figure, figure_text
from otel_bridge.views.report.table import Cell, Column, Row, Table, Unit
from otel_bridge.views.text import compact, counted, dollars, duration, escape_controls

_GAP = "  "
_MAX_BAR_WIDTH = 20  # One cell then stands for 5 %.
_MIN_BAR_WIDTH = 6  # A narrower bar says too little to be worth its room.
_MAX_TEXT_WIDTH = 48  # This holds most names of MCP tools whole.
_MIN_TEXT_WIDTH = 20  # This holds most names of models whole.
_TEXT_WIDTH_STEP = 4
_BAR_COLOURS = ("magenta", "cyan", "yellow", "green", "bright_black")


class _PrintedColumn(NamedTuple):
    """This is a column as it is printed."""

    column: Column
    texts: list[str]  # The title comes first, and then a cell for each row.

    @property
    def is_label(self) -> bool:
        return self.column.unit in (Unit.TEXT, Unit.ID, Unit.TIME)

    @property
    def width(self) -> int:
        return max(cell_len(text) for text in self.texts)

    def aligned(self) -> list[str]:
        """Pad the texts to one width, with labels on the left and numbers on the right."""
        width = self.width
        if self.is_label:
            return [set_cell_size(text, width) for text in self.texts]
        return [text.rjust(width) for text in self.texts]


class _BarPart(NamedTuple):
    """This is one column's part of a bar."""

    column_name: str
    fill: str
    colour: str


class TerminalTables:
    """This draws tables for a terminal of a given width. With `rows_per_group` as None, it draws every row."""

    def __init__(self, width: int, glyphs: Glyphs, rows_per_group: int | None) -> None:
        self._width = width
        self._glyphs = glyphs
        self._rows_per_group = rows_per_group

    def lines(self, tables: Sequence[Table]) -> Iterator[Text]:
        """Yield the lines of the tables, and then a legend for the marks on their figures."""
        for table in tables:
            yield from self.table(table)
            yield Text()
        yield self.legend()

    def legend(self) -> Text:
        return Text(f"{self._glyphs.at_least} lower bound   ~ estimate   - not known", "dim")

    def fits(self, table: Table) -> bool:
        """Say whether a table can be drawn in one block."""
        return _width_of(self._printed_columns(table, self._shown_rows(table))) <= self._width

    def table(self, table: Table) -> Iterator[Text]:
        """Yield the lines of one table."""
        rows = self._shown_rows(table)
        printed = self._printed_columns(table, rows)

        yield Text(table.title, "bold")
        for block in self._blocks(printed):
            lines = _lines_of(block)
            has_bars = self._add_bars(lines, table, rows, block)
            for line in lines:
                line.rstrip()
                yield line
            if has_bars and len(table.bar) > 1:
                yield self._bar_legend(table, [each.column for each in printed])

        if left_out := len(table.rows) - len(rows):
            yield Text(f"and {counted(left_out, 'more row')}; see --table {table.name}", "dim")

    def _shown_rows(self, table: Table) -> list[Row]:
        rows: list[Row] = []
        for _, group_rows in groupby(table.rows, lambda row: row.group):
            rows += list(group_rows)[: self._rows_per_group]
        return rows

    def _printed_columns(self, table: Table, rows: Sequence[Row]) -> list[_PrintedColumn]:
        return self._cut_to_fit([self._printed(column, rows) for column in table.columns if _has_data(column, rows)])

    def _printed(self, column: Column, rows: Sequence[Row]) -> _PrintedColumn:
        cells = [self._cell(row.cells[column.name], (row.units or {}).get(column.name, column.unit)) for row in rows]
        return _PrintedColumn(column, [column.title, *cells])

    def _cell(self, cell: Cell, unit: Unit) -> str:
        if cell is None:
            return "-"
        if isinstance(cell, str):
            if unit is Unit.TIME:
                return datetime.fromisoformat(cell).strftime("%Y-%m-%d %H:%M")
            return escape_controls(cell)

        figure = cell if isinstance(cell, Figure) else Figure(cell)
        return figure_text(figure, lambda value: _number(value, unit), self._glyphs)

    def _cut_to_fit(self, columns: list[_PrintedColumn]) -> list[_PrintedColumn]:
        """Cut long names step by step until the table fits, but not below a third of the terminal's width."""
        narrowest = min(max(self._width // 3, _MIN_TEXT_WIDTH), _MAX_TEXT_WIDTH)
        for width in range(_MAX_TEXT_WIDTH, narrowest, -_TEXT_WIDTH_STEP):
            cut = [self._cut_column(column, width) for column in columns]
            if _width_of(cut) <= self._width:
                return cut
        return [self._cut_column(column, narrowest) for column in columns]

    def _cut_column(self, printed: _PrintedColumn, width: int) -> _PrintedColumn:
        if printed.column.unit is not Unit.TEXT:
            return printed
        return _PrintedColumn(printed.column, [self._cut_text(text, width) for text in printed.texts])

    def _cut_text(self, text: str, width: int) -> str:
        """Cut a text in the middle, since the names of MCP tools and of models differ at their ends."""
        if cell_len(text) <= width:
            return text
        tail_width = width // 2
        head = set_cell_size(text, width - tail_width - 1)
        # Rich cuts only on the right, so the tail is cut backwards.
        tail = set_cell_size(text[::-1], tail_width)[::-1]
        return head + self._glyphs.ellipsis + tail

    def _blocks(self, columns: list[_PrintedColumn]) -> list[list[_PrintedColumn]]:
        """Split the columns into blocks that fit the terminal. Each block starts with the same labels."""
        labels = self._repeated_labels(columns)
        blocks = []
        block = labels.copy()
        for column in columns[len(labels) :]:
            if len(block) > len(labels) and _width_of([*block, column]) > self._width:
                blocks.append(block)
                block = labels.copy()
            block.append(column)
        blocks.append(block)
        return blocks

    def _repeated_labels(self, columns: list[_PrintedColumn]) -> list[_PrintedColumn]:
        """Return the leading labels, or as many as take three fifths of the width if they leave no room for figures."""
        labels = list(takewhile(lambda column: column.is_label, columns))
        widest_figure = max((column.width for column in columns[len(labels) :]), default=0)
        if _width_of(labels) + len(_GAP) + widest_figure <= self._width:
            return labels

        while len(labels) > 1 and _width_of(labels) > self._width * 3 // 5:
            labels.pop()
        return labels

    def _add_bars(self, lines: list[Text], table: Table, rows: Sequence[Row], block: list[_PrintedColumn]) -> bool:
        """Append bars to the lines of a block if it has their column and the room, and tell whether it had."""
        drawn_columns = [printed.column for printed in block if printed.column.name in table.bar]
        if not drawn_columns:
            return False

        # A bar needs no title if it has a legend, or stands right beside its column.
        title = ""
        if len(table.bar) == 1 and drawn_columns[0] != block[-1].column:
            title = drawn_columns[0].title

        title_line, *row_lines = lines
        room = min(self._width - title_line.cell_len - len(_GAP), _MAX_BAR_WIDTH)
        largest = max(_bar_total(table, row) for row in rows)
        if room < max(_MIN_BAR_WIDTH, len(title)) or not largest:
            return False

        title_line.append(_GAP + title)
        for row, line in zip(rows, row_lines, strict=True):
            line.append(_GAP)
            line.append_text(self._bar(table, row, largest, room))
        return True

    def _bar(self, table: Table, row: Row, largest: float, room: int) -> Text:
        bar = Text()
        total = 0.0
        for part in self._bar_parts(table):
            # The running total is rounded, not each part, so that rounding errors do not add up.
            total += row.value(part.column_name)
            length = round(total / largest * room) - len(bar)
            bar.append(part.fill * length, part.colour)
        if total and not bar:
            bar.append(self._glyphs.thin_bar, _BAR_COLOURS[0])
        return bar

    def _bar_legend(self, table: Table, columns: Sequence[Column]) -> Text:
        titles = {column.name: column.title for column in columns}
        entries = []
        for part in self._bar_parts(table):
            if title := titles.get(part.column_name):
                entries.append(Text.assemble((part.fill, part.colour), (f" {title}", "dim")))
        return Text(_GAP).join(entries)

    def _bar_parts(self, table: Table) -> Iterator[_BarPart]:
        for index, name in enumerate(table.bar):
            yield _BarPart(name, self._glyphs.bar_fills[index], _BAR_COLOURS[index])


def _number(value: float, unit: Unit) -> str:
    match unit:
        case Unit.AMOUNT:
            return compact(value)
        case Unit.MEAN:
            return f"{value:,.1f}"
        case Unit.SHARE:
            return _percentage(value)
        case Unit.MS:
            return duration(value * MILLISECOND)
        case Unit.USD:
            return dollars(value)
        case Unit.CHANGE:
            return f"{value:+z,.0%}"
        case Unit.POINTS:
            return f"{value * 100:+z.1f}pt"
        case _:
            return f"{value:,.0f}"


def _percentage(share: float) -> str:
    """Format a share so that only none is 0.0%, and only all is 100.0%."""
    if 0 < share < 1:
        share = min(max(share, 0.001), 0.999)
    return f"{share:.1%}"


def _has_data(column: Column, rows: Sequence[Row]) -> bool:
    return any(row.cells[column.name] is not None for row in rows)


def _bar_total(table: Table, row: Row) -> float:
    return sum(row.value(name) for name in table.bar)


def _lines_of(block: Sequence[_PrintedColumn]) -> list[Text]:
    columns = [column.aligned() for column in block]
    lines = [Text(_GAP.join(cells)) for cells in zip(*columns, strict=True)]
    lines[0].stylize("dim")
    return lines


def _width_of(columns: Sequence[_PrintedColumn]) -> int:
    return sum(column.width for column in columns) + len(_GAP) * (len(columns) - 1)
