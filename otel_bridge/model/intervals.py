"""Stretches of time that may overlap."""

from collections.abc import Iterable

Interval = tuple[int, int]  # start and end


def covered(intervals: Iterable[Interval], from_ns: int, until_ns: int) -> int:
    """How much of the time between the two bounds lies in any of the intervals."""
    total = 0
    for start_ns, end_ns in sorted(intervals):
        end_ns = min(end_ns, until_ns)
        total += max(end_ns - max(start_ns, from_ns), 0)
        from_ns = max(from_ns, end_ns)
    return total
