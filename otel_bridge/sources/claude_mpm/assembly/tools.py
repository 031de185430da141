"""Pairs the halves of tool calls.

The Python hook drops Claude Code's call id, and posts nothing for a call that fails. Its `correlation_id` is one slot
for each session: an end carries that of the latest start, and the ends after it carry none. So when two calls of a tool
are open, an end may be the first of two parallel ones, or that of a retry after a failure. Only the count tells: the
ends wait until every start has one, or the round is over.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from otel_bridge.assembly.matcher import By, Match, Matcher
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Outcome
from otel_bridge.sources.claude_mpm.assembly.spans import Half, Run

_MOST_WAITING = 100  # ends of one tool. Claude Code runs ten calls at once.
_IDS_REMEMBERED = 1000
_NEVER = 2**63


@dataclass(slots=True, eq=False)
class Call:
    start: Half
    run: Run
    parent_id: bytes
    parent_is_guess: bool = False
    has_ended: bool = False
    has_returned: bool = False  # it ended well
    had_rivals: bool = False  # for its subagent
    agent_ended_ns: int = _NEVER  # a delegation ends just after its subagent


class Tools:
    def __init__(self) -> None:
        self._open: Matcher[Call] = Matcher(max_age_ns=None)
        self._open_by_name: Counter[str] = Counter()
        self._by_alias: dict[str, Call] = {}
        self._latest: Call | None = None  # to be posted
        self._latest_ns = 0  # parallel hooks can be posted in another order than they ran
        self._waiting: dict[str, list[Half]] = {}  # ends without an id, by tool
        self._early: dict[str, Half] = {}  # ends whose id no start has had
        self._ended: Recent[str, bool] = Recent(_IDS_REMEMBERED)

    @property
    def has_open_calls(self) -> bool:
        return len(self._open) > 0

    @property
    def idle(self) -> bool:
        return not (self._open or self._waiting or self._early)

    def start(self, call: Call) -> bool:
        """False for a repeat."""
        event = call.start.event
        run = call.run
        if event.id and (event.id in self._ended or self._open.get(event.id)):
            run.out.report(Rule.DUPLICATE, call.start.location, f"{_describe(call.start)} had started before")
            return False
        self._latest = call
        self._latest_ns = max(self._latest_ns, event.time_ns)
        self._open_by_name[event.name] += 1
        if event.alias:
            self._by_alias[event.alias] = call
        for oldest in self._open.start(call, event.time_ns, id=event.id, alias=event.alias, name=event.name):
            message = f"over {MAX_OPEN_CALLS:,} tool calls are open; the oldest is closed as unfinished"
            run.out.report(Rule.OVER_LIMIT, call.start.location, message)
            self._emit(oldest, None, oldest.run)
        if early := self._early.pop(event.id, None):
            self._take(self._open.finish(id=event.id), early)
        self._settle(event.name, run)
        return True

    def end(self, end: Half, run: Run) -> None:
        event = end.event
        if event.id in self._ended or event.id in self._early:
            run.out.report(Rule.DUPLICATE, end.location, f"{_describe(end)} had ended before")
        elif event.id:
            if not self._take(self._open.finish(id=event.id, alias=event.alias, name=event.name), end):
                self._early[event.id] = end
        elif not self._take(self._decisive_match(end), end):
            self._waiting.setdefault(event.name, []).append(end)
        self._settle(event.name, run)
        if len(self._early) + len(self._waiting) > MAX_OPEN_CALLS:
            self.settle_ends(run)

    def settle_ends(self, run: Run) -> None:
        """Wait no longer for what could tell where they belong."""
        for name in list(self._waiting):
            self._settle(name, run, force=True)
        while self._early:
            self._emit(None, self._early.pop(next(iter(self._early))), run)

    def close(self, run: Run, background: Collection[str]) -> None:
        """After `settle_ends`. Calls stay open that belong, or may belong, to the agents in `background`."""

        def is_over(call: Call) -> bool:
            event = call.start.event
            return event.agent not in background if event.agent or event.is_forwarded else not background

        for call in self._open.close(only=is_over):
            run.out.report(Rule.START_WITHOUT_END, call.start.location, f"{_describe(call.start)} has no post_tool")
            self._emit(call, None, call.run)

    def _decisive_match(self, end: Half) -> Match[Call] | None:
        """Where the end itself says which call it belongs to."""
        event = end.event
        named = self._by_alias.get(event.alias)
        may_be_the_slot = named is None or named is self._latest or named.start.time_ns >= self._latest_ns
        if named and not may_be_the_slot and named.start.event.name == event.name:
            return self._open.finish(alias=event.alias, name=event.name)
        if event.duration_ns is not None and self._open_by_name[event.name] > 1:
            started_ns = event.time_ns - event.duration_ns
            match = self._open.finish(name=event.name, started_ns=started_ns, fits=lambda c: c.start.order < end.order)
            if match is not None and match.call is named:
                return Match(match.call, By.ALIAS)
            return match
        return None

    def _settle(self, name: str, run: Run, *, force: bool = False) -> None:
        ends = self._waiting.get(name, [])
        force = force or len(ends) >= _MOST_WAITING
        if not ends or not (force or 0 < self._open_by_name[name] <= len(ends)):
            return
        calls = self._open.calls(name)
        finished, matched, strays = _those_that_ended(calls, ends)
        for end in strays:
            self._emit(None, end, run)
        if matched and not force and len(finished) < len(calls):
            self._waiting[name] = matched
            return
        del self._waiting[name]
        for end in matched:
            begun = (call for call in finished if call.start.order <= end.order)
            call = min(begun, key=lambda call: (call.agent_ended_ns, call.start.order))
            finished.remove(call)
            alias = end.event.alias if len(calls) == 1 else ""
            self._take(self._open.finish(alias=alias, name=name, fits={call}.__contains__), end)

    def _take(self, match: Match[Call] | None, end: Half) -> bool:
        if match is not None:
            start = match.call.start
            run = match.call.run
            if end.time_ns < start.time_ns:
                run.out.report(
                    Rule.OUT_OF_ORDER, end.location, f"{_describe(start)} is stamped as ending before it starts"
                )
            elif end.location.path == start.location.path and end.location.line < start.location.line:
                run.out.report(Rule.OUT_OF_ORDER, end.location, f"the end of {_describe(start)} comes before its start")
            self._emit(match.call, end, run, guess=match.guessed)
        return match is not None

    def _emit(self, call: Call | None, end: Half | None, run: Run, *, guess: bool = False) -> None:
        start = call.start if call else None
        first = start or end
        assert first is not None
        span = run.child(Kind.TOOL, first.event.name, start, end, guess=guess or bool(call and call.parent_is_guess))
        if call is None:
            run.out.report(Rule.END_WITHOUT_START, first.location, f"{_describe(first)} has no pre_tool")
        else:
            call.has_ended = True
            span.parent_id = call.parent_id
            call.has_returned = span.outcome == Outcome.OK
            self._by_alias.pop(first.event.alias, None)
            self._open_by_name[first.event.name] -= 1
            if not self._open_by_name[first.event.name]:
                del self._open_by_name[first.event.name]
        if first.event.id and end is not None:
            self._ended[first.event.id] = True
        span.content = {
            names.TOOL_ARGUMENTS: start and start.event.content,
            names.TOOL_RESULT: end and end.event.content,
        }
        run.emit(span)


def _those_that_ended(calls: list[Call], ends: list[Half]) -> tuple[list[Call], list[Half], list[Half]]:
    """The calls that have an end, those ends in order, and the ends of no call. It is the older calls that lack one."""
    unstarted = sorted(calls, key=lambda call: call.start.order, reverse=True)
    running: list[Call] = []
    finished: list[Call] = []
    matched: list[Half] = []
    strays: list[Half] = []
    for end in sorted(ends, key=lambda end: end.order):
        while unstarted and unstarted[-1].start.order <= end.order:
            running.append(unstarted.pop())
        (matched if running else strays).append(end)
        if running:
            finished.append(running.pop())
    return finished, matched, strays


def _describe(half: Half) -> str:
    call_id = half.event.attributes.get(names.TOOL_CALL_ID)
    return f"{half.event.name} call {call_id}" if call_id else f"this {half.event.name} call"
