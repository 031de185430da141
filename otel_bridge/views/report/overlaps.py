"""This module divides a stretch of time among spans that may overlap."""

from collections.abc import Iterable, Sequence

from otel_bridge.model.intervals import Interval, covered
from otel_bridge.model.span import Span
from otel_bridge.model.times import MILLISECOND


def divide_time(whole: Span, categories: Iterable[Sequence[Span]]) -> list[float]:
    """Return how many milliseconds of `whole` each category takes. A moment goes to the first one that covers it."""
    intervals: list[Interval] = []
    shares = []
    taken_before_ns = 0
    for spans in categories:
        intervals += [(span.start_ns, span.end_ns) for span in spans]
        taken_ns = covered(intervals, whole.start_ns, whole.end_ns)
        shares.append((taken_ns - taken_before_ns) / MILLISECOND)
        taken_before_ns = taken_ns
    return shares
