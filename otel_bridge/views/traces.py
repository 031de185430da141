"""Spans gathered into trees."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from otel_bridge.model.span import Span


@dataclass(slots=True)
class Trace:
    spans: dict[bytes, Span] = field(default_factory=dict)

    @property
    def roots(self) -> list[Span]:
        return _by_start(span for span in self.spans.values() if span.parent_id not in self.spans)

    @property
    def root(self) -> Span:
        return (self.roots or _by_start(self.spans.values()))[0]

    @property
    def start_ns(self) -> int:
        return min(span.start_ns for span in self.spans.values())

    @property
    def end_ns(self) -> int:
        return max(span.end_ns for span in self.spans.values())

    def children(self) -> dict[bytes, list[Span]]:
        """By the id of their parent, in the order of their starts."""
        found: dict[bytes, list[Span]] = defaultdict(list)
        for span in _by_start(self.spans.values()):
            found[span.parent_id].append(span)
        return found

    def walk(self) -> Iterator[tuple[Span, tuple[bool, ...]]]:
        """Parents first. With each span comes, for every level below the root, whether more siblings follow there."""
        children = self.children()
        stack: list[tuple[Span, tuple[bool, ...]]] = [(root, ()) for root in reversed(self.roots)]
        while stack:
            span, more = stack.pop()
            yield span, more
            below = children.get(span.span_id, ())
            stack += [(child, (*more, index > 0)) for index, child in enumerate(reversed(below))]


def _by_start(spans: Iterable[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: span.start_ns)
