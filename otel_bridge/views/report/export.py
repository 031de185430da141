"""Tables as JSON and as CSV."""

import csv
import json
import re
from collections.abc import Sequence
from typing import IO, Any

from otel_bridge.views.report.figures import Figure
from otel_bridge.views.report.table import Row, Table, Unit
from otel_bridge.views.text import escape_controls

FORMAT_VERSION = 1
_DECIMALS = {Unit.USD: 9, Unit.SHARE: 6}
_MARKS = ("lower_bounds", "estimates")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each, whatever the quotes say.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@＝＋－＠])""")
_NO_TEXT = re.compile(r"\s*(?:[$(]?[\d.,][\d\s.,:/%)-]*(?:e[+-]?\d+)?|true|false)\s*", re.IGNORECASE)


def write_json(tables: Sequence[Table], stream: IO[str]) -> None:
    found = {table.name: [_record(table, row) for row in table.rows] for table in tables}
    json.dump({"version": FORMAT_VERSION, **found}, stream, indent=2)
    stream.write("\n")


def write_csv(tables: Sequence[Table], stream: IO[str]) -> None:
    """One rectangle, which any program can read: the first column names each row's table."""
    names = dict.fromkeys(column.name for table in tables for column in table.columns)
    writer = csv.DictWriter(stream, ["table", *names, *_MARKS], lineterminator="\n")
    writer.writeheader()
    for table in tables:
        for row in table.rows:
            record = _record(table, row)
            texts = {k: _as_text(v) for k, v in record.items() if isinstance(v, str) and k != "day"}
            writer.writerow(record | texts | {mark: " ".join(record[mark]) for mark in _MARKS} | {"table": table.name})


def _record(table: Table, row: Row) -> dict[str, Any]:
    record: dict[str, Any] = {}
    lower_bounds = []
    estimates = []
    for name, _, unit in table.columns:
        cell = record[name] = row.cells[name]
        if isinstance(cell, Figure):
            record[name] = round(cell.value, _DECIMALS.get(unit, 3))
            if cell.lower_bound:
                lower_bounds.append(name)
            if cell.estimate:
                estimates.append(name)
    return record | dict(zip(_MARKS, (lower_bounds, estimates), strict=True))


def _as_text(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula, or turn into a number."""
    return f"'{escape_controls(text)}" if _NO_TEXT.fullmatch(text) else _FORMULA.sub(r"\1'", escape_controls(text))
