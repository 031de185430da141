"""Gathers the events of all files, and gives out each round that can no longer change."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from otel_bridge.assembly.assembler import FileInfo, Options, Output, Record
from otel_bridge.assembly.builder import AgentRun, SpanBuilder, new_owners
from otel_bridge.assembly.turns import CALL_TIMEOUT, IDLE_TIMEOUT, describe_open
from otel_bridge.model import ids
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.span import Kind
from otel_bridge.privacy.level import Level
from otel_bridge.sources.event_log.assembly.events import (
    SINGLE,
    UNKNOWN_OUTCOME,
    LogEvent,
    NoEvent,
    Obstacle,
    describe_unknown_word,
    read_event,
)
from otel_bridge.sources.event_log.assembly.field_check import FieldCheck, describe_fields
from otel_bridge.sources.event_log.assembly.mapping import LogMapping
from otel_bridge.sources.event_log.assembly.pairing import Pairing, Work
from otel_bridge.sources.event_log.assembly.spans import add_round
from otel_bridge.sources.event_log.assembly.trees import grow_trees, walk


class _Round(NamedTuple):
    """Holds a round that has not been given out yet."""

    run: AgentRun
    tree: list[Work]  # The round's own work comes first.


class EventLogAssembler:
    """Implements the `Assembler` protocol. All records must be fed before `advance` or `close` is called."""

    def __init__(self, out: Output, options: Options, mapping: LogMapping) -> None:
        self._out = out
        self._options = options
        self._mapping = mapping
        self._field_check = FieldCheck(mapping)
        self._repeats = _RepeatedLines()
        self._unknown_outcomes: set[str] = set()
        self._events: list[LogEvent] = []
        self._rounds: list[_Round] = []

    def begin(self, file: FileInfo) -> None:
        self._repeats.begin_file()

    def feed(self, record: Record, location: Location) -> None:
        if not self._mapping.selects(record):
            return
        fields = self._mapping.fields_of(record)
        event = read_event(fields, self._mapping, self._options.zone, location)
        if isinstance(event, NoEvent):
            self._leave_out(event, record, location)
            return
        if self._repeats.is_repeat(record, event):
            self._out.report(Rule.DUPLICATE, location, "this line was read before")
            return

        self._field_check.note(event, fields, record)
        if event.status is not None and event.status.error_type == UNKNOWN_OUTCOME:
            self._report_unknown_outcome(fields, location)
        # A model call's input repeats the whole conversation, and would fill the memory.
        if event.kind is Kind.MODEL:
            event.input = None
            if self._options.level is Level.NONE:
                event.output = None
        self._events.append(event)

    def advance(self, now_ns: int) -> Sequence[str]:
        self._assemble()
        held = []
        for each in self._rounds:
            if now_ns < _final_from(each.tree):
                held.append(each)
            else:
                self._give_out(each)
        self._rounds = held
        return [_describe(each.run) for each in held]

    def close(self) -> None:
        self._assemble()
        for each in self._rounds:
            self._give_out(each)
        self._rounds = []

    def _leave_out(self, no_event: NoEvent, record: Record, location: Location) -> None:
        if no_event.obstacle is Obstacle.NO_TIME:
            message = f"the line was left out: {no_event.problem}. {describe_fields(record)}"
            self._out.report(Rule.DAMAGED, location, message)
        else:
            self._out.skipped[no_event.type_name] += 1

    def _report_unknown_outcome(self, fields: Record, location: Location) -> None:
        problem = describe_unknown_word("outcome", fields, self._mapping)
        if problem not in self._unknown_outcomes:
            self._unknown_outcomes.add(problem)
            self._out.report(Rule.MAPPING, location, f"{problem}. Until then, it counts as an error")

    def _assemble(self) -> None:
        """Turn the events into rounds, and number those of each session."""
        if not self._events:
            return
        self._field_check.report(self._out)
        events = sorted(self._events, key=lambda event: event.time_ns)
        self._events = []
        builders: dict[str, SpanBuilder] = {}
        owners = new_owners()
        for top in grow_trees(Pairing(self._out).pair(events), self._out):
            tree = list(walk(top))
            session = next((work.event.session for work in tree if work.event.session), "")
            # Rounds without a session have nothing to do with each other, so they share no builder.
            if not session or session not in builders:
                builders[session] = SpanBuilder(self._mapping.service, session, self._out, self._options, owners)
            trigger = "prompt" if top.event.input else "unknown"
            trace_id = ids.trace_id("event-log", top.span_id.hex())
            run = builders[session].open_round(trace_id, top.span_id, top.start_ns, trigger, is_turn=bool(session))
            self._rounds.append(_Round(run, tree))

    def _give_out(self, each: _Round) -> None:
        for work in each.tree:
            if not work.has_end:
                message = f"{work.kind} {work.event.id or work.name} starts but never ends"
                self._out.report(Rule.START_WITHOUT_END, work.event.location, message)
        add_round(each.run, each.tree)


class _RepeatedLines:
    """Recognises the lines that were read before, as in a copy of a file or in two exports that overlap."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._time_ns = 0
        self._at_this_time: Counter[int] = Counter()

    def begin_file(self) -> None:
        self._at_this_time.clear()

    def is_repeat(self, record: Record, event: LogEvent) -> bool:
        digest = hash(repr(record))
        if not event.id:
            # Parallel calls without ids can write equal lines, but no line of another time stands between those.
            if event.time_ns != self._time_ns:
                self._time_ns = event.time_ns
                self._at_this_time.clear()
            self._at_this_time[digest] += 1
            digest = hash((digest, self._at_this_time[digest]))
        is_repeat = digest in self._seen
        self._seen.add(digest)
        return is_repeat


def _final_from(tree: list[Work]) -> int:
    """Return the time from which no further line is expected for a round."""
    last_heard_ns = max(work.end_ns for work in tree)
    open_kinds = {work.kind for work in tree if not (work.has_end or work.is_given_up)}
    if open_kinds & {Kind.TOOL, Kind.WAIT}:
        return last_heard_ns + CALL_TIMEOUT
    top = tree[0]
    # A single event is written at its end, so the line of a round around it may still come.
    may_get_a_parent = top.event.phase == SINGLE and top.kind is not Kind.ROUND
    if open_kinds or top.is_inferred_round or may_get_a_parent:
        return last_heard_ns + IDLE_TIMEOUT
    return 0


def _describe(run: AgentRun) -> str:
    return describe_open("a round", run.builder.session_id or "(none)", run.start_ns)
