"""This module places the size of the context at each model call in a drawing."""

from collections.abc import Sequence
from typing import NamedTuple

from otel_bridge.views.explain.conversations import ContextPoint
from otel_bridge.views.text import compact

WIDTH = 1000
HEIGHT = 140


class Mark(NamedTuple):
    """A mark points at a model call that followed a compaction, or that lost the cache."""

    kind: str
    title: str
    x: float
    y: float


class Drawing(NamedTuple):
    """A drawing has the corners of the area below the curve, in the form that SVG takes, and the marks on it."""

    outline: str
    marks: list[Mark]
    largest: str
    width: int = WIDTH
    height: int = HEIGHT


def draw_context(points: Sequence[ContextPoint]) -> Drawing:
    """Draw one step for each model call."""
    largest = max(max(point.tokens for point in points), 1)
    step = WIDTH / len(points)
    corners = [f"0,{HEIGHT}"]
    marks = []
    for index, point in enumerate(points):
        left = index * step
        top = round(HEIGHT * (1 - point.tokens / largest), 1)
        corners.append(f"{left:.1f},{top} {left + step:.1f},{top}")

        where = f"call {index + 1}, {compact(point.tokens)} tokens"
        middle = round(left + step / 2, 1)
        if point.follows_compaction:
            marks.append(Mark("compaction", f"Compaction before {where}", middle, top))
        elif point.is_cache_break:
            marks.append(Mark("cache-break", f"Cache break at {where}", middle, top))
    corners.append(f"{WIDTH},{HEIGHT}")
    return Drawing(" ".join(corners), marks, compact(largest))
