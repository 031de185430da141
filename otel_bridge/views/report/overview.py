"""By default a report takes about two screens. It has the top of the main tables, and names the others."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from msgspec.structs import replace
from rich.text import Text

from otel_bridge.views.glyphs import Glyphs
from otel_bridge.views.report.changes import measure_of
from otel_bridge.views.report.grouping import PERIODS
from otel_bridge.views.report.table import Row, Table
from otel_bridge.views.report.terminal import TerminalTables
from otel_bridge.views.text import counted

_MOST_LINES = 64  # These are two screens of a laptop.
_ROWS_OF_A_SHORT_REPORT = 20
_ROWS_OF_A_LONG_REPORT = 5
_MOST_PERIODS = 40
_RANKINGS = ("dearest_rounds", "slowest_rounds")
# Tables get their lines in this order, and any other comes between the two lists.
_FIRST_TABLES = ("totals", "comparison", "rounds", "models", "tools")
_LAST_TABLES = (*_RANKINGS, "hooks", "errors", "approvals", "turns")
# These columns are left out, in this order, where a table would not fit the width.
_MINOR_COLUMNS = (
    "timed",
    "agent",
    "reasoning_tokens",
    "cache_write_tokens",
    "cache_read_tokens",
    "first_token_p50_ms",
    "mean_ms",
    "success_rate",
    "spans",
    "recovery_mean_ms",
    "project",
    "started",
    "p95_ms",
    "p50_ms",
    "output_tokens",
    "cache_hit_rate",
)


def overview_lines(tables: Sequence[Table], by: Sequence[str], width: int, glyphs: Glyphs, top: int) -> Iterator[Text]:
    """Yield the whole report if it is short, and else as much as fits. `top` rounds are listed in any case."""
    whole = TerminalTables(width, glyphs, max(_ROWS_OF_A_SHORT_REPORT, top))
    # Counting the rows first saves drawing a long report twice.
    if sum(min(len(table.rows), _MOST_LINES) for table in tables) <= _MOST_LINES * 2:
        lines = list(whole.lines(tables))
        if len(lines) <= _MOST_LINES:
            yield from lines
            return

    terminal = TerminalTables(width, glyphs, rows_per_group=None)
    drawn: dict[str, list[Text]] = {}
    room = _MOST_LINES - 4  # The legend and the names of the other tables follow.
    for table in sorted(tables, key=_rank):
        is_asked_for = table.name in _RANKINGS and top > _ROWS_OF_A_LONG_REPORT
        lines = _lines_of(table, table.rows if is_asked_for else _main_rows(table, by), by, terminal)
        if len(lines) <= room or not drawn or is_asked_for:
            drawn[table.name] = lines
            room -= len(lines)

    for table in tables:
        yield from drawn.get(table.name, ())
    yield terminal.legend()
    others = ", ".join(table.name for table in tables if table.name not in drawn)
    advice = f"--table NAME shows a table whole, and --all everything.{f' Not shown: {others}.' if others else ''}"
    for line in textwrap.wrap(advice, width, break_on_hyphens=False):
        yield Text(line, "dim")


def _rank(table: Table) -> tuple[bool, int]:
    """Return a sort key. A table that the grouping does not split is no answer to the user's question."""
    is_split = any(any(row.group) for row in table.rows)
    order = [*_FIRST_TABLES, "", *_LAST_TABLES]
    return table.name != "totals" and not is_split, order.index(table.name if table.name in order else "")


def _main_rows(table: Table, by: Sequence[str]) -> list[Row]:
    """Return the first rows of each group. Of many groups, the latest periods stay, or else the largest rows."""
    rows = list(table.rows)
    if table.name == "tools":
        # Of only a few tools, those that took the most time say more than those that were called most often.
        rows.sort(key=lambda row: (row.group, -row.value("total_ms")))
    groups = groupby(rows, lambda row: row.group)
    rows = [row for _, members in groups for row in islice(members, _ROWS_OF_A_LONG_REPORT)]

    if by and by[0] in PERIODS:
        return rows[-_MOST_PERIODS:] if table.name == "totals" else rows
    if by and len(rows) > _ROWS_OF_A_SHORT_REPORT:
        measures = table.bar or ("cost_usd", "tool_calls")
        rows.sort(key=lambda row: [row.value(name) for name in measures], reverse=True)
        return rows[:_ROWS_OF_A_SHORT_REPORT]
    return rows


def _lines_of(table: Table, rows: Sequence[Row], by: Sequence[str], terminal: TerminalTables) -> list[Text]:
    shown = replace(table, rows=rows)
    for name in _MINOR_COLUMNS:
        if name not in by and not terminal.fits(shown):
            shown = replace(shown, columns=[column for column in shown.columns if measure_of(column.name) != name])

    lines = list(terminal.table(shown))
    if left_out := len(table.rows) - len(rows):
        lines.append(Text(f"and {counted(left_out, 'more row')}; see --table {table.name}", "dim"))
    return [*lines, Text()]
