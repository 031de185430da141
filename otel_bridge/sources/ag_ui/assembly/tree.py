"""Holds the spans of a run while they can still change, and emits each one when it no longer can."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.assembly.streaming import StreamMeter
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS, MAX_VALUE_BYTES
from otel_bridge.model.span import GUESS, Attributes, Kind, Outcome, Span, Timing, base_attributes, span_name
from otel_bridge.model.times import SECOND
from otel_bridge.privacy.level import Level
from otel_bridge.sources.ag_ui.assembly.payloads import TextBuffer

SERVICE = "ag-ui"
# A run remembers at least this many ids of each kind, to recognise its messages and calls in a later snapshot. Recorded
# runs have up to 20 spans. The bound keeps memory flat in a stream that goes on for days.
IDS_REMEMBERED = 1000
# Interrupts and artifacts each get half of the 128 events that the SDK keeps on a span. Later ones are only counted.
MAX_RUN_EVENTS_PER_KIND = 64
# LangGraph says only at the end of a run why a call failed. Recorded runs have up to 20 spans, and last seconds.
_MAX_HELD_DRAFTS = 256
_MAX_HOLD_NS = 30 * SECOND
# These lengths are well past what the content policy keeps, so that no secret is cut in two where it would show.
_CHARACTERS_KEPT = {Level.NONE: 0, Level.SUMMARY: 10_000, Level.FULL: 2 * MAX_VALUE_BYTES}


class EventTime(NamedTuple):
    """Says when something happened. If the time is not known, `ns` only keeps things in their order."""

    ns: int
    is_known: bool

    def as_unknown(self) -> "EventTime":
        """Keep the place in the order, but make no claim about the time."""
        return EventTime(self.ns, is_known=False)


_NO_TIME = EventTime(0, is_known=False)
_NO_LOCATION = Location("", 0)


@dataclass(frozen=True, slots=True)
class StreamOrigin:
    """Holds what is known about a stream apart from its events."""

    request: Record | None = None
    agent: str = ""
    parent: tuple[bytes, bytes] | None = None  # These are the ids of the caller's trace and span.
    is_live: bool = False  # The request is certainly the one that this stream answers.
    requested_ns: int = 0  # This is 0 if the time of the request is not known.
    precision: Timing = Timing.MEASURED  # It is INFERRED if the times are whole seconds.
    is_absolute: bool = True  # The times can be compared with those of another stream.
    identity: str = ""  # This tells runs with the same ids apart, where their times of arrival cannot.


@dataclass(slots=True, eq=False)
class SpanDraft:
    """Collects what is known about a span until the span is emitted."""

    kind: Kind
    subject: str  # This is the tool, step, model or agent that the span is named after.
    subagent_id: str  # It is empty for the main agent.
    parent: "SpanDraft | None" = None  # None puts the span directly under the run.
    attributes: Attributes = field(default_factory=dict)
    start: EventTime = _NO_TIME
    end: EventTime | None = None  # It is None while the draft is open.
    is_inferred: bool = False  # No event marks its start or its end.
    outcome: Outcome = Outcome.OK
    error_type: str = ""
    error: str = ""
    summary: str = ""
    content: dict[str, Any] | None = None
    meter: StreamMeter | None = None
    stated_tokens: int | None = None  # The stream stated this count for exactly the text that `meter` measured.
    stands_for_its_text: bool = False  # It is a model call that holds its output, so its messages need no spans.
    is_discarded: bool = False  # It makes no span.
    may_be_interrupt: bool = False  # Its failure may still turn out to be an interrupt.
    has_children: bool = False
    # Span ids come from a count of the drafts. Those that the first release did not make are counted apart, so that all
    # other spans keep the ids under which they were sent.
    has_own_numbering: bool = False
    index: dict[str, Any] | None = None  # Later events find the draft here under `key`, until it is emitted.
    key: str = ""
    span_id: bytes = b""
    location: Location = _NO_LOCATION

    @property
    def is_open(self) -> bool:
        return self.end is None

    def finalize(self, tree: "RunTree") -> None:
        """Make the last changes before the span is built. Subclasses override this."""

    def move_under(self, parent: "SpanDraft | None") -> None:
        """Give the draft a new parent, unless that would make it its own ancestor."""
        ancestor = parent
        while ancestor is not None:
            if ancestor is self:
                return
            ancestor = ancestor.parent
        self.parent = parent
        if parent is not None:
            parent.has_children = True

    def set_attributes(self, attributes: Attributes) -> None:
        """Set the attributes that have a value."""
        self.attributes.update(without_empty(attributes))

    def set_guessed(self, is_guess: bool) -> None:
        """Record whether the draft's parent, or its pairing with other events, is a guess."""
        if is_guess:
            self.attributes[names.MATCH] = GUESS
        else:
            self.attributes.pop(names.MATCH, None)


