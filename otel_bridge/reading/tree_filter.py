"""Filters keep or leave out whole rounds, so that no span loses its parent."""

from collections import defaultdict

from otel_bridge.model.filters import Filters
from otel_bridge.model.recent import Recent
from otel_bridge.model.rounds import summarise_tree
from otel_bridge.model.span import Span

_SPANS_REMEMBERED = 200_000  # A background agent's spans come after their round, but never this many spans later.


class TreeFilter:
    """Keeps the trees that pass the filters.

    A span waits until its root has come. The trace id cannot decide, because rounds may share their caller's trace.
    """

    def __init__(self, filters: Filters) -> None:
        self._filters = filters
        self._waiting: dict[bytes, list[Span]] = defaultdict(list)  # The key is the parent's id.
        self._is_kept: Recent[bytes, bool] = Recent(_SPANS_REMEMBERED)

    def filter(self, spans: list[Span]) -> list[Span]:
        """Return the spans that are now known to be wanted, which includes some from earlier calls."""
        kept = []
        for span in spans:
            is_kept = self._is_kept.get(span.parent_id)
            if is_kept is None and not span.is_root:
                self._waiting[span.parent_id].append(span)
                continue

            tree = self._take_tree(span)
            if is_kept is None:
                is_kept = summarise_tree(span, tree).passes(self._filters)
            for member in tree:
                self._is_kept[member.span_id] = is_kept
            if is_kept:
                kept += tree
        return kept

    def finish(self) -> list[Span]:
        """Return the wanted spans whose root has not come, such as those of a round that is still running."""
        by_trace: dict[bytes, list[Span]] = defaultdict(list)
        for siblings in self._waiting.values():
            for span in siblings:
                by_trace[span.trace_id].append(span)
        self._waiting.clear()

        kept = []
        for spans in by_trace.values():
            if summarise_tree(None, spans).passes(self._filters):
                kept += spans
        return kept

    def _take_tree(self, top: Span) -> list[Span]:
        """Return a span and all that waits under it, children before their parents."""
        tree = []
        unvisited = [top]
        while unvisited:
            span = unvisited.pop()
            tree.append(span)
            unvisited += self._waiting.pop(span.span_id, ())
        tree.reverse()
        return tree
