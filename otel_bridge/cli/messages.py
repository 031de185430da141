"""What commands tell the user on stderr."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from otel_bridge.views.text import counted, escape_controls

if TYPE_CHECKING:
    from rich.console import Console

    from otel_bridge.model.findings import Finding

_MOST_LISTED = 20


def say(message: str) -> None:
    print(escape_controls(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")


def say_some(lines: list[str], indent: str = "  ", most: int = 5) -> None:
    for line in lines[:most]:
        say(indent + line)
    if len(lines) > most:
        say(f"{indent}and {len(lines) - most:,} more")


def open_console() -> "Console":
    """For data on stdout. A pipe gets no colour, and the width of `COLUMNS` or else 120."""
    import os

    from rich.console import Console

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    width = None if sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdecimal() else 120
    plain = {"color_system": None} if os.environ.get("NO_COLOR") else {}
    return Console(width=width, markup=False, highlight=False, emoji=False, **plain)  # type: ignore[arg-type]


class InputWarnings:
    """Tells of what was left out of the input, without flooding the terminal."""

    def __init__(self) -> None:
        self._losses = 0
        self._skipped: Counter[str] = Counter()

    def note(self, findings: Iterable["Finding"], skipped: Mapping[str, int]) -> None:
        self._skipped.update(skipped)
        for finding in findings:
            if finding.costs_data:
                self._losses += 1
                if self._losses <= _MOST_LISTED:
                    warn(f"{finding.location}: {finding.message}")

    def sum_up(self) -> None:
        if self._losses > _MOST_LISTED:
            warn(f"{self._losses - _MOST_LISTED:,} more warnings are not shown; `otel-bridge check` lists them all")
        if self._skipped:
            kinds = ", ".join(f"{kind[:60]} ({number:,})" for kind, number in self._skipped.most_common(8))
            say(f"Skipped {counted(self._skipped.total(), 'record')} of unknown types: {kinds}.")
