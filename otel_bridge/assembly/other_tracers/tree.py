"""This module holds the spans of one trace while they are being reconciled."""

from collections import defaultdict
from collections.abc import Iterable

from otel_bridge.model.span import Span


class Tree:
    """A tree has its spans in the order in which they came. Parents may be missing, and damage may make a circle."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = {span.span_id: span for span in spans}

    def top_down(self) -> list[Span]:
        """Return the spans with each parent before its children. Those in a circle are left out."""
        children = defaultdict(list)
        ordered = []
        for span in self.spans.values():
            if span.parent_id in self.spans:
                children[span.parent_id].append(span)
            else:
                ordered.append(span)
        for span in ordered:  # The list grows while it is walked.
            ordered += children.get(span.span_id, ())
        return ordered

    def nearest_above(self, *kinds: str) -> dict[bytes, Span]:
        """Map each span's id to its nearest ancestor of one of these kinds. Spans that have none are left out."""
        nearest: dict[bytes, Span] = {}
        for span in self.top_down():
            parent = self.spans.get(span.parent_id)
            if parent is not None and parent.kind in kinds:
                nearest[span.span_id] = parent
            elif span.parent_id in nearest:
                nearest[span.span_id] = nearest[span.parent_id]
        return nearest

    def of_kind(self, *kinds: str) -> list[Span]:
        """Return the spans of these kinds, the earliest first."""
        return sorted((span for span in self.spans.values() if span.kind in kinds), key=lambda span: span.start_ns)

    def remove(self, heirs: dict[bytes, bytes]) -> None:
        """Remove the spans whose ids are the keys. The children of each go to the span whose id is its value."""
        for span_id in heirs:
            del self.spans[span_id]
        for span in self.spans.values():
            span.parent_id = heirs.get(span.parent_id, span.parent_id)
