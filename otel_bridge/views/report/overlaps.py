"""Shares out a stretch of time among spans that may overlap."""

from collections.abc import Sequence

from otel_bridge.model.span import Span
from otel_bridge.model.times import MILLISECOND


def share_out(start_ns: int, end_ns: int, claimants: Sequence[Sequence[Span]]) -> list[float]:
    """Milliseconds for each list of spans. A moment goes to the first list that covers it."""
    covering: list[tuple[int, int]] = []
    shares, before = [], 0
    for spans in claimants:
        covering += [(span.start_ns, min(span.end_ns, end_ns)) for span in spans]
        covering.sort()
        covered, reached = 0, start_ns
        for start, end in covering:
            if end > (start := max(start, reached)):
                covered, reached = covered + end - start, end
        shares.append((covered - before) / MILLISECOND)
        before = covered
    return shares
