"""`--compare` sets each figure of a period beside that of the period before it, with the change."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from otel_bridge.views.report.figures import Figure
from otel_bridge.views.report.grouping import BEFORE, NOW
from otel_bridge.views.report.table import Cell, Column, Group, Row, Table, Unit

_BEFORE_SUFFIX = "_before"
_CHANGE_SUFFIX = "_change"


def compare(table: Table) -> Table:
    """Join the rows of the two periods, which the first value of each group tells apart."""
    if any(column.unit is Unit.TIME for column in table.columns):
        # A list of single rounds has nothing to set beside each row.
        return replace(table, rows=[Row(row.group[1:], row.cells) for row in table.rows if row.group[0] == NOW])

    labels = [column for column in table.columns if column.is_label]
    measures = [column for column in table.columns if not column.is_label]
    periods_by_key: dict[tuple[Group, tuple[Cell, ...]], dict[str, Row]] = {}
    # The rows keep the order of the later period, and those that it lacks follow.
    for row in sorted(table.rows, key=lambda row: row.group[0] != NOW):
        key = (row.group[1:], tuple(row.cells[column.name] for column in labels))
        periods_by_key.setdefault(key, {})[row.group[0]] = row

    rows = []
    for (group, label_cells), periods in periods_by_key.items():
        cells: dict[str, Cell] = {column.name: cell for column, cell in zip(labels, label_cells, strict=True)}
        for column in measures:
            is_count = column is measures[0] and column.unit is Unit.COUNT
            before = _cell_of(periods.get(BEFORE), column, is_count=is_count)
            now = _cell_of(periods.get(NOW), column, is_count=is_count)
            cells[column.name + _BEFORE_SUFFIX] = before
            cells[column.name] = now
            cells[column.name + _CHANGE_SUFFIX] = _change(before, now, column.unit)
        rows.append(Row(group, cells))

    columns = labels + [each for column in measures for each in _columns_for(column)]
    return replace(table, columns=columns, rows=rows)


def for_a_terminal(table: Table, *, every_figure: bool) -> Table:
    """Arrange a compared table so that it can be read. Three columns for each figure would be far too wide."""
    measures = [column for column in table.columns if column.name + _CHANGE_SUFFIX in table.rows[0].cells]
    if not measures:
        return table
    labels = [column for column in table.columns if column.is_label]
    if not labels:
        return _with_a_row_for_each_figure(table, measures)

    shown = measures if every_figure else _main_measures(table, measures)
    return replace(table, columns=labels + [each for column in shown for each in _columns_for(column)], bar=())


def measure_of(column_name: str) -> str:
    """Return the name of the figure that a column is about, also if it has its earlier value or its change."""
    return column_name.removesuffix(_BEFORE_SUFFIX).removesuffix(_CHANGE_SUFFIX)


def _with_a_row_for_each_figure(table: Table, measures: Sequence[Column]) -> Table:
    (only,) = table.rows
    rows = []
    for measure in measures:
        before, now, change = _columns_for(measure)
        cells = {"before": only.cells[before.name], "now": only.cells[now.name], "change": only.cells[change.name]}
        if cells["before"] is not None or cells["now"] is not None:
            units = {"before": before.unit, "now": now.unit, "change": change.unit}
            rows.append(Row((measure.name,), {"figure": measure.title, **cells}, units))
    columns = [Column("figure", "", Unit.TEXT), *(Column(name, name, Unit.COUNT) for name in (BEFORE, NOW, "change"))]
    return replace(table, columns=columns, rows=rows, bar=())


def _main_measures(table: Table, measures: Sequence[Column]) -> list[Column]:
    """Return how often something happened, and the figure that its bar would show, or else its last sum."""
    in_bar = [column for column in measures if column.name in table.bar]
    sums = [column for column in measures if column not in in_bar]
    return list(dict.fromkeys([measures[0], in_bar[0] if len(in_bar) == 1 else sums[-1]]))


def _columns_for(measure: Column) -> Iterator[Column]:
    yield Column(measure.name + _BEFORE_SUFFIX, "before", measure.unit)
    yield measure
    yield Column(measure.name + _CHANGE_SUFFIX, "change", Unit.POINTS if measure.unit is Unit.SHARE else Unit.CHANGE)


def _cell_of(row: Row | None, column: Column, *, is_count: bool) -> Cell:
    """Return a cell. What has no row in a period happened 0 times in it, and its other figures are unknown."""
    if row is None:
        return 0 if is_count else None
    return row.cells[column.name]


def _change(before: Cell, now: Cell, unit: Unit) -> Figure | None:
    """Return the difference of two shares, or by which part of itself any other figure has grown."""
    if not isinstance(before, Figure | int) or not isinstance(now, Figure | int):
        return None
    old, new = (cell if isinstance(cell, Figure) else Figure(cell) for cell in (before, now))
    is_estimate = old.estimate or old.lower_bound or new.estimate or new.lower_bound
    if unit is Unit.SHARE:
        return Figure(new.value - old.value, estimate=is_estimate)
    if not old.value:
        return None if new.value else Figure(0, estimate=is_estimate)
    return Figure(new.value / old.value - 1, estimate=is_estimate)
