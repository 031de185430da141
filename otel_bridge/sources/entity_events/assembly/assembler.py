"""The assembler holds events until their tree can no longer change. The package's docstring explains when that is."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.model import ids
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_SPANS_PER_TRACE
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Link, Span
from otel_bridge.model.times import HOUR, SECOND
from otel_bridge.sources.entity_events.assembly.calls import EntityCall
from otel_bridge.sources.entity_events.assembly.events import NOTES, EntityEvent, UnusableEntityEvent, parse_event
from otel_bridge.sources.entity_events.assembly.operations import EntityOperation
from otel_bridge.sources.entity_events.assembly.spans import SERVICE, OperationSpan, make_spans
from otel_bridge.sources.entity_events.assembly.trees import build_trees, is_complete, last_event

WINDOW = 5000  # An event may be this many events out of place. In real logs it is under 50.
_GRACE_NS = SECOND  # A complete tree waits this long for late events. Real ones are milliseconds late.
_MAX_HELD = 2 * MAX_SPANS_PER_TRACE  # A span has two events.
# A subscriber runs as long as its program, so it must forget. This many ids are twenty windows.
_IDS_REMEMBERED = 100_000
_LINK_REASON = "input"

# Findings quote the input only up to these lengths. A UUID has 36 characters.
_QUOTED_ID_CHARS = 40
_QUOTED_NAME_CHARS = 100


class _FinishedSpan(NamedTuple):
    """These are the ids under which a late child joins its trace."""

    trace_id: bytes
    span_id: bytes


class _Producer(NamedTuple):
    """This is the call that last returned an entity."""

    link: Link
    end_ns: int


class EntityAssembler:
    """This assembles spans from entity events. It gives an incomplete tree up after `max_silence_ns` of silence."""

    def __init__(self, out: Output, options: Options, max_silence_ns: int = HOUR) -> None:
        self._out = out
        self._options = options
        self._max_silence_ns = max_silence_ns
        self._held: dict[str, EntityEvent] = {}
        self._finished: Recent[str, _FinishedSpan] = Recent(_IDS_REMEMBERED)  # The key is an event id.
        self._producers: Recent[str, _Producer] = Recent(_IDS_REMEMBERED)  # The key is an entity id.
        self._arrivals = count()
        self._sweep_at = 2 * WINDOW
        self._modified_ns = 0

    def begin(self, file: FileInfo) -> None:
        """Note when the input was last written to."""
        self._modified_ns = max(self._modified_ns, file.modified_ns)

    def feed(self, record: Record, location: Location) -> None:
        """Hold the next event, unless it is unusable or a repeat."""
        try:
            event = parse_event(record, location, self._options.zone)
        except UnusableEntityEvent as error:
            self._out.report(Rule.DAMAGED, location, str(error))
            return

        if event.id in self._held or event.id in self._finished:
            self._take_repeat(event)
            return
        if NOTES in record and not event.notes:
            self._out.report(Rule.DAMAGED, location, "the subscriber's notes are damaged or of a newer version")

        event.arrival = next(self._arrivals)
        self._held[event.id] = event
        if len(self._held) >= self._sweep_at:
            self._sweep(event)

    def advance(self, now_ns: int) -> Sequence[str]:
        """Finish the trees that cannot go on any more, and describe each of the others."""
        # While a log is still being written, silence is measured by its own timestamps, which may lag behind our clock.
        log_time_ns = now_ns
        if now_ns - self._modified_ns <= self._max_silence_ns:
            newest_ns = max((event.time_ns for event in self._held.values()), default=0)
            log_time_ns = min(newest_ns, now_ns)

        def is_final(top: EntityOperation) -> bool:
            last_ns = last_event(top).time_ns
            if is_complete(top):
                return abs(now_ns - last_ns) > _GRACE_NS  # A log from a clock that is ahead need not wait for ours.
            return log_time_ns - last_ns > self._max_silence_ns

        still_held = self._finish_trees(is_final)
        return [f"{_title(top)} in {last_event(top).location}" for top in still_held]

    def close(self) -> None:
        """Finish every tree, since no more events will come."""
        self._finish_trees(lambda top: True)

    def _take_repeat(self, event: EntityEvent) -> None:
        self._out.report(Rule.DUPLICATE, event.location, f"event {event.id[:_QUOTED_ID_CHARS]} was recorded before")
        # When a plain log and the subscriber's record are read together, only one of the two copies has notes.
        earlier = self._held.get(event.id)
        if earlier is not None and event.notes:
            earlier.notes = event.notes

    def _sweep(self, newest: EntityEvent) -> None:
        """Finish the trees that a long input has left behind, so that memory follows the open work."""

        def is_final(top: EntityOperation) -> bool:
            last_arrival = max(event.arrival for event in top.all_events())
            if newest.arrival - last_arrival <= WINDOW:
                return False
            return is_complete(top) or newest.time_ns - last_event(top).time_ns > self._max_silence_ns

        self._finish_trees(is_final)
        if len(self._held) >= _MAX_HELD:
            message = f"over {_MAX_HELD:,} events belong to calls that are still open; these were closed early"
            self._out.report(Rule.OVER_LIMIT, newest.location, message)
            self.close()

        # A sweep pairs all held events anew. Waiting until they have doubled keeps the total work linear.
        held = len(self._held)
        self._sweep_at = min(held + max(held, 2 * WINDOW), _MAX_HELD)

    def _finish_trees(self, is_final: Callable[[EntityOperation], bool]) -> list[EntityOperation]:
        """Give out the spans of the final trees, and return the tops of the others."""
        still_held = []
        finished: list[list[OperationSpan]] = []
        for top in build_trees(self._held.values(), lambda event_id: event_id in self._finished):
            if is_final(top):
                finished.append(self._spans_of(top))
            else:
                still_held.append(top)

        self._link_calls(finished)
        for tree in finished:
            for made in reversed(tree):  # Every source gives out children before their parents.
                self._give_out(made.operation, made.span)
        return still_held

    def _spans_of(self, top: EntityOperation) -> list[OperationSpan]:
        level = self._options.level
        parent = self._finished.get(top.parent_id)
        if parent is None:
            return make_spans(top, ids.trace_id(SERVICE, top.id), b"", level)
        return make_spans(top, parent.trace_id, parent.span_id, level)

    def _link_calls(self, trees: list[list[OperationSpan]]) -> None:
        """Link each call to the last calls that returned its inputs before it began."""
        moments: list[tuple[int, bool, Span, EntityCall]] = []
        for tree in trees:
            for _, span, call in tree:
                if call is not None:
                    moments.append((span.start_ns, True, span, call))
                    moments.append((span.end_ns, False, span, call))

        # Within one moment ends come first, so that a call links to one that ended just as it began.
        moments.sort(key=lambda moment: moment[:2])
        for time_ns, is_start, span, call in moments:
            if is_start:
                span.links = self._links_to_producers(span, call)
            else:
                for entity in call.outputs:
                    self._producers[entity.id] = _Producer(Link(span.trace_id, span.span_id, _LINK_REASON), time_ns)

    def _links_to_producers(self, span: Span, call: EntityCall) -> list[Link]:
        links = []
        for entity in call.inputs:
            producer = self._producers.get(entity.id)
            if producer is not None and producer.end_ns <= span.start_ns and producer.link.span_id != span.span_id:
                links.append(producer.link)
        return list(dict.fromkeys(links))

    def _give_out(self, operation: EntityOperation, span: Span) -> None:
        self._out.spans.append(span)
        self._report_faults(operation)

        finished = _FinishedSpan(span.trace_id, span.span_id)
        self._finished[operation.id] = finished
        for event in operation.events:
            del self._held[event.id]
            self._finished[event.id] = finished

    def _report_faults(self, operation: EntityOperation) -> None:
        start = operation.start
        end = operation.end
        if operation.is_placeholder:
            message = f"the parent event {operation.id[:_QUOTED_ID_CHARS]} is not in the log"
            self._out.report(Rule.END_WITHOUT_START, last_event(operation).location, message)
        elif start is not None and operation.lacks_end:
            self._out.report(Rule.START_WITHOUT_END, start.location, f"{_title(operation)} has no end")
        elif end is not None and operation.lacks_start:
            self._out.report(Rule.END_WITHOUT_START, end.location, f"{_title(operation)} has no start")
        elif start is not None and end is not None and end.arrival < start.arrival:
            self._out.report(Rule.OUT_OF_ORDER, end.location, f"the end of {_title(operation)} comes before its start")


def _title(operation: EntityOperation) -> str:
    """Name an operation for a message, as in `agent.tool_call weigh`."""
    title = f"{operation.name} {operation.text('function_name')}"
    return title.strip()[:_QUOTED_NAME_CHARS]
