"""`--since` keeps or leaves out whole rounds, so that no span loses its parent."""

from collections import defaultdict

from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Span

_SPANS_REMEMBERED = 200_000  # A background agent's spans come after their round, but never this many spans later.


class SinceFilter:
    """Keeps the trees in which some span ended at or after a time.

    A span waits until its root has come. The trace id cannot decide, because rounds may share their caller's trace.
    """

    def __init__(self, since_ns: int) -> None:
        self._since_ns = since_ns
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
                is_kept = self._is_recent(tree)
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
        return [span for spans in by_trace.values() if self._is_recent(spans) for span in spans]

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

    def _is_recent(self, spans: list[Span]) -> bool:
        return any(span.end_ns >= self._since_ns for span in spans)
