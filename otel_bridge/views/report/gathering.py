"""This module sorts spans into the rounds that they belong to, so that each span counts once and in the right group.

Sources give out children before their parents, so a span waits until its parent has been placed in a tree. A tree is
then held for a while, because hooks and background agents arrive after their round. At last it is counted and emptied.
From then on, only the ids of its spans stay in memory.
"""

from collections.abc import Callable

import msgspec
from msgspec import field

from otel_bridge.model import names
from otel_bridge.model.limits import MAX_SPANS_PER_TRACE
from otel_bridge.model.rounds import project_of
from otel_bridge.model.span import Kind, Span
from otel_bridge.views.report.grouping import Grouping
from otel_bridge.views.report.table import Group
from otel_bridge.views.text import name_subject

# This many spans of finished rounds are held for late arrivals. That is ten times the largest real round.
_SPANS_HELD = 5000


class SpanTree(msgspec.Struct, eq=False):
    """A tree is a round, or another root, with all the spans below it.

    Spans that come after their tree was counted fill it again, and it is counted again without its `round`.
    """

    group: Group
    agent: str
    project: str
    round: Span | None = None
    spans: dict[bytes, Span] = field(default_factory=dict)  # Parents come before their children.
    own_groups: dict[bytes, Group] = field(default_factory=dict)  # It is filled only for a grouping by an attribute.

    def group_of(self, span: Span) -> Group:
        """Return the group of one span. `group` is that of the root."""
        return self.own_groups.get(span.span_id, self.group)

    def of_kind(self, kind: Kind) -> list[Span]:
        return [span for span in self.spans.values() if span.attributes.get(names.KIND) == kind]

    def enclosing(self, is_wanted: Callable[[Span], bool]) -> dict[bytes, bytes]:
        """Map each span's id to that of the nearest wanted span at or above it. Spans with none are left out."""
        nearest: dict[bytes, bytes] = {}
        for span_id, span in self.spans.items():
            if is_wanted(span):
                nearest[span_id] = span_id
            elif span.parent_id in nearest:
                nearest[span_id] = nearest[span.parent_id]
        return nearest


class TreeGatherer:
    """The gatherer takes spans in any order, and calls `count` with each tree once that is unlikely to grow."""

    def __init__(self, grouping: Grouping, count: Callable[[SpanTree], None]) -> None:
        self.repeats = 0
        self._grouping = grouping
        self._count = count
        self._tree_of: dict[bytes, SpanTree] = {}  # This has the id of every span that was placed.
        self._sealed_ids: set[bytes] = set()
        self._waiting: dict[bytes, list[Span]] = {}  # The key is the id of the parent that they wait for.
        self._waiting_ids: set[bytes] = set()
        self._held: dict[SpanTree, None] = {}  # This is an ordered set, with the oldest tree first.
        self._spans_held = 0

    def begin_input(self, name: str) -> None:
        """Let the spans from here on belong to this value of the grouping `input`."""
        self._place_orphans()
        self._grouping.input = name

    def add(self, span: Span) -> None:
        if span.span_id in self._tree_of or span.span_id in self._waiting_ids or span.span_id in self._sealed_ids:
            self.repeats += 1
        elif span.is_root:
            self._place(span, self._new_tree(span))
        elif span.parent_id in self._tree_of:
            self._place(span, self._tree_of[span.parent_id])
        else:
            self._waiting.setdefault(span.parent_id, []).append(span)
            self._waiting_ids.add(span.span_id)
            if len(self._waiting_ids) > MAX_SPANS_PER_TRACE:
                self._place_orphans()

    def close(self) -> None:
        """Count everything, since no more spans will come."""
        self._place_orphans()
        while self._held:
            self._count_oldest()

    def seal(self) -> None:
        """Count everything, since the spans that still come belong to other traces. Only the ids are remembered."""
        self.close()
        self._sealed_ids.update(self._tree_of)
        self._tree_of.clear()

    def _new_tree(self, root: Span) -> SpanTree:
        attributes = root.attributes
        agent = root.service
        if root.kind == Kind.ROUND:
            agent = str(attributes.get(names.AGENT_NAME) or root.service)
        project = project_of(root)
        return SpanTree(self._grouping.of_root(root, agent, project), agent, project)

    def _place(self, top: Span, tree: SpanTree) -> None:
        """Put a span into a tree, together with all the spans that were waiting for it."""
        if top.kind == Kind.ROUND:
            tree.round = top
        self._held[tree] = None

        stack = [top]
        while stack:
            span = stack.pop()
            tree.spans[span.span_id] = span
            if self._grouping.has_attributes:
                inherited = tree.own_groups.get(span.parent_id, tree.group)
                tree.own_groups[span.span_id] = self._grouping.of_span(span, inherited)
            self._tree_of[span.span_id] = tree
            self._waiting_ids.discard(span.span_id)
            self._spans_held += 1
            stack.extend(reversed(self._waiting.pop(span.span_id, ())))

        # The newest tree always stays, since it may be large and still growing.
        while self._spans_held > _SPANS_HELD and len(self._held) > 1:
            self._count_oldest()

    def _place_orphans(self) -> None:
        """Give a tree to each span whose parent is an application's own span, or is missing from the input."""
        # Missing parents go first, so that a span whose parent is itself waiting ends up below that parent.
        parent_ids = sorted(self._waiting, key=lambda parent_id: parent_id in self._waiting_ids)
        for parent_id in parent_ids:
            for span in self._waiting.pop(parent_id, ()):
                self._place(span, self._new_tree(span))

    def _count_oldest(self) -> None:
        tree = next(iter(self._held))
        del self._held[tree]
        self._spans_held -= len(tree.spans)
        self._count(tree)
        tree.round = None
        tree.spans = {}
        tree.own_groups = {}


def subject(span: Span, *attributes: str) -> str:
    """Name what a span is about, by the first of these attributes that it has, or else by the span's name."""
    for attribute in attributes:
        if value := span.attributes.get(attribute):
            return str(value)
    return name_subject(span) or "unknown"
