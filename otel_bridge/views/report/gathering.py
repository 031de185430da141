"""Gathers spans into the rounds that they belong to, each span once, while only recent rounds stay in memory."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

from otel_bridge.model import names
from otel_bridge.model.limits import MAX_SPANS_PER_TRACE
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Span
from otel_bridge.views.report.table import Group
from otel_bridge.views.text import clock

GROUPINGS = ("agent", "project", "session", "day", "input")
_KEPT_FOR_LATE_SPANS = 5000  # spans of finished rounds. Hooks and background agents arrive after their round.
_PARENTS_REMEMBERED = 20_000
_BUCKETS = 4093  # a prime, so that ids that merely count up spread out too


@dataclass(slots=True, eq=False)
class Work:
    """A round, or another root, with all below it. Spans that come very late make a second part, without `round`."""

    group: Group
    agent: str
    project: str
    round: Span | None = None
    spans: dict[bytes, Span] = field(default_factory=dict)

    def of_kind(self, kind: Kind) -> list[Span]:
        return [span for span in self.spans.values() if span.attributes.get(names.KIND) == kind]

    def inherited(self, is_source: Callable[[Span], bool]) -> dict[bytes, bytes]:
        """For each span, the id of the nearest span at or above it that `is_source`, or nothing."""
        found: dict[bytes, bytes] = {}
        for key, span in self.spans.items():  # parents come first
            found[key] = key if is_source(span) else found.get(span.parent_id, b"")
        return found


class Gatherer:
    def __init__(self, by: Sequence[str], zone: tzinfo | None, take: Callable[[Work], None]) -> None:
        self.repeats = 0
        self._by = by
        self._input = ""
        self._zone = zone
        self._take = take
        self._seen = _SeenIds()
        self._homes: Recent[bytes, Work] = Recent(_PARENTS_REMEMBERED)
        self._waiting: dict[bytes, list[tuple[Span, bool]]] = {}  # by parent, with whether each is new
        self._waiting_count = 0
        self._kept: dict[Work, None] = {}
        self._kept_count = 0

    def begin_input(self, name: str) -> None:
        self._place_orphans()
        self._input = name

    def add(self, span: Span) -> None:
        # A repeat is not counted, but it still shows the spans below it where they belong.
        is_new = self._seen.add(span.span_id)
        self.repeats += not is_new
        if span.is_root:
            self._place(span, is_new, self._homes.get(span.span_id) or self._begin(span))
        elif work := self._homes.get(span.parent_id):
            self._place(span, is_new, work)
        else:
            self._waiting.setdefault(span.parent_id, []).append((span, is_new))
            self._waiting_count += 1
            if self._waiting_count > MAX_SPANS_PER_TRACE:
                self._place_orphans()

    def close(self) -> None:
        self._place_orphans()
        self._hand_over(keep=0)

    def _begin(self, root: Span) -> Work:
        attributes = root.attributes
        agent = str(attributes.get(names.AGENT_NAME) or root.service) if root.kind == Kind.ROUND else root.service
        project = str(attributes.get(names.PROJECT) or attributes.get(names.REPOSITORY) or "")
        facts = {
            "agent": agent,
            "project": project,
            "input": self._input,
            "session": root.session,
            "day": clock(root.start_ns, self._zone)[:10] if root.timed and "day" in self._by else "",
        }
        return Work(tuple(facts[name] for name in self._by), agent, project)

    def _place(self, top: Span, is_new: bool, work: Work) -> None:
        if is_new and top.kind == Kind.ROUND:
            work.round = top
        stack = [(top, is_new)]
        while stack:
            span, is_new = stack.pop()
            self._homes[span.span_id] = work
            if is_new:
                work.spans[span.span_id] = span
                self._kept[work] = None
                self._kept_count += 1
            if below := self._waiting.pop(span.span_id, None):
                self._waiting_count -= len(below)
                stack += reversed(below)
        self._hand_over(keep=_KEPT_FOR_LATE_SPANS)

    def _place_orphans(self) -> None:
        """Their parent is an application's own span, or is not in the input."""
        present = {span.span_id for children in self._waiting.values() for span, _ in children}
        for parent_id in sorted(self._waiting, key=present.__contains__):
            for span, is_new in self._waiting.pop(parent_id, ()):
                self._place(span, is_new, self._begin(span))
        self._waiting_count = 0

    def _hand_over(self, keep: int) -> None:
        while self._kept_count > keep and len(self._kept) > bool(keep):  # the newest may be large, and still grow
            work = next(iter(self._kept))
            del self._kept[work]
            self._kept_count -= len(work.spans)
            self._take(work)
            work.round = None
            work.spans = {}


class _SeenIds:
    """Exact, in 8 bytes an id. A set takes ten times that."""

    def __init__(self) -> None:
        self._buckets: defaultdict[int, array[int]] = defaultdict(lambda: array("Q"))

    def add(self, span_id: bytes) -> bool:
        """Returns whether the id is new."""
        number = int.from_bytes(span_id)
        bucket = self._buckets[number % _BUCKETS]
        index = bisect_left(bucket, number)
        is_new = index == len(bucket) or bucket[index] != number
        if is_new:
            bucket.insert(index, number)
        return is_new


def subject(span: Span, *attribute_names: str) -> str:
    """The first of these attributes, or else what follows the verb in the span's name."""
    values: Iterator[object] = map(span.attributes.get, attribute_names)
    return str(next(filter(None, values), span.name.partition(" ")[2] or "unknown"))