DraftT = TypeVar("DraftT", bound=SpanDraft)


class RunTree:
    """Holds the drafts of one run, and knows the time and the location of the event that is being handled."""

    def __init__(
        self,
        out: Output,
        options: Options,
        origin: StreamOrigin,
        seed: str,
        thread_id: str,
        first_event: EventTime,
        location: Location,
    ) -> None:
        """Start an empty tree. Every id in the trace is derived from `seed`."""
        self.out = out
        self.options = options
        self.origin = origin
        self.thread_id = thread_id
        self.trace_id = origin.parent[0] if origin.parent else ids.trace_id(seed)
        self.root_id = ids.span_id(seed)
        self.first_event = first_event
        self.start = EventTime(origin.requested_ns, is_known=True) if origin.requested_ns else first_event
        self.has_precise_times = origin.precision is Timing.MEASURED
        self.keeps_text = options.level is not Level.NONE
        self.keeps_content = options.level is Level.FULL

        # The run assembler sets these three for each event.
        self.now_ns = first_event.ns
        self.is_time_known = first_event.is_known
        self.location = location

        self.on_span: Callable[[SpanDraft, Span], None] = lambda draft, span: None
        self.finished_work = 0  # This many tool calls, model calls, steps and waits have ended.
        self.open_drafts: OrderedDict[SpanDraft, None] = OrderedDict()  # This is a set, with the oldest first.
        self._held_since_ns: OrderedDict[SpanDraft, int] = OrderedDict()
        self._seed = seed
        self._draft_count = 0
        self._own_numbering_count = 0
        self._has_reported_limit = False

    @property
    def now(self) -> EventTime:
        """Return the time of the event that is being handled."""
        return EventTime(self.now_ns, self.is_time_known)

    def new_text_buffer(self) -> TextBuffer:
        """Make a buffer that keeps as much text as the content level can use."""
        return TextBuffer(_CHARACTERS_KEPT[self.options.level])

    def report(self, rule: Rule, message: str, location: Location | None = None) -> None:
        """Report a finding, by default at the event that is being handled."""
        self.out.report(rule, location or self.location, message)

    def open(self, draft: DraftT, index: dict[str, Any] | None = None, key: str = "") -> DraftT:
        """Start a draft now. If an `index` is given, the draft is in it under `key` until it is emitted."""
        if len(self.open_drafts) >= MAX_OPEN_CALLS:
            self._give_up_oldest()
        draft.span_id = self._next_span_id(draft)
        draft.start = self.now
        draft.location = self.location
        if index is not None:
            draft.index = index
            draft.key = key
            index[key] = draft
        if draft.parent is not None:
            draft.parent.has_children = True
        self.open_drafts[draft] = None
        return draft

    def finish(self, draft: SpanDraft, outcome: Outcome = Outcome.OK, end: EventTime | None = None) -> None:
        """End an open draft, by default now, and hold it. A draft that has ended already stays as it is."""
        if not draft.is_open:
            return
        draft.end = end or self.now
        draft.outcome = outcome
        del self.open_drafts[draft]
        if draft.kind not in (Kind.MESSAGE, Kind.AGENT):
            self.finished_work += 1
        self._held_since_ns[draft] = self.now_ns
        while self._is_oldest_due():
            self._emit_oldest()

    def reopen(self, draft: SpanDraft) -> None:
        """Make a held draft open again."""
        del self._held_since_ns[draft]
        draft.end = None
        self.open_drafts[draft] = None

    def flush(self) -> None:
        """Emit every held draft."""
        while self._held_since_ns:
            self._emit_oldest()

    def common_attributes(self, kind: Kind, outcome: Outcome, timing: Timing, error_type: str) -> Attributes:
        """Return the attributes that every span of the run carries."""
        attributes = base_attributes(kind, outcome, timing, error_type)
        if self.thread_id:
            attributes[names.CONVERSATION_ID] = self.thread_id
            attributes[names.SESSION_ID] = self.thread_id
        return attributes

    def _next_span_id(self, draft: SpanDraft) -> bytes:
        if draft.has_own_numbering:
            self._own_numbering_count += 1
            return ids.span_id(self._seed, "added", str(self._own_numbering_count))
        self._draft_count += 1
        return ids.span_id(self._seed, str(self._draft_count))

    def _give_up_oldest(self) -> None:
        if not self._has_reported_limit:
            self._has_reported_limit = True
            self.report(Rule.OVER_LIMIT, f"over {MAX_OPEN_CALLS:,} spans are open; the oldest end as unfinished")
        self.finish(next(iter(self.open_drafts)), Outcome.UNFINISHED)

    def _is_oldest_due(self) -> bool:
        """Tell whether the oldest held draft must be emitted now."""
        if not self._held_since_ns:
            return False
        if len(self._held_since_ns) > _MAX_HELD_DRAFTS:
            return True
        oldest, since_ns = next(iter(self._held_since_ns.items()))
        return self.now_ns - since_ns > _MAX_HOLD_NS and not oldest.may_be_interrupt

    def _emit_oldest(self) -> None:
        draft, _ = self._held_since_ns.popitem(last=False)
        if draft.index is not None and draft.index.get(draft.key) is draft:
            del draft.index[draft.key]
        draft.finalize(self)
        if not draft.is_discarded:
            span = self._build_span(draft)
            self.on_span(draft, span)
            self.out.spans.append(span)

    def _build_span(self, draft: SpanDraft) -> Span:
        end = draft.end or draft.start
        attributes = self.common_attributes(draft.kind, draft.outcome, self._timing(draft, end), draft.error_type)
        attributes.update(draft.attributes)
        span = Span(
            trace_id=self.trace_id,
            span_id=draft.span_id,
            parent_id=draft.parent.span_id if draft.parent else self.root_id,
            name=span_name(draft.kind, draft.subject),
            start_ns=draft.start.ns,
            end_ns=max(draft.start.ns, end.ns),
            attributes=attributes,
            service=SERVICE,
            summary=draft.summary,
            content=draft.content,
        )
        if span.failed:
            span.error = draft.error
        if draft.meter is not None:
            draft.meter.describe(attributes, draft.stated_tokens, timed=self.has_precise_times)
            span.events = draft.meter.stall_events()
        return span

    def _timing(self, draft: SpanDraft, end: EventTime) -> Timing:
        """Decide how far the draft's duration can be trusted."""
        if not (draft.start.is_known and end.is_known):
            return Timing.UNKNOWN
        precision = self.origin.precision
        if precision is Timing.MEASURED and (draft.is_inferred or draft.outcome is Outcome.UNFINISHED):
            return Timing.INFERRED
        if precision is Timing.INFERRED and end.ns <= draft.start.ns:
            return Timing.UNKNOWN  # It was shorter than whole seconds can tell.
        return precision


def without_empty(attributes: Attributes) -> Attributes:
    """Return the attributes that have a value."""
    return {name: value for name, value in attributes.items() if value}
