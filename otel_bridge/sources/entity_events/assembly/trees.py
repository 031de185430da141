"""Pairs events into operations and nests them. The result does not depend on the order in which they came.

No id ties an end to its start. An end is either the start's sibling, as the framework emits it, or its child, as the
framework documents it. Of the open starts that fit, it takes the one nearest to its own time minus its duration.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

from otel_bridge.assembly.matcher import Matcher
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.entity_events.assembly.events import EXECUTION, STRATEGY_DETECTION, TOOL_CALL, Event, Role

_GREATEST_SKEW_NS = 3 * MILLISECOND  # between timestamps and `duration_ms`, in real logs
_SHARED_FIELDS = ("function_name", "to_state")  # a start and its end never differ in these
_Siblings = tuple[str, str, str]


@dataclass(slots=True, eq=False)
class Node:
    """An operation. One with neither event stands in for a parent that the log lacks."""

    id: str
    parent: str
    root: str = ""
    start: Event | None = None
    end: Event | None = None
    guessed: bool = False
    witness: Event | None = None  # a child's event, which shows that a stand-in was a function's execution
    children: list["Node"] = field(default_factory=list)
    start_ns: int = 0
    end_ns: int = 0

    @property
    def events(self) -> list[Event]:
        return [event for event in (self.start, self.end) if event is not None]

    @property
    def name(self) -> str:
        event = self.start or self.end
        return event.name if event else EXECUTION if self.witness else "unknown"

    @property
    def family(self) -> str:
        event = self.start or self.end
        return event.family if event else ""

    @property
    def is_tool_call(self) -> bool:
        return self.family == TOOL_CALL

    @property
    def is_open(self) -> bool:
        return self.start is not None and self.start.role is Role.START and self.end is None

    @property
    def lacks_start(self) -> bool:
        return self.start is None and (self.end is None or self.end.duration_ns is not None)

    @property
    def failed(self) -> bool:
        return self.end is not None and self.end.failed

    @property
    def _evidence(self) -> list[Event]:
        return [self.witness] if self.witness else self.events

    def text(self, key: str) -> str:
        return next((text for event in self._evidence if (text := event.text(key))), "")

    def texts(self, key: str) -> list[str]:
        return next((texts for event in self._evidence if (texts := event.texts(key))), [])

    def walk(self, enters: Callable[["Node"], bool] = lambda node: True) -> Iterator["Node"]:
        """Parents first, and siblings in the order of their starts."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += filter(enters, reversed(node.children))


def build_trees(events: Iterable[Event], is_finished: Callable[[str], bool]) -> list[Node]:
    """A tree's top has a `parent` only if that operation `is_finished`: its span went out earlier."""
    by_event = _pair(sorted(events, key=lambda event: (event.time_ns, event.role.value, event.id)))
    nodes = list(dict.fromkeys(by_event.values()))
    tops = []
    for node in nodes:  # grows by the stand-ins
        if node.parent and node.parent not in by_event and not is_finished(node.parent):
            above = "" if node.root in (node.parent, node.id) else node.root
            nodes.append(by_event.setdefault(node.parent, Node(node.parent, above, above)))
        if node.parent in by_event:
            parent = by_event[node.parent]
            parent.children.append(node)
            if node.name == STRATEGY_DETECTION and not parent.events:
                parent.witness = node.events[0]
        else:
            tops.append(node)
    reached = {node for top in tops for node in top.walk()}
    for node in nodes:
        if node not in reached:
            top = _on_circle(node, by_event)
            by_event[top.parent].children.remove(top)
            top.parent = ""
            tops.append(top)
            reached.update(top.walk())
    for top in tops:
        _set_times(top)
    return sorted(tops, key=_order)


def _on_circle(node: Node, by_event: dict[str, Node]) -> Node:
    """Where to cut parents that go round in a circle: at a stand-in if there is one, so that it keeps its children."""
    above: dict[Node, int] = {}
    while node not in above:
        above[node] = len(above)
        node = by_event[node.parent]
    return min(list(above)[above[node] :], key=lambda each: (bool(each.events), each.id))


def _pair(events: list[Event]) -> dict[str, Node]:
    """The operation of each event, by the event's id."""
    by_event: dict[str, Node] = {}
    matcher: Matcher[Node] = Matcher(max_age_ns=None, limit=len(events))  # the assembler has its own limit
    ends = {_siblings(event) for event in events if event.role is Role.END}
    for event in events:
        node = _finish(matcher, event, ends) if event.role is Role.END else None
        if node is not None:
            node.end = event
        elif event.role is Role.END:
            node = Node(event.id, event.parent, event.root, end=event)
        else:
            node = Node(event.id, event.parent, event.root, start=event)
            if event.role is not Role.INSTANT:
                matcher.start(node, event.time_ns, id=event.id, name=_siblings(event))
        by_event[event.id] = node
    return by_event


def _finish(matcher: Matcher[Node], end: Event, ends: Collection[_Siblings]) -> Node | None:
    began_ns = end.time_ns - (end.duration_ns or 0)

    def distance(node: Node) -> int:
        return abs(node.events[0].time_ns - began_ns)

    def agrees(node: Node) -> bool:
        return all(node.text(key) == text or not node.text(key) for key in _SHARED_FIELDS if (text := end.text(key)))

    def fits(sibling: Node) -> bool:
        """An operation may enclose one of its own name, and begin only microseconds before it."""
        if parent is None or _siblings(parent.events[0]) in ends:
            return agrees(sibling)
        return agrees(sibling) and distance(sibling) <= distance(parent) + _GREATEST_SKEW_NS

    parent = matcher.get(end.parent)
    is_alike = parent is not None and (parent.name == end.name or (not end.process and parent.family == end.family))
    if parent is not None and not (is_alike and agrees(parent)):
        parent = None
    match = matcher.finish(name=_siblings(end), started_ns=began_ns, fits=fits)
    if match is None and parent is not None:
        match = matcher.finish(id=parent.id, fits=lambda node: False)
    if match is None:
        return None
    if match.other_candidates:  # the last of them will be paired by elimination, which is no more certain
        for node in (match.call, *filter(fits, matcher.calls(_siblings(end)))):
            node.guessed = True
    return match.call


def _siblings(event: Event) -> _Siblings:
    return event.parent, "" if event.parent else event.lineage, event.name


def _set_times(top: Node) -> None:
    nodes = list(top.walk())
    for node in reversed(nodes):
        node.children.sort(key=_order)
        start = node.start
        end = node.end
        if end is not None:
            duration_ns = end.duration_ns
            node.start_ns = start.time_ns if start else max(end.time_ns - (duration_ns or 0), 0)
            node.end_ns = end.time_ns
            if duration_ns is not None and abs(node.end_ns - node.start_ns - duration_ns) > _GREATEST_SKEW_NS:
                node.end_ns = node.start_ns + duration_ns  # the timestamps are coarse, or the clock was set
        else:
            node.start_ns = start.time_ns if start else min((child.start_ns for child in node.children), default=0)
            node.end_ns = max([node.start_ns, *(child.end_ns for child in node.children)])


def _order(node: Node) -> tuple[int, str]:
    return node.start_ns, node.id
