"""This module writes tables as JSON and as CSV."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from typing import IO, Any

from otel_bridge.views.report.figures import Figure
from otel_bridge.views.report.table import Row, Table, Unit
from otel_bridge.views.text import escape_controls

FORMAT_VERSION = 1

# A token can cost less than a millionth of a dollar. The default gives times to the microsecond.
_DECIMALS = {Unit.USD: 9, Unit.SHARE: 6, Unit.CHANGE: 6, Unit.POINTS: 6}
_DEFAULT_DECIMALS = 3

# This finds where a formula would begin. Where the list separator is a semicolon, a spreadsheet starts a new cell
# after each semicolon, whatever the quotes say.
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[=+\-@＝＋－＠])""")
# This matches text that a spreadsheet would turn into a number, a date or a truth value.
_LOOKS_LIKE_A_VALUE = re.compile(r"\s*(?:[$(]?[\d.,][\d\s.,:/%)-]*(?:e[+-]?\d+)?|true|false)\s*", re.IGNORECASE)


def write_json(tables: Sequence[Table], stream: IO[str], periods: Mapping[str, Any] | None = None) -> None:
    """Write one object that has a list of rows for each table, and the periods of a comparison."""
    document: dict[str, Any] = {"version": FORMAT_VERSION}
    if periods:
        document["periods"] = periods
    for table in tables:
        document[table.name] = [_record(table, row) for row in table.rows]
    json.dump(document, stream, indent=2)
    stream.write("\n")


def write_csv(tables: Sequence[Table], stream: IO[str]) -> None:
    """Write all tables under one header, which any program can read. The first column names each row's table."""
    header = ["table"]
    for table in tables:
        header += [column.name for column in table.columns if column.name not in header]
    header += ["lower_bounds", "estimates"]

    writer = csv.DictWriter(stream, header, lineterminator="\n")
    writer.writeheader()
    for table in tables:
        for row in table.rows:
            cells = {name: _csv_cell(name, value) for name, value in _record(table, row).items()}
            writer.writerow({"table": table.name, **cells})


def _record(table: Table, row: Row) -> dict[str, Any]:
    """Return a row's plain values, with two lists that name its lower bounds and its estimates."""
    record: dict[str, Any] = {}
    lower_bounds = []
    estimates = []
    for column in table.columns:
        cell = row.cells[column.name]
        if not isinstance(cell, Figure):
            record[column.name] = cell
            continue

        record[column.name] = round(cell.value, _DECIMALS.get(column.unit, _DEFAULT_DECIMALS))
        if cell.lower_bound:
            lower_bounds.append(column.name)
        if cell.estimate:
            estimates.append(column.name)

    record["lower_bounds"] = lower_bounds
    record["estimates"] = estimates
    return record


def _csv_cell(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return " ".join(value)
    if isinstance(value, str) and name != "day":  # A day is meant to become a date.
        return _spreadsheet_text(value)
    return value


def _spreadsheet_text(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula, or turn into a number."""
    escaped = escape_controls(text)
    if _LOOKS_LIKE_A_VALUE.fullmatch(text):
        return f"'{escaped}"
    return _FORMULA_START.sub(r"\1'", escaped)
