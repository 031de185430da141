"""This module draws how a context grew, as a few lines of columns with marks below them."""

from collections.abc import Sequence

from rich.text import Text

from otel_bridge.views.explain.conversations import ContextPoint
from otel_bridge.views.glyphs import Glyphs
from otel_bridge.views.text import compact

COMPACTION_MARK = "C"
CACHE_BREAK_MARK = "!"
_HEIGHT = 4
_AXIS_WIDTH = 8
_WIDEST_COLUMN = 3


def chart_lines(points: Sequence[ContextPoint], width: int, glyphs: Glyphs) -> list[Text]:
    """Return the lines of the chart. Where there are more calls than columns, each column shows its largest."""
    columns = _columns_of(points, max(width - _AXIS_WIDTH, 1))
    largest = max(point.tokens for point in points)
    steps = len(glyphs.column_levels) - 1
    lines = []
    for row in reversed(range(_HEIGHT)):
        label = compact(largest) if row == _HEIGHT - 1 else ""
        line = Text(f"{label:>{_AXIS_WIDTH - 1}} ", "dim")
        for column in columns:
            level = max(round(column.tokens / largest * _HEIGHT * steps), 1) - row * steps
            line.append(glyphs.column_levels[max(0, min(level, steps))], "not dim cyan")
        line.rstrip()
        lines.append(line)

    marks = "".join(map(_mark_of, columns)).rstrip()
    if marks:
        lines.append(Text(" " * _AXIS_WIDTH + marks, "yellow"))
    return lines


def _columns_of(points: Sequence[ContextPoint], room: int) -> list[ContextPoint]:
    columns = []
    if len(points) <= room:
        for point in points:
            columns.append(point)
            columns += [ContextPoint(point.tokens, False, False)] * (min(room // len(points), _WIDEST_COLUMN) - 1)
        return columns

    for index in range(room):
        group = points[index * len(points) // room : (index + 1) * len(points) // room]
        follows_compaction = any(point.follows_compaction for point in group)
        is_cache_break = any(point.is_cache_break for point in group)
        columns.append(ContextPoint(max(point.tokens for point in group), follows_compaction, is_cache_break))
    return columns


def _mark_of(column: ContextPoint) -> str:
    if column.follows_compaction:
        return COMPACTION_MARK
    return CACHE_BREAK_MARK if column.is_cache_break else " "
