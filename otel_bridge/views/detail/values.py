"""This module formats arguments and results: on one line where they fit, and otherwise as a tree."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from otel_bridge.views.glyphs import NO_STEM, Glyphs
from otel_bridge.views.text import counted

_MAX_INLINE_CHARS = 100  # With its label, such a value fits the 120 columns that a pipe is given.
_MAX_DEPTH = 12  # The waterfall indents as far.

# Within these limits, a block usually fits on one screen.
_MAX_CHARS = 200
_MAX_LINES = 10
_MAX_ITEMS = 20


class Branch(NamedTuple):
    """A branch of a tree has a heading, and the lines below it."""

    heading: str
    below: Iterable[str] = ()


class ValueFormatter:
    """The formatter turns values into lines. Unless `whole` is set, it shortens long values and says so."""

    def __init__(self, glyphs: Glyphs, whole: bool) -> None:
        self._glyphs = glyphs
        self._whole = whole

    def inline(self, value: Any) -> str:
        """Return a value as one line of JSON."""
        return self.shortened(_as_json(value))

    def shortened(self, line: str) -> str:
        """Return as much of a line as is shown."""
        if self._whole or len(line) <= _MAX_CHARS:
            return line
        left_out = counted(len(line) - _MAX_CHARS, "more character")
        return f"{line[:_MAX_CHARS]}… ({left_out})"

    def lines(self, text: str) -> list[str]:
        """Return as many lines of a text as are shown."""
        lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
        left_out = len(lines) - _MAX_LINES
        # A single line takes no more room than the note that it was left out.
        if not self._whole and left_out > 1:
            lines = [*lines[:_MAX_LINES], f"({counted(left_out, 'more line')})"]
        return [self.shortened(line.expandtabs(4)) for line in lines]

    def body(self, value: Any, depth: int = 0) -> Branch:
        """Lay out a value either as a heading alone, or as lines below an empty heading."""
        if isinstance(value, str) and "\n" in value.rstrip("\n"):
            return Branch("", self.lines(value))
        if isinstance(value, dict | list) and depth < _MAX_DEPTH and not _fits_on_a_line(value):
            return Branch("", self.tree(self.branches(value, depth + 1)))
        return Branch(self.inline(value))

    def branches(self, container: dict[str, Any] | list[Any], depth: int = 0) -> list[Branch]:
        """Return a branch for each field of an object, or for each item of a list."""
        if isinstance(container, dict):
            items = list(container.items())
        else:
            items = [(f"[{index}]", item) for index, item in enumerate(container)]
        shown = items if self._whole else items[:_MAX_ITEMS]

        branches = []
        for key, item in shown:
            body = self.body(item, depth)
            label = f"{self.shortened(key)}:"
            branches.append(Branch(f"{label} {body.heading}" if body.heading else label, body.below))
        if len(shown) < len(items):
            branches.append(Branch(f"({len(items) - len(shown):,} more)"))
        return branches

    def tree(self, branches: list[Branch]) -> Iterator[str]:
        """Yield the lines of some sibling branches, with the glyphs that join them."""
        for number, branch in enumerate(branches, start=1):
            is_last = number == len(branches)
            fork = self._glyphs.last_branch if is_last else self._glyphs.branch
            stem = NO_STEM if is_last else self._glyphs.stem
            yield fork + branch.heading
            for line in branch.below:
                yield stem + line


def _fits_on_a_line(value: Any) -> bool:
    text = _as_json(value)
    return len(text) <= _MAX_INLINE_CHARS and "\\n" not in text


def _as_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "(nested too deeply)"
