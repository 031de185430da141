"""Commands talk to the user on stderr, and keep stdout for data."""

import os
import sys
from collections import Counter
from typing import TYPE_CHECKING

from otel_bridge.views.text import counted, escape_controls

if TYPE_CHECKING:
    from rich.console import Console

    from otel_bridge.assembly.assembler import Output

_MOST_LOSSES_LISTED = 20
_MOST_TYPES_LISTED = 8
_LONGEST_TYPE = 60
_WIDTH_OF_A_PIPE = 120


def say(message: str) -> None:
    """Print one line on stderr. It may quote the input, so control characters are escaped."""
    print(escape_controls(message), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    """Print a warning on stderr."""
    say(f"warning: {message}")


def say_some(lines: list[str], indent: str = "  ", most: int = 5) -> None:
    """Print the first of these lines, and how many more there are."""
    for line in lines[:most]:
        say(indent + line)
    if len(lines) > most:
        say(f"{indent}and {len(lines) - most:,} more")


def open_console() -> "Console":
    """Open a console for data on stdout. A pipe gets no colour, and the width of `COLUMNS` or else 120."""
    from rich.console import Console

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    knows_width = sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdecimal()
    return Console(
        width=None if knows_width else _WIDTH_OF_A_PIPE,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        markup=False,
        highlight=False,
        emoji=False,
    )


class InputWarnings:
    """Tells of what was left out of the input, without flooding the terminal."""

    def __init__(self) -> None:
        self._losses = 0
        self._skipped: Counter[str] = Counter()

    def note(self, batch: "Output") -> None:
        """Warn of each finding that cost data, and count the records of unknown types."""
        self.count_skipped(batch)
        for finding in batch.findings:
            if finding.costs_data:
                self._losses += 1
                if self._losses <= _MOST_LOSSES_LISTED:
                    warn(f"{finding.location}: {finding.message}")

    def count_skipped(self, batch: "Output") -> None:
        """Count the records of unknown types."""
        self._skipped.update(batch.skipped)

    def sum_up(self) -> None:
        """Say what was only counted."""
        unlisted = self._losses - _MOST_LOSSES_LISTED
        if unlisted > 0:
            warn(f"{unlisted:,} more warnings are not shown; `otel-bridge check` lists them all")
        if self._skipped:
            commonest = self._skipped.most_common(_MOST_TYPES_LISTED)
            kinds = ", ".join(f"{kind[:_LONGEST_TYPE]} ({number:,})" for kind, number in commonest)
            say(f"Skipped {counted(self._skipped.total(), 'record')} of unknown types: {kinds}.")
