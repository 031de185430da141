"""Tables for a terminal, with small bars."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from otel_bridge.model.times import MILLISECOND
from otel_bridge.views.glyphs import UNICODE, Glyphs
from otel_bridge.views.report.figures import Figure
from otel_bridge.views.report.table import Cell, Column, Row, Table, Unit
from otel_bridge.views.text import compact, counted, dollars, duration, escape_controls

_GAP = "  "
_WIDEST_BAR = 20
_NARROWEST_BAR = 6
_WIDEST_TEXT = 48
_NARROWEST_TEXT = 20
_COLOURS = ("magenta", "cyan", "yellow", "green", "bright_black")
_FORMS: dict[Unit, Callable[[float], str]] = {
    Unit.COUNT: "{:,.0f}".format,
    Unit.AMOUNT: compact,
    # Only none is 0%, and only all is 100%.
    Unit.SHARE: lambda share: f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}",
    Unit.MS: lambda milliseconds: duration(milliseconds * MILLISECOND),
    Unit.USD: dollars,
}


class _Strip(NamedTuple):
    """A column as it is printed: its title, and then its cells."""

    column: Column
    texts: list[str]

    @property
    def is_label(self) -> bool:
        return self.column.unit in (Unit.TEXT, Unit.ID)

    @property
    def width(self) -> int:
        return max(map(cell_len, self.texts))


class TerminalTables:
    def __init__(self, width: int, glyphs: Glyphs, rows_per_group: int | None) -> None:
        self._width = width
        self._glyphs = glyphs
        self._fills = "█▓▒░·" if glyphs is UNICODE else "#=+:."
        self._rows_per_group = rows_per_group

    def lines(self, tables: Sequence[Table]) -> Iterator[Text]:
        for table in tables:
            yield from self._table(table)
            yield Text()
        yield Text(f"{self._glyphs.at_least} lower bound   ~ estimate   - not known", "dim")

    def _table(self, table: Table) -> Iterator[Text]:
        groups = groupby(table.rows, lambda row: row.group)
        rows = [row for _, members in groups for row in list(members)[: self._rows_per_group]]
        shown = [column for column in table.columns if any(row.cells[column.name] is not None for row in rows)]
        strips = self._fitted([_Strip(c, [c.title, *(self._cell(c, r.cells[c.name]) for r in rows)]) for c in shown])
        yield Text(table.title, "bold")
        for block in self._blocks(strips):
            lines = [Text(_GAP.join(cells)) for cells in zip(*map(_aligned, block), strict=True)]
            lines[0].stylize("dim")
            barred = [strip.column for strip in block if strip.column.name in table.bar]
            title = barred[0].title if len(table.bar) == 1 and barred and barred[0] != block[-1].column else ""
            has_bars = barred and self._add_bars(table, rows, lines, title)
            for line in lines:
                line.rstrip()
            yield from lines
            if has_bars and len(table.bar) > 1:
                yield self._key(table, shown)
        if len(rows) < len(table.rows):
            yield Text(f"and {counted(len(table.rows) - len(rows), 'more row')}; see --table {table.name}", "dim")

    def _cell(self, column: Column, cell: Cell) -> str:
        if cell is None:
            return "-"
        if isinstance(cell, str):
            return cell[:16].replace("T", " ") if column.name == "started" else escape_controls(cell)
        value, lower_bound, estimate = cell if isinstance(cell, Figure) else Figure(cell)
        return self._glyphs.at_least * lower_bound + "~" * estimate + _FORMS[column.unit](value)

    def _fitted(self, strips: list[_Strip]) -> list[_Strip]:
        narrowest = min(max(self._width // 3, _NARROWEST_TEXT), _WIDEST_TEXT)
        for limit in (*range(_WIDEST_TEXT, narrowest, -4), narrowest):
            cut = [
                s._replace(texts=[self._cut(t, limit) for t in s.texts]) if s.column.unit is Unit.TEXT else s
                for s in strips
            ]
            if _width_of(cut) <= self._width:
                break
        return cut

    def _cut(self, text: str, width: int) -> str:
        """In the middle, since the names of MCP tools and of models differ at their ends."""
        if cell_len(text) <= width:
            return text
        tail = set_cell_size(text[::-1], width // 2)[::-1]
        return set_cell_size(text, width - width // 2 - 1) + self._glyphs.ellipsis + tail

    def _blocks(self, strips: list[_Strip]) -> list[list[_Strip]]:
        """No figure is dropped from a narrow terminal. The table goes on below, with its first labels again."""
        labels = list(takewhile(lambda strip: strip.is_label, strips))
        widest = max((strip.width for strip in strips[len(labels) :]), default=0)
        if _width_of(labels) + len(_GAP) + widest > self._width:
            while len(labels) > 1 and _width_of(labels) > self._width * 3 // 5:
                labels.pop()
        blocks: list[list[_Strip]] = [labels.copy()]
        for strip in strips[len(labels) :]:
            if len(blocks[-1]) > len(labels) and _width_of([*blocks[-1], strip]) > self._width:
                blocks.append(labels.copy())
            blocks[-1].append(strip)
        return blocks

    def _add_bars(self, table: Table, rows: Sequence[Row], lines: list[Text], title: str) -> bool:
        """Returns whether there was room, and anything to draw."""
        room = min(self._width - lines[0].cell_len - len(_GAP), _WIDEST_BAR)
        largest = max(sum(map(row.value, table.bar)) for row in rows)
        if room < max(_NARROWEST_BAR, len(title)) or not largest:
            return False
        lines[0].append(_GAP + title)
        for row, line in zip(rows, lines[1:], strict=True):
            line.append(_GAP)
            reached = 0.0
            drawn = 0
            for name, fill, colour in zip(table.bar, self._fills, _COLOURS, strict=False):
                reached += row.value(name)
                length = round(reached / largest * room) - drawn
                line.append(fill * length, colour)
                drawn += length
            if reached and not drawn:
                line.append(self._glyphs.thin_bar, _COLOURS[0])
        return True

    def _key(self, table: Table, shown: Sequence[Column]) -> Text:
        titles = {column.name: column.title for column in shown}
        parts = zip(table.bar, self._fills, _COLOURS, strict=False)
        return Text(_GAP).join(
            Text.assemble((fill, colour), (f" {titles[name]}", "dim")) for name, fill, colour in parts if name in titles
        )


def _width_of(strips: Sequence[_Strip]) -> int:
    return sum(strip.width + len(_GAP) for strip in strips) - len(_GAP)


def _aligned(strip: _Strip) -> list[str]:
    width = strip.width
    return [set_cell_size(text, width) if strip.is_label else text.rjust(width) for text in strip.texts]
