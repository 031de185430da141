"""For a view, the spans of a trace wait here until it is whole, so that it can be reconciled."""

from otel_bridge.assembly.other_tracers.reconciling import reconcile
from otel_bridge.model.span import Span

# This many spans take about 50 MB. A busy server's file interleaves some hundred traces of tens of spans each.
_MAX_HELD_SPANS = 25_000


class HeldTraces:
    """Nothing says when a trace is whole, so each waits until the input ends or it is the one silent for longest."""

    def __init__(self, released: list[Span]) -> None:
        self._released = released
        self._traces: dict[bytes, list[Span]] = {}  # The one that was added to last comes last.
        self._count = 0

    def add(self, span: Span) -> None:
        spans = self._traces.pop(span.trace_id, [])
        spans.append(span)
        self._traces[span.trace_id] = spans
        self._count += 1
        if self._count > _MAX_HELD_SPANS:
            self._release_oldest()

    def release_all(self) -> None:
        while self._traces:
            self._release_oldest()

    def _release_oldest(self) -> None:
        spans = self._traces.pop(next(iter(self._traces)))
        self._count -= len(spans)
        self._released += reconcile(spans)
