"""A long round is folded to what matters: each stretch of unremarkable siblings becomes one row that sums it up.

Every span gets a weight, which is its share of the round's time and cost, with a bonus for trouble. The heaviest
spans are shown, with their ancestors, for as long as the round fits on a screen.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec

from otel_bridge.model import names
from otel_bridge.model.intervals import Interval, covered
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.views.glyphs import UNICODE, Glyphs
from otel_bridge.views.report.figures import Figure, Sum, figure_text
from otel_bridge.views.report.models import cost_of, was_billed
from otel_bridge.views.show.captions import Caption, FigureTexts
from otel_bridge.views.text import counted, dollars, duration

_MOST_LINES = 36  # With its heading, a round then fits a terminal of the usual height on a laptop.
_LEAST_WEIGHT = 0.025  # A span with less than this share of the time and the cost explains nothing.
_TIMES_THE_MEAN = 2.5  # Nor does one that is like all the others.
_TROUBLE_WEIGHT = 0.04
_SUBAGENT_WEIGHT = 0.05
_LANDMARK_WEIGHT = 0.1  # A compaction or a cache break explains the cost of the calls around it.


class Fold(msgspec.Struct, frozen=True):
    """Stands for some neighbouring siblings, and for all that is below them."""

    siblings: Sequence[Caption]
    members: Sequence[Caption]  # These are the siblings and their descendants.

    @property
    def interval(self) -> Interval | None:
        intervals = self._intervals()
        if not intervals:
            return None
        return min(start_ns for start_ns, _ in intervals), max(end_ns for _, end_ns in intervals)

    @property
    def waits(self) -> list[Interval]:
        return [wait for each in self.siblings for wait in each.waits]

    @property
    def marks(self) -> list[str]:
        marks = []
        if failures := sum(each.span.failed for each in self.members):
            marks.append(f"{failures} failed")
        if cache_breaks := sum(bool(each.cache_break) for each in self.members):
            marks.append(counted(cache_breaks, "cache break"))
        return marks

    @property
    def contents(self) -> str:
        """This counts the siblings by name, as in `12 chat, 9 Read, 3 Edit`."""
        counts = Counter(_short_name(each) for each in self.siblings)
        return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())

    def texts(self, glyphs: Glyphs = UNICODE) -> FigureTexts:
        """Return the time that the siblings cover apart from waits, and the cost of all members."""
        time = "?"
        waited = ""
        if interval := self.interval:
            figures = [figure for each in self.siblings for figure in (each.time_ns, each.waiting_ns) if figure]
            is_estimate = any(figure.estimate for figure in figures)
            waiting_ns = covered(self.waits, *interval)
            time_ns = covered(self._intervals(), *interval) - waiting_ns
            time = figure_text(Figure(time_ns, estimate=is_estimate), duration, glyphs)
            if waiting_ns:
                waited = figure_text(Figure(waiting_ns, estimate=is_estimate), duration, glyphs)

        cost = Sum()
        for each in self.members:
            if was_billed(each.span):
                cost.add(cost_of(each.span))
        return FigureTexts(time, waited, "", "", figure_text(cost.figure, dollars, glyphs))

    def _intervals(self) -> list[Interval]:
        return [each.interval for each in self.siblings if each.interval]


class Row(NamedTuple):
    """A row is a span or a fold, together with what is needed to draw the branches that lead to it."""

    item: Caption | Fold
    # For each level below the root, down to the row itself, this says whether another sibling follows there.
    siblings_follow: tuple[bool, ...]
    has_children: bool


class Outline:
    """Arranges the captions of one trace, in which every parent comes before its children, as rows."""

    def __init__(self, captions: Mapping[bytes, Caption]) -> None:
        self._captions = captions
        self._roots = [each for each in captions.values() if each.span.parent_id not in captions]
        self._children: defaultdict[bytes, list[Caption]] = defaultdict(list)
        for caption in captions.values():
            self._children[caption.span.parent_id].append(caption)

    def all_rows(self) -> list[Row]:
        return list(self._rows(set(self._captions)))

    def folded_rows(self, must_show: Callable[[Span], bool]) -> list[Row]:
        """Return rows that fit on a screen, unless those that must be shown, and running work, are more."""
        if sum(map(_lines_of, self._captions.values())) <= _MOST_LINES:
            return self.all_rows()

        shown = {root.span.span_id for root in self._roots}
        for caption in self._captions.values():
            if must_show(caption.span) or caption.span.outcome == Outcome.RUNNING:
                shown |= self._with_ancestors(caption, shown)

        for caption in self._heaviest():
            more = shown | self._with_ancestors(caption, shown)
            if sum(_lines_of(row.item) for row in self._rows(more)) <= _MOST_LINES:
                shown = more
        return list(self._rows(shown))

    def _heaviest(self) -> list[Caption]:
        """Return the spans that are worth a row, the heaviest first."""
        captions = self._captions.values()
        own_times = {each.span.span_id: self._own_time_ns(each) for each in captions}
        whole_ns = sum(own_times.values())
        # A person's lunch must not hide that a command took most of the rest.
        working_ns = sum(own_times[each.span.span_id] for each in captions if each.span.kind != Kind.WAIT)
        costs = [cost for each in captions if (cost := _own_cost(each.span))]
        whole_cost = sum(costs)

        weights = {}
        for each in captions:
            span = each.span
            time_share = _share(
                own_times[span.span_id], whole_ns if span.kind == Kind.WAIT else working_ns, len(captions)
            )
            cost_share = _share(_own_cost(span), whole_cost, len(costs))
            weights[span.span_id] = max(time_share, cost_share) + _bonus(each)
        ranked = sorted(captions, key=lambda each: weights[each.span.span_id], reverse=True)
        return [each for each in ranked[:_MOST_LINES] if weights[each.span.span_id] >= _LEAST_WEIGHT]

    def _own_time_ns(self, caption: Caption) -> int:
        """Return the part of a span's time in which none of its children ran."""
        if caption.interval is None:
            return 0
        start_ns, end_ns = caption.interval
        inner = [child.interval for child in self._children.get(caption.span.span_id, ()) if child.interval]
        return end_ns - start_ns - covered(inner, start_ns, end_ns)

    def _with_ancestors(self, caption: Caption, shown: set[bytes]) -> set[bytes]:
        """Return the ids of a span and of those above it that are not shown yet."""
        ids = set()
        span_id = caption.span.span_id
        while span_id not in shown:
            ids.add(span_id)
            span_id = self._captions[span_id].span.parent_id
        return ids

    def _rows(self, shown: set[bytes]) -> Iterator[Row]:
        stack: list[tuple[Caption | Fold, tuple[bool, ...]]] = [(root, ()) for root in reversed(self._roots)]
        while stack:
            item, siblings_follow = stack.pop()
            below = list(self._items_below(item, shown)) if isinstance(item, Caption) else []
            yield Row(item, siblings_follow, has_children=bool(below))
            for child in reversed(below):
                stack.append((child, (*siblings_follow, child is not below[-1])))

    def _items_below(self, parent: Caption, shown: set[bytes]) -> Iterator[Caption | Fold]:
        children = self._children.get(parent.span.span_id, [])
        for is_shown, stretch in groupby(children, lambda child: child.span.span_id in shown):
            siblings = list(stretch)
            if is_shown:
                yield from siblings
                continue
            members = siblings.copy()
            for member in members:  # The list grows while it is walked.
                members += self._children.get(member.span.span_id, ())
            # One span takes no more room than a fold would.
            yield members[0] if len(members) == 1 else Fold(siblings, members)


def _lines_of(item: Caption | Fold) -> int:
    if isinstance(item, Fold):
        return 1
    return 1 + bool(item.failure) + bool(item.cache_break)


def _share(part: float, whole: float, count: int) -> float:
    """Return the share of one of `count` parts, or 0 if it does not stand out from the others."""
    if not whole or part * count < whole * _TIMES_THE_MEAN:
        return 0
    return part / whole


def _own_cost(span: Span) -> float:
    cost = cost_of(span)
    return cost.value if cost else 0


def _bonus(caption: Caption) -> float:
    span = caption.span
    if caption.cache_break or span.kind == Kind.COMPACTION:
        return _LANDMARK_WEIGHT
    if span.kind == Kind.AGENT:
        return _SUBAGENT_WEIGHT
    if span.failed or span.outcome == Outcome.DENIED or span.attributes.get(names.RETRIES):
        return _TROUBLE_WEIGHT
    return _TROUBLE_WEIGHT if (span.number(names.SAME_RESULTS) or 0) > 2 else 0


def _short_name(caption: Caption) -> str:
    """Name a tool call by its tool, and any other span by the first word of its name."""
    return caption.name if caption.span.kind == Kind.TOOL else caption.name.partition(" ")[0]
