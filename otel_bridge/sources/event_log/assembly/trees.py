"""Gives each piece of work its parent: the one that it names, or else the one that was going on around it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from math import inf

from msgspec.structs import replace

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.turns import CALL_TIMEOUT, IDLE_TIMEOUT
from otel_bridge.model import ids
from otel_bridge.model.findings import Rule
from otel_bridge.model.provider_ids import can_repeat
from otel_bridge.model.span import Kind, Timing
from otel_bridge.model.times import MILLISECOND, SECOND
from otel_bridge.sources.event_log.assembly.pairing import Work

# A start that is worked out from the time of a line and a rounded duration can be off by this much.
_TOLERANCE_NS = 10 * MILLISECOND
# In a session without rounds, a silence of this length begins a new one. An agent at work is rarely silent so long.
_ROUND_GAP_NS = 300 * SECOND
_CONTAINERS = (Kind.ROUND, Kind.AGENT, Kind.STEP, Kind.FUNCTION)


def grow_trees(all_work: list[Work], out: Output) -> list[Work]:
    """Link work, which is in the order of its starts, to its parents and children. Return the rounds in that order."""
    _place_by_id(all_work)
    named_as_parent = {work.parent for work in all_work}
    by_session = defaultdict(list)
    for work in all_work:
        by_session[work.event.session].append(work)
    for work_of_session in by_session.values():
        _place_by_time(work_of_session)
    _break_circles(all_work, out)

    rounds = []
    loose = []
    for work in all_work:
        if work.parent is not None:
            work.parent.children.append(work)
        elif work.kind is Kind.ROUND or (not work.event.parent and _leads_a_round(work, work in named_as_parent)):
            rounds.append(work)
        else:
            loose.append(work)
    return sorted(rounds + _infer_rounds(loose), key=lambda work: work.start_ns)


def walk(top: Work) -> Iterator[Work]:
    """Yield a piece of work and all below it, each before its children."""
    stack = [top]
    while stack:
        work = stack.pop()
        yield work
        stack.extend(reversed(work.children))


def _leads_a_round(work: Work, is_named_as_parent: bool) -> bool:
    return work.kind is Kind.AGENT or (is_named_as_parent and work.kind in _CONTAINERS)


def _place_by_id(all_work: list[Work]) -> None:
    in_session: defaultdict[tuple[str, str], list[Work]] = defaultdict(list)
    in_any_session: defaultdict[str, list[Work]] = defaultdict(list)
    for work in all_work:
        if work.event.id:
            in_session[work.event.session, work.event.id].append(work)
            in_any_session[work.event.id].append(work)

    for work in all_work:
        event = work.event
        # A log that has the run's id on every line makes the run its own parent.
        if event.parent == event.id:
            event.parent = ""
        if not event.parent:
            continue
        candidates = in_session.get((event.session, event.parent)) or in_session.get(("", event.parent))
        if not candidates and not (event.session and can_repeat(event.parent)):
            candidates = in_any_session.get(event.parent)
        if candidates:
            # Where an id is used again, the parent is the last that began before its child.
            index = bisect_right(candidates, work.start_ns + _TOLERANCE_NS, key=lambda other: other.start_ns)
            work.parent = candidates[max(index - 1, 0)]


def _place_by_time(work_of_session: list[Work]) -> None:
    """Put the work that names no parent under the innermost work that was going on around it."""
    # Where a log names parents, an agent or a step that names none is at the top.
    names_parents = any(work.event.parent for work in work_of_session)
    at_the_top = _CONTAINERS if names_parents else (Kind.ROUND,)
    # Of work that starts together, the longest comes first, and of equals the outer kind.
    waiting = sorted(work_of_session, key=lambda work: (work.start_ns, -_length(work), work.kind is not Kind.ROUND))
    waiting.reverse()
    going_on: list[Work] = []
    for work in sorted(work_of_session, key=_inner_moment):
        moment_ns = _inner_moment(work)
        while waiting and waiting[-1].start_ns <= moment_ns:
            going_on.append(waiting.pop())
        if not work.event.parent and work.kind not in at_the_top:
            work.parent = _innermost_holder(going_on, work, moment_ns)
            work.is_guess |= work.parent is not None


def _innermost_holder(going_on: list[Work], work: Work, moment_ns: int) -> Work | None:
    """Return the latest work that may hold `work`. What is over at this moment is dropped from the list on the way."""
    for index in reversed(range(len(going_on))):
        if _latest_end(going_on[index]) < moment_ns:
            del going_on[index]
        elif _may_hold(going_on[index], work):
            return going_on[index]
    return None


def _inner_moment(work: Work) -> int:
    """Return a moment just after the start, by which the work's parent has certainly begun."""
    return work.start_ns + min(_TOLERANCE_NS, (work.end_ns - work.start_ns) // 2)


def _length(work: Work) -> float:
    return work.end_ns - work.start_ns if work.has_end else inf


def _latest_end(work: Work) -> int:
    if work.has_end or work.kind not in _CONTAINERS:
        return work.end_ns
    return work.start_ns + CALL_TIMEOUT


def _may_hold(outer: Work, work: Work) -> bool:
    if outer is work or outer.parent is work:
        return False
    if outer.kind is Kind.ROUND:
        return True  # Work in the background may outlive it.
    is_container = outer.kind in _CONTAINERS or (outer.kind is Kind.TOOL and work.kind is Kind.AGENT)
    # Two of the same name are far more often parallel than nested.
    is_twin = outer.kind is work.kind and outer.name == work.name
    if is_twin or not is_container:
        return False
    if (work.has_end or work.kind in _CONTAINERS) and _length(work) > _length(outer):
        return False
    return work.end_ns <= _latest_end(outer) + _TOLERANCE_NS


def _break_circles(all_work: list[Work], out: Output) -> None:
    reached_from: dict[Work, Work] = {}
    for origin in all_work:
        work: Work | None = origin
        while work is not None and work not in reached_from:
            reached_from[work] = origin
            work = work.parent
        if work is not None and reached_from[work] is origin:
            work.parent = None
            if work.event.parent:
                out.report(Rule.OUT_OF_ORDER, work.event.location, f"{work.kind} {work.event.id} is its own ancestor")


def _infer_rounds(loose: list[Work]) -> list[Work]:
    """Gather work that is in no round: by the id of a parent that the log lacks, or else by session and time."""
    rounds = []
    latest: dict[tuple[str, str], Work] = {}
    for work in loose:
        key = (work.event.session, work.event.parent)
        longest_gap_ns = IDLE_TIMEOUT if work.event.parent else _ROUND_GAP_NS
        current = latest.get(key) if any(key) else None
        if current is None or work.start_ns - current.end_ns > longest_gap_ns:
            current = _round_around(work)
            latest[key] = current
            rounds.append(current)
        current.children.append(work)
        current.end_ns = max(current.end_ns, *(each.end_ns for each in walk(work)))
        if current.end_ns > current.start_ns:
            current.timing = Timing.INFERRED
        work.parent = current
        work.is_guess |= bool(work.event.session) and not work.event.parent
    return rounds


def _round_around(first: Work) -> Work:
    event = replace(first.event, id="", name="", status=None, usage=None, cost_usd=None, input=None, output=None)
    span_id = ids.span_id("round of", first.span_id.hex())
    return Work(event, Kind.ROUND, span_id, first.start_ns, first.end_ns, is_inferred_round=True)
