"""Pairs each end with its start: by id, and else by kind, name and time."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.matcher import Match, Matcher
from otel_bridge.assembly.turns import CALL_TIMEOUT
from otel_bridge.model import ids
from otel_bridge.model.findings import Rule
from otel_bridge.model.span import Kind, Timing
from otel_bridge.model.times import SECOND
from otel_bridge.sources.event_log.assembly.events import END, SINGLE, START, LogEvent

# An end may be stamped this long before its start, by another machine's clock.
_CLOCK_SKEW_NS = 5 * SECOND
_FROM_THE_START_FIRST = ("id", "parent", "session", "name", "provider", "input")
_FROM_THE_END_FIRST = ("model", "status", "usage", "cost_usd", "output")


@dataclass(slots=True, eq=False)
class Work:
    """Describes one call, step or round, which becomes one span."""

    event: LogEvent  # This has what the start and the end say together.
    kind: Kind
    span_id: bytes
    start_ns: int
    end_ns: int
    timing: Timing = Timing.UNKNOWN
    has_end: bool = True
    is_given_up: bool = False  # It has no end, and the log shows that none will come.
    is_guess: bool = False
    is_inferred_round: bool = False
    parent: "Work | None" = None
    children: list["Work"] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Return what the span is named after."""
        if self.kind is Kind.MODEL:
            return self.event.model or self.event.name
        return self.event.name


class Pairing:
    """Takes events in the order of their times, and gathers the work that they describe."""

    def __init__(self, out: Output) -> None:
        self._out = out
        self._work: list[Work] = []
        self._open_by_session: defaultdict[str, Matcher[Work]] = defaultdict(partial(Matcher, CALL_TIMEOUT))
        self._session_by_id: dict[str, str] = {}  # Many programs name the session only at the start.
        self._ends_without_start: list[LogEvent] = []
        self._uses_of_identity: Counter[bytes] = Counter()

    def pair(self, events: Iterable[LogEvent]) -> list[Work]:
        """Return all work, in the order of its starts."""
        for event in events:
            if event.phase == END:
                self._end(event)
            elif event.kind is not None and event.phase == START:
                self._start(event, event.kind)
            elif event.kind is not None:
                self._add_whole(event, event.kind, event.time_ns)
        self._use_ends_without_start()
        return sorted(self._work, key=lambda work: work.start_ns)

    def _add(self, event: LogEvent, kind: Kind, start_ns: int) -> Work:
        identity = ids.span_id("event-log", event.session, kind, event.id or event.name, str(start_ns))
        self._uses_of_identity[identity] += 1
        span_id = ids.span_id(identity.hex(), str(self._uses_of_identity[identity]))
        work = Work(event, kind, span_id, start_ns, start_ns)
        self._work.append(work)
        return work

    def _add_whole(self, event: LogEvent, kind: Kind, start_ns: int) -> None:
        work = self._add(event, kind, start_ns)
        if event.duration_ns is not None:
            work.end_ns += event.duration_ns
            work.timing = _timing(event.duration_ns, has_whole_seconds=event.has_whole_seconds)

    def _start(self, event: LogEvent, kind: Kind) -> None:
        work = self._add(event, kind, event.time_ns)
        work.has_end = False
        matcher = self._open_by_session[event.session]
        given_up = matcher.expire(event.time_ns)
        if kind is Kind.ROUND and not event.parent:
            given_up += _close_leftovers(matcher, event)
        given_up += matcher.start(work, event.time_ns, id=event.id)
        for other in given_up:
            other.is_given_up = True
        if event.id:
            self._session_by_id[event.id] = event.session

    def _end(self, event: LogEvent) -> None:
        match = self._take_start(event)
        if match is None:
            self._ends_without_start.append(event)
        else:
            _finish(match.call, event)
            match.call.is_guess = match.guessed

    def _take_start(self, end: LogEvent) -> Match[Work] | None:
        matcher = self._open_by_session[end.session or self._session_by_id.get(end.id, "")]
        started_ns = None if end.duration_ns is None else end.time_ns - end.duration_ns
        return matcher.finish(id=end.id, started_ns=started_ns, fits=partial(_fits, end))

    def _use_ends_without_start(self) -> None:
        for end in self._ends_without_start:
            work = self._open_by_session[end.session or self._session_by_id.get(end.id, "")].get(end.id)
            if work is not None and not work.has_end and work.start_ns - end.time_ns <= _CLOCK_SKEW_NS:
                if work.start_ns > end.time_ns:
                    self._out.report(Rule.OUT_OF_ORDER, end.location, f"{work.kind} {end.id} ends before it starts")
                _finish(work, end)
            elif end.kind is None:
                self._out.skipped["end without a start or a kind"] += 1
            else:
                # An end that states its duration needs no start.
                if end.duration_ns is None:
                    message = f"{end.kind} {end.id or end.name} ends but never started"
                    self._out.report(Rule.END_WITHOUT_START, end.location, message)
                self._add_whole(replace(end, phase=SINGLE), end.kind, max(end.time_ns - (end.duration_ns or 0), 0))


def _close_leftovers(matcher: Matcher[Work], round_start: LogEvent) -> list[Work]:
    """Give up the open work that has no ids, because a new round begins.

    Otherwise one lost end would pair every later end with the start before its own.
    """
    if not round_start.session:
        # An open round that can be told from this one may be another user's, and still be going on.
        rounds = [work.event for work in matcher.calls() if work.kind is Kind.ROUND]
        if any(other.id or other.name != round_start.name for other in rounds):
            return []
    return matcher.close(only=lambda work: not (work.event.id or work.event.parent))


def _fits(end: LogEvent, work: Work) -> bool:
    """Tell whether an end can belong to a start, because nothing that both state differs."""
    start = work.event
    # An end without a kind may be that of work which the mapping leaves out, so its name must show that it is not.
    if end.kind is None and not (end.name and start.name):
        return False
    stated = ((end.kind, start.kind), (end.name, start.name), (end.parent, start.parent))
    return all(one == other for one, other in stated if one and other)


def _finish(work: Work, end: LogEvent) -> None:
    start = work.event
    merged = {name: getattr(start, name) or getattr(end, name) for name in _FROM_THE_START_FIRST}
    merged |= {name: getattr(end, name) or getattr(start, name) for name in _FROM_THE_END_FIRST}
    if start.usage is not None and end.usage is not None and not end.usage.input:
        merged["usage"] = replace(start.usage, output=end.usage.output, reasoning=end.usage.reasoning)
    work.event = replace(start, **merged)
    work.has_end = True

    duration_ns = end.time_ns - start.time_ns if end.duration_ns is None else end.duration_ns
    if duration_ns >= 0:
        work.end_ns = work.start_ns + duration_ns
        work.timing = _timing(duration_ns, has_whole_seconds=start.has_whole_seconds and end.has_whole_seconds)


def _timing(duration_ns: int, *, has_whole_seconds: bool) -> Timing:
    if not has_whole_seconds:
        return Timing.MEASURED
    return Timing.INFERRED if duration_ns else Timing.UNKNOWN
