"""Shares out a stretch of time among spans that may overlap."""

from collections.abc import Sequence

from otel_bridge.model.intervals import Interval, covered
from otel_bridge.model.span import Span
from otel_bridge.model.times import MILLISECOND


def share_out(start_ns: int, end_ns: int, claimants: Sequence[Sequence[Span]]) -> list[float]:
    """Milliseconds for each list of spans. A moment goes to the first list that covers it."""
    covering: list[Interval] = []
    shares = []
    before = 0
    for spans in claimants:
        covering += [(span.start_ns, span.end_ns) for span in spans]
        so_far = covered(covering, start_ns, end_ns)
        shares.append((so_far - before) / MILLISECOND)
        before = so_far
    return shares
