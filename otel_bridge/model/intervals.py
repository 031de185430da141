"""This module measures stretches of time that may overlap."""

from collections.abc import Iterable

Interval = tuple[int, int]  # the start and the end


def covered(intervals: Iterable[Interval], from_ns: int, until_ns: int) -> int:
    """Return how much of the time between the two bounds lies in at least one of the intervals."""
    total = 0
    counted_until_ns = from_ns
    for start_ns, end_ns in sorted(intervals):
        start_ns = max(start_ns, counted_until_ns)
        end_ns = min(end_ns, until_ns)
        if end_ns > start_ns:
            total += end_ns - start_ns
            counted_until_ns = end_ns
    return total
