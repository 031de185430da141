"""The spans of a run while they can still change."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.assembly.streaming import StreamMeter
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS, MAX_VALUE_BYTES
from otel_bridge.model.span import Attributes, Kind, Outcome, Span, Timing, base_attributes, span_name
from otel_bridge.model.times import SECOND
from otel_bridge.privacy.level import Level
from otel_bridge.sources.ag_ui.assembly.payloads import Pieces

SERVICE = "ag-ui"
# LangGraph says only at the end of a run why a call failed. Recorded runs have up to 20 spans, and last seconds.
_MOST_HELD = 256
_LONGEST_HELD = 30 * SECOND
# Well past what the content policy keeps, so that no secret is cut in two where it shows.
_TEXT_KEPT = {Level.NONE: 0, Level.SUMMARY: 10_000, Level.FULL: 2 * MAX_VALUE_BYTES}


class Moment(NamedTuple):
    ns: int
    is_known: bool  # otherwise `ns` only keeps the order


@dataclass(frozen=True, slots=True)
class StreamOrigin:
    """What is known of a stream apart from its events."""

    request: Record | None = None
    agent: str = ""
    parent: tuple[bytes, bytes] | None = None  # the caller's trace and span
    is_live: bool = False  # the request is certainly the one that this stream answers
    requested_ns: int = 0
    precision: Timing = Timing.MEASURED  # inferred: the clock counts whole seconds
    is_absolute: bool = True
    identity: str = ""  # tells a run from others with the same ids, where the time of its arrival cannot


@dataclass(slots=True, eq=False)
class Item:
    """A span in the making."""

    kind: Kind
    subject: str
    lane: str  # the subagent's run id, or empty for the main agent
    parent: "Item | None" = None
    attributes: Attributes = field(default_factory=dict)
    start: Moment = Moment(0, False)  # noqa: RUF009
    end: Moment | None = None
    is_inferred: bool = False
    outcome: Outcome = Outcome.OK
    error_type: str = ""
    error: str = ""
    summary: str = ""
    content: dict[str, Any] | None = None
    meter: StreamMeter | None = None
    stated_tokens: int | None = None  # of exactly the text that `meter` measured
    is_silent: bool = False  # it makes no span
    is_in_doubt: bool = False  # its failure may turn out to be an interrupt
    is_parent: bool = False
    index: dict[str, Any] | None = None  # where late events find it under `key`, until its span goes out
    key: str = ""
    span_id: bytes = b""
    location: Location = Location("", 0)  # noqa: RUF009

    def describe(self, tree: "Tree") -> None:
        """Last changes, before the span is made."""

    def move(self, parent: "Item | None") -> None:
        """Unless that would put it below itself."""
        above = parent
        while above is not None and above is not self:
            above = above.parent
        if above is None:
            self.parent = parent
            if parent is not None:
                parent.is_parent = True

    def set(self, attributes: dict[str, Any]) -> None:
        """Those that have a value."""
        self.attributes.update((name, value) for name, value in attributes.items() if value)


ItemT = TypeVar("ItemT", bound=Item)


class Tree:
    def __init__(
        self,
        out: Output,
        options: Options,
        origin: StreamOrigin,
        seed: str,
        thread_id: str,
        first: Moment,
        location: Location,
    ) -> None:
        self.out = out
        self.options = options
        self.origin = origin
        self.thread_id = thread_id
        self.trace_id = origin.parent[0] if origin.parent else ids.trace_id(seed)
        self.root_id = ids.span_id(seed)
        self.first = first
        self.start = Moment(origin.requested_ns, True) if origin.requested_ns else first
        # The event at hand
        self.ns, self.is_stamped = first
        self.location = location
        self.is_exact = origin.precision is Timing.MEASURED
        self.keeps_text = options.level is not Level.NONE
        self.keeps_content = options.level is Level.FULL
        self.on_span: Callable[[Item, Span], None] = lambda item, span: None
        self.unfinished: OrderedDict[Item, None] = OrderedDict()
        self._held: OrderedDict[Item, int] = OrderedDict()  # with the time at which each was finished
        self._seed = seed
        self._items = 0
        self._is_over_limit = False

    @property
    def now(self) -> Moment:
        return Moment(self.ns, self.is_stamped)

    def pieces(self) -> Pieces:
        return Pieces(_TEXT_KEPT[self.options.level])

    def report(self, rule: Rule, message: str, location: Location | None = None) -> None:
        self.out.report(rule, location or self.location, message)

    def open(self, item: ItemT, index: dict[str, Any] | None = None, key: str = "") -> ItemT:
        if len(self.unfinished) >= MAX_OPEN_CALLS:
            if not self._is_over_limit:
                self._is_over_limit = True
                self.report(Rule.OVER_LIMIT, f"over {MAX_OPEN_CALLS:,} spans are open; the oldest end as unfinished")
            self.finish(next(iter(self.unfinished)), Outcome.UNFINISHED)
        self._items += 1
        item.span_id = ids.span_id(self._seed, str(self._items))
        item.start = self.now
        item.location = self.location
        if index is not None:
            item.index, item.key, index[key] = index, key, item
        if item.parent is not None:
            item.parent.is_parent = True
        self.unfinished[item] = None
        return item

    def finish(self, item: Item, outcome: Outcome = Outcome.OK, end: Moment | None = None) -> None:
        if item.end is not None:
            return
        item.end = end or self.now
        item.outcome = outcome
        del self.unfinished[item]
        held = self._held
        held[item] = self.ns
        while held:
            oldest, since_ns = next(iter(held.items()))
            if len(held) <= _MOST_HELD and (self.ns - since_ns <= _LONGEST_HELD or oldest.is_in_doubt):
                break
            self._emit(held.popitem(last=False)[0])

    def reopen(self, item: Item) -> None:
        """Only for an item that is still in its index."""
        del self._held[item]
        item.end = None
        self.unfinished[item] = None

    def flush(self) -> None:
        while self._held:
            self._emit(self._held.popitem(last=False)[0])

    def attributes(self, kind: Kind, outcome: Outcome, timing: Timing, error_type: str) -> Attributes:
        attributes = base_attributes(kind, outcome, timing, error_type)
        if self.thread_id:
            attributes[names.CONVERSATION_ID] = attributes[names.SESSION_ID] = self.thread_id
        return attributes

    def _emit(self, item: Item) -> None:
        if item.index is not None and item.index.get(item.key) is item:
            del item.index[item.key]
        item.describe(self)
        if item.is_silent:
            return
        start = item.start
        end = item.end or item.start
        timing = self.origin.precision if start.is_known and end.is_known else Timing.UNKNOWN
        if timing is Timing.MEASURED and (item.is_inferred or item.outcome is Outcome.UNFINISHED):
            timing = Timing.INFERRED
        elif timing is Timing.INFERRED and end.ns <= start.ns:
            timing = Timing.UNKNOWN  # shorter than the clock can tell
        span = Span(
            self.trace_id,
            item.span_id,
            item.parent.span_id if item.parent else self.root_id,
            span_name(item.kind, item.subject),
            start.ns,
            max(start.ns, end.ns),
            self.attributes(item.kind, item.outcome, timing, item.error_type) | item.attributes,
            SERVICE,
        )
        if item.meter is not None:
            item.meter.describe(span.attributes, item.stated_tokens, timed=self.is_exact)
            span.events = item.meter.stall_events()
        span.summary = item.summary
        span.content = item.content
        span.error = item.error if span.failed else ""
        self.on_span(item, span)
        self.out.spans.append(span)
