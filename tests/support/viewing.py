"""These functions read what the views print."""

import json
import re

from tests.support.running import cli


def report_rows(table, *arguments):
    """Return the rows of one table of `report`."""
    result = cli("report", *arguments, "--table", table, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out).get(table, [])


def drawn_trees(*arguments):
    """Return the trees that `show` draws: the name of each span, indented by two spaces for each level."""
    result = cli("show", *arguments, "--ascii")
    assert result.status == 0, result.err
    lines = []
    for block in result.out.split("\n\n"):
        _heading, rows = re.split(r"(?m)^ +time\b.*\n", block)
        for row in rows.splitlines():
            branches, name = re.match(r"((?:\|  |   |\|- |`- )*)(.*?)(?:  | [#|]| \(|$)", row).groups()
            if not name.startswith("x "):  # This line says why the span above it failed.
                lines.append("  " * (len(branches) // 3) + name)
    return "".join(f"{line}\n" for line in lines)
