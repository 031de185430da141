"""This module arranges the spans of one trace as a tree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec import field

from otel_bridge.model.limits import LONGEST_OPEN_CALL_NS
from otel_bridge.model.span import Outcome, Span


class TreeRow(NamedTuple):
    """A row is a span together with what is needed to draw the branches that lead to it."""

    span: Span
    # For each level below the root, down to the span itself, this says whether another sibling follows there.
    siblings_follow: tuple[bool, ...]

    @property
    def depth(self) -> int:
        return len(self.siblings_follow)


class Trace(msgspec.Struct):
    """A trace holds its spans by their ids. It has several roots where parents are missing from the input."""

    spans: dict[bytes, Span] = field(default_factory=dict)

    @classmethod
    def of(cls, spans: Iterable[Span]) -> "Trace":
        return cls({span.span_id: span for span in spans})

    @property
    def roots(self) -> list[Span]:
        """These are the spans whose parent is not in the trace, earliest first."""
        return _by_start(span for span in self.spans.values() if span.parent_id not in self.spans)

    @property
    def root(self) -> Span:
        """This is the earliest root, or the earliest span if a damaged file has no root."""
        candidates = self.roots or _by_start(self.spans.values())
        return candidates[0]

    @property
    def has_times(self) -> bool:
        """This is true if the time of any span is known. A round that has only just begun has a start, and no more."""
        spans = self.spans.values()
        return any(span.timed or (len(spans) == 1 and span.outcome == Outcome.RUNNING) for span in spans)

    def may_be_running(self, now_ns: int) -> bool:
        """Say whether open spans can still be going on. Not every source gives up on work after a while."""
        return any(now_ns - span.end_ns < LONGEST_OPEN_CALL_NS for span in self.spans.values())

    def without_remainders(self) -> "Trace":
        """Return the round's own work. A remainder is the session's, and is not in the round's figures."""
        return Trace({span_id: span for span_id, span in self.spans.items() if not span.is_remainder})

    def children(self) -> dict[bytes, list[Span]]:
        """Return the children of each span by that span's id, earliest first."""
        children: dict[bytes, list[Span]] = defaultdict(list)
        for span in _by_start(self.spans.values()):
            children[span.parent_id].append(span)
        return children

    def walk(self) -> Iterator[TreeRow]:
        """Yield the spans in the order in which they are drawn: each parent, and then its children."""
        children = self.children()
        stack = [TreeRow(root, ()) for root in reversed(self.roots)]
        while stack:
            row = stack.pop()
            yield row

            siblings = children.get(row.span.span_id, [])
            for child in reversed(siblings):
                has_next = child is not siblings[-1]
                stack.append(TreeRow(child, (*row.siblings_follow, has_next)))


def _by_start(spans: Iterable[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: span.start_ns)
