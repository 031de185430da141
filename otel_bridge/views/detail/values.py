"""Arguments and results as lines of text: on one line where they fit, and otherwise as a tree."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from otel_bridge.views.glyphs import Glyphs
from otel_bridge.views.text import counted

_INLINE_CHARS = 100  # with its label, this fits the 120 columns that a pipe is given
# so that a block fits a screen, as a rule
_BRIEF_CHARS = 200
_BRIEF_LINES = 10
_BRIEF_ITEMS = 20
_DEEPEST = 12  # as in the waterfall

Branch = tuple[str, Iterable[str]]  # a heading, and the lines below it


class Values:
    """Unless `whole`, long values are shortened, and say so."""

    def __init__(self, glyphs: Glyphs, whole: bool) -> None:
        self._glyphs = glyphs
        self._whole = whole

    def inline(self, value: Any) -> str:
        return self.shortened(_json(value))

    def shortened(self, text: str) -> str:
        if self._whole or len(text) <= _BRIEF_CHARS:
            return text
        return f"{text[:_BRIEF_CHARS]}{self._glyphs.ellipsis} ({counted(len(text) - _BRIEF_CHARS, 'more character')})"

    def text(self, text: str) -> Iterator[str]:
        lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
        most = len(lines) if self._whole or len(lines) == _BRIEF_LINES + 1 else _BRIEF_LINES
        yield from (self.shortened(line.expandtabs(4)) for line in lines[:most])
        if len(lines) > most:
            yield f"({counted(len(lines) - most, 'more line')})"

    def branch(self, label: str, value: Any, depth: int = 0) -> Branch:
        if isinstance(value, str) and "\n" in value.rstrip("\n"):
            return f"{label}:", self.text(value)
        if isinstance(value, dict | list) and depth < _DEEPEST and not _fits_a_line(value):
            return f"{label}:", self.tree(self.branches(value, depth + 1))
        return f"{label}: {self.inline(value)}", ()

    def branches(self, value: dict[str, Any] | list[Any], depth: int = 0) -> list[Branch]:
        items = value.items() if isinstance(value, dict) else ((f"[{i}]", item) for i, item in enumerate(value))
        shown = islice(items, None if self._whole else _BRIEF_ITEMS)
        found = [self.branch(self.shortened(key), item, depth) for key, item in shown]
        return found if len(found) == len(value) else [*found, (f"({len(value) - len(found):,} more)", ())]

    def tree(self, branches: list[Branch]) -> Iterator[str]:
        glyphs = self._glyphs
        for index, (heading, below) in enumerate(branches, 1):
            is_last = index == len(branches)
            yield (glyphs.last_branch if is_last else glyphs.branch) + heading
            yield from (("   " if is_last else glyphs.stem) + line for line in below)


def _fits_a_line(value: Any) -> bool:
    text = _json(value)
    return len(text) <= _INLINE_CHARS and "\\n" not in text


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return "(nested too deeply)"
