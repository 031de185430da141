"""Holds events until their tree can no longer change, since they come in any order, the root's end included."""

from collections.abc import Callable, Sequence
from itertools import count

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.model import ids
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_SPANS_PER_TRACE
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Link, Span
from otel_bridge.model.times import HOUR, SECOND
from otel_bridge.sources.entity_events.assembly.events import NOTES, Event, parse_event
from otel_bridge.sources.entity_events.assembly.spans import SOURCE, Made, make_spans, span_id_of
from otel_bridge.sources.entity_events.assembly.trees import Node, build_trees

WINDOW = 5000  # events by which one may be out of place; in real logs it is under 50
_GRACE_NS = SECOND  # for stragglers of a tree that looks whole; real ones are milliseconds late
_MOST_HELD = 2 * MAX_SPANS_PER_TRACE
_REMEMBERED = 100_000
_PRODUCED_INPUT = "input"


class EntityAssembler:
    """A tree that lacks an event is given up after `max_silence_ns` without another."""

    def __init__(self, out: Output, options: Options, max_silence_ns: int = HOUR) -> None:
        self._out = out
        self._options = options
        self._max_silence_ns = max_silence_ns
        self._held: dict[str, Event] = {}
        self._arrivals = count()
        self._next_sweep = 2 * WINDOW
        self._modified_ns = 0
        self._finished: Recent[str, bytes] = Recent(_REMEMBERED)  # by event id: the trace id and the span id, joined
        self._producers: Recent[str, tuple[Link, int]] = Recent(_REMEMBERED)  # by entity id, with the call's end

    def begin(self, file: FileInfo) -> None:
        self._modified_ns = max(self._modified_ns, file.modified_ns)

    def feed(self, record: Record, location: Location) -> None:
        event = parse_event(record, location, self._options.zone)
        if isinstance(event, str):
            self._out.report(Rule.DAMAGED, location, event)
            return
        if event.id in self._held or event.id in self._finished:
            self._out.report(Rule.DUPLICATE, location, f"event {event.id[:40]} was recorded before")
            earlier = self._held.get(event.id)
            if earlier is not None and event.notes:  # a bare log and the subscriber's, read together
                earlier.notes = event.notes
            return
        if NOTES in record and not event.notes:
            self._out.report(Rule.DAMAGED, location, "the subscriber's notes are damaged or of a newer version")
        event.arrival = next(self._arrivals)
        self._held[event.id] = event
        if len(self._held) >= self._next_sweep:
            self._sweep(event)

    def advance(self, now_ns: int) -> Sequence[str]:
        latest_ns = max((event.time_ns for event in self._held.values()), default=0)

        def is_final(top: Node, last: Event) -> bool:
            if _is_whole(top):
                return abs(now_ns - last.time_ns) > _GRACE_NS
            silent_until_ns = latest_ns if now_ns - self._modified_ns <= self._max_silence_ns else now_ns
            return min(silent_until_ns, now_ns) - last.time_ns > self._max_silence_ns

        return [f"{_title(top)} in {_last_event(top).location}" for top in self._finish(is_final)]

    def close(self) -> None:
        self._finish(lambda top, last: True)

    def _sweep(self, newest: Event) -> None:
        def is_final(top: Node, last: Event) -> bool:
            arrived = max(event.arrival for node in top.walk() for event in node.events)
            is_silent = newest.time_ns - last.time_ns > self._max_silence_ns
            return newest.arrival - arrived > WINDOW and (is_silent or _is_whole(top))

        self._finish(is_final)
        if len(self._held) >= _MOST_HELD:
            message = f"over {_MOST_HELD:,} events belong to calls that are still open; these were closed early"
            self._out.report(Rule.OVER_LIMIT, newest.location, message)
            self.close()
        self._next_sweep = min(max(2 * len(self._held), len(self._held) + 2 * WINDOW), _MOST_HELD)

    def _finish(self, is_final: Callable[[Node, Event], bool]) -> list[Node]:
        """Returns the trees that stay."""
        staying = []
        made = []
        for top in build_trees(self._held.values(), self._finished.__contains__):
            if is_final(top, _last_event(top)):
                above = self._finished.get(top.parent) or ids.trace_id(SOURCE, top.id)
                made.append((top, list(make_spans(top, above[:16], above[16:], self._options.level))))
            else:
                staying.append(top)
        self._link([each for _, tree in made for each in tree if each.call is not None])
        for _, tree in made:
            for node, span, _ in reversed(tree):
                self._retire(node, span)
        return staying

    def _link(self, calls: list[Made]) -> None:
        """Each call to the last ones that gave out its inputs before it began."""
        starts = [(each.span.start_ns, True, index) for index, each in enumerate(calls)]
        ends = [(each.span.end_ns, False, index) for index, each in enumerate(calls)]
        for time_ns, is_start, index in sorted(starts + ends):
            _, span, call = calls[index]
            if call is not None and is_start:
                producers = filter(None, (self._producers.get(entity.id) for entity in call.inputs))
                links = (link for link, end_ns in producers if end_ns <= time_ns and link.span_id != span.span_id)
                span.links = list(dict.fromkeys(links))
            elif call is not None:
                for entity in call.outputs:
                    self._producers[entity.id] = Link(span.trace_id, span.span_id, _PRODUCED_INPUT), time_ns

    def _retire(self, node: Node, span: Span) -> None:
        self._out.spans.append(span)
        joined = self._finished[node.id] = span.trace_id + span_id_of(node.id)
        for event in node.events:
            del self._held[event.id]
            self._finished[event.id] = joined
        start = node.start
        end = node.end
        report = self._out.report
        if start is not None and node.is_open:
            report(Rule.START_WITHOUT_END, start.location, f"{_title(node)} has no end")
        elif end is not None and node.lacks_start:
            report(Rule.END_WITHOUT_START, end.location, f"{_title(node)} has no start")
        elif not node.events:
            location = _last_event(node).location
            report(Rule.END_WITHOUT_START, location, f"the parent event {node.id[:40]} is not in the log")
        elif start is not None and end is not None and end.arrival < start.arrival:
            report(Rule.OUT_OF_ORDER, end.location, f"the end of {_title(node)} comes before its start")


def _is_whole(top: Node) -> bool:
    """Whether no event is known to be missing. The ends inside a failed call never come."""
    excused = {node for failed in top.walk() if failed.failed for node in failed.children}
    for node in top.walk():
        if node in excused:
            excused.update(node.children)
        if node.lacks_start or (node.is_open and node not in excused):
            return False
    return True


def _last_event(top: Node) -> Event:
    return max((event for node in top.walk() for event in node.events), key=lambda event: event.time_ns)


def _title(node: Node) -> str:
    return f"{node.name} {node.text('function_name')}".strip()[:100]
