"""Pairs the starts and ends of tool calls.

The Python hook drops Claude Code's call id, and posts nothing for a call that fails. Its `correlation_id` is one slot
for each session: an end carries that of the latest start, and the ends after it carry none. So when two calls of a tool
are open, an end may be the first of two parallel ones, or that of a retry after a failure. Only the count tells: the
ends wait until every start has one, or the round is over.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from msgspec.structs import asdict

from otel_bridge.assembly.builder import ToolExecution
from otel_bridge.assembly.matcher import By, Match, Matcher
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.provider_ids import can_repeat
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Outcome
from otel_bridge.sources.claude_mpm.assembly.events import LocatedEvent, MpmEvent, MpmEventType
from otel_bridge.sources.claude_mpm.assembly.rounds import MpmRound

# This many ends of one tool may wait. Claude Code runs ten calls at once.
_MAX_WAITING_ENDS = 100
# This is twice the calls of the longest real round. It bounds a round in `serve` that never ends.
_ENDED_IDS_REMEMBERED = 1000


class CallParent(NamedTuple):
    """Says under which span of which round a tool call goes."""

    round: MpmRound
    span_id: bytes
    is_guess: bool = False


@dataclass(slots=True, eq=False)
class MpmToolCall:
    """Holds a call from its start. A Task call is kept after its end, since its subagent may go on."""

    start: LocatedEvent
    parent: CallParent
    has_ended: bool = False
    has_succeeded: bool = False
    # Another Task call could have started the subagent that this one gets.
    is_ambiguous: bool = False
    subagent_ended_ns: int | None = None

    @property
    def round(self) -> MpmRound:
        return self.parent.round


class ToolPairing:
    """Holds the open tool calls of one session, and the ends that cannot be placed yet."""

    def __init__(self) -> None:
        self._open: Matcher[MpmToolCall] = Matcher(max_age_ns=None)
        self._open_counts: Counter[str] = Counter()
        self._by_correlation_id: dict[str, MpmToolCall] = {}
        # Parallel hooks can be posted in another order than they ran, so these two may be of different calls.
        self._last_posted: MpmToolCall | None = None
        self._latest_start_ns = 0
        # Ends without a call id wait under the name of their tool. Ends that come before their start wait by id.
        self._waiting_ends: dict[str, list[LocatedEvent]] = {}
        self._early_ends: dict[str, LocatedEvent] = {}
        self._ended_ids: Recent[str, bool] = Recent(_ENDED_IDS_REMEMBERED)

    @property
    def has_open_calls(self) -> bool:
        return len(self._open) > 0

    @property
    def is_idle(self) -> bool:
        return not (self._open or self._waiting_ends or self._early_ends)

    def start(self, call: MpmToolCall) -> bool:
        """Open the call. Return False if it repeats an earlier one."""
        event = call.start.event
        if _id_can_repeat(event):
            self._free_id(event)
        elif event.call_id and (event.call_id in self._ended_ids or self._open.get(event.call_id)):
            call.round.report(Rule.DUPLICATE, call.start, f"{_describe(event)} had started before")
            return False
        self._last_posted = call
        self._latest_start_ns = max(self._latest_start_ns, event.time_ns)
        self._open_counts[event.name] += 1
        if event.correlation_id:
            self._by_correlation_id[event.correlation_id] = call
        displaced = self._open.start(call, event.time_ns, id=event.call_id, alias=event.correlation_id, name=event.name)
        for oldest in displaced:
            message = f"over {MAX_OPEN_CALLS:,} tool calls are open; the oldest is closed as unfinished"
            call.round.report(Rule.OVER_LIMIT, call.start, message)
            self._finish_call(oldest, None)
        if early_end := self._early_ends.pop(event.call_id, None):
            self._finish_match(self._open.finish(id=event.call_id), early_end)
        self._pair_waiting_ends(event.name, call.round)
        return True

    def end(self, end: LocatedEvent, current: MpmRound) -> None:
        """Finish the call that the end belongs to, or keep the end until that can be told."""
        event = end.event
        if _id_can_repeat(event):
            self._free_id(event)
        if event.call_id in self._ended_ids or event.call_id in self._early_ends:
            current.report(Rule.DUPLICATE, end, f"{_describe(event)} had ended before")
        elif match := self._match_by_own_fields(end):
            self._finish_match(match, end)
        elif event.call_id:
            self._early_ends[event.call_id] = end
        else:
            self._waiting_ends.setdefault(event.name, []).append(end)
        self._pair_waiting_ends(event.name, current)
        if len(self._early_ends) + len(self._waiting_ends) > MAX_OPEN_CALLS:
            self.flush_ends(current)

    def flush_ends(self, current: MpmRound) -> None:
        """Make spans of all ends that wait, without waiting for what could tell where they belong."""
        for name in list(self._waiting_ends):
            self._pair_waiting_ends(name, current, force=True)
        for end in self._early_ends.values():
            self._add_lone_end(end, current)
        self._early_ends.clear()

    def close_calls(self, background_agent_ids: Collection[str]) -> None:
        """Close the open calls, except those that may belong to a background agent. Call `flush_ends` first."""

        def is_over(call: MpmToolCall) -> bool:
            event = call.start.event
            would_name_its_agent = event.agent_id or event.is_forwarded
            if would_name_its_agent:
                return event.agent_id not in background_agent_ids
            return not background_agent_ids

        for call in self._open.close(only=is_over):
            call.round.report(Rule.START_WITHOUT_END, call.start, f"{_describe(call.start.event)} has no post_tool")
            self._finish_call(call, None)

    def _free_id(self, event: MpmEvent) -> None:
        """Make an event with an id that can repeat safe to pair. The assembler has dropped the true repeats.

        If the id does not tell which call is meant, the event loses it, and is paired like one that never had an id.
        """
        self._ended_ids.pop(event.call_id)
        holder = self._open.get(event.call_id)
        if event.type is MpmEventType.TOOL_START:
            is_shared = holder is not None
        else:
            call_id = event.attributes[names.TOOL_CALL_ID]
            starts = [call.start.event for call in self._open.calls(event.name)]
            has_rival = any(
                not start.call_id and start.attributes.get(names.TOOL_CALL_ID) == call_id for start in starts
            )
            is_shared = has_rival or event.call_id in self._early_ends
        if is_shared:
            event.call_id = ""

    def _match_by_own_fields(self, end: LocatedEvent) -> Match[MpmToolCall] | None:
        """Take the call that the end points to by its call id, its correlation id or its duration."""
        event = end.event
        if event.call_id:
            return self._open.finish(id=event.call_id, alias=event.correlation_id, name=event.name)
        named = self._by_correlation_id.get(event.correlation_id)
        if named is not None and named.start.event.name == event.name and not self._may_fill_the_slot(named):
            return self._open.finish(alias=event.correlation_id, name=event.name)
        if event.duration_ns is None or self._open_counts[event.name] <= 1:
            return None
        started_ns = event.time_ns - event.duration_ns
        match = self._open.finish(
            name=event.name, started_ns=started_ns, fits=lambda call: call.start.order < end.order
        )
        if match is not None and match.call is named:
            return Match(match.call, By.ALIAS)  # The duration and the correlation id agree, so it is no guess.
        return match

    def _may_fill_the_slot(self, call: MpmToolCall) -> bool:
        """Tell whether the Python hook would put this call's correlation id on the end of any call."""
        return call is self._last_posted or call.start.time_ns >= self._latest_start_ns

    def _pair_waiting_ends(self, name: str, current: MpmRound, *, force: bool = False) -> None:
        """Pair the waiting ends of a tool once each of its open calls has one, or at once with `force`."""
        ends = self._waiting_ends.get(name)
        if not ends:
            return
        force = force or len(ends) >= _MAX_WAITING_ENDS
        has_enough_ends = 0 < self._open_counts[name] <= len(ends)
        if not (force or has_enough_ends):
            return
        calls = self._open.calls(name)
        ended_calls, usable_ends, lone_ends = _count_off(calls, ends)
        for end in lone_ends:
            self._add_lone_end(end, current)
        if usable_ends and not force and len(ended_calls) < len(calls):
            self._waiting_ends[name] = usable_ends
            return
        del self._waiting_ends[name]
        for end in usable_ends:
            call = min((call for call in ended_calls if call.start.order <= end.order), key=_expected_end_order)
            ended_calls.remove(call)
            # The correlation id confirms the pair only if there was no other call that it could be of.
            correlation_id = end.event.correlation_id if len(calls) == 1 else ""
            self._finish_match(self._take(call, correlation_id), end)

    def _take(self, call: MpmToolCall, correlation_id: str) -> Match[MpmToolCall]:
        """Take this very call from the open ones. The match is a guess unless the correlation id is its own."""
        self._open.take(call, call.start.event.name)
        is_confirmed = bool(correlation_id) and correlation_id == call.start.event.correlation_id
        return Match(call, By.ALIAS if is_confirmed else By.FALLBACK)

    def _finish_match(self, match: Match[MpmToolCall] | None, end: LocatedEvent) -> None:
        assert match is not None
        call = match.call
        start = call.start
        if end.time_ns < start.time_ns:
            call.round.report(Rule.OUT_OF_ORDER, end, f"{_describe(start.event)} is stamped as ending before it starts")
        elif end.location.path == start.location.path and end.location.line < start.location.line:
            call.round.report(Rule.OUT_OF_ORDER, end, f"the end of {_describe(start.event)} comes before its start")
        self._finish_call(call, end.event, is_guess=match.guessed)

    def _finish_call(self, call: MpmToolCall, end: MpmEvent | None, *, is_guess: bool = False) -> None:
        start = call.start.event
        call.has_ended = True
        call.has_succeeded = end is not None and end.outcome is Outcome.OK
        self._by_correlation_id.pop(start.correlation_id, None)
        self._open_counts[start.name] -= 1
        if not self._open_counts[start.name]:
            del self._open_counts[start.name]
        if start.call_id and end is not None:
            self._ended_ids[start.call_id] = True

        operation = call.round.operation(Kind.TOOL, start, end)
        operation.parent_id = call.parent.span_id
        operation.is_guess = is_guess or call.parent.is_guess
        result = None if end is None else end.content
        tool_call = ToolExecution(**asdict(operation), name=start.name, arguments=start.content, result=result)
        call.round.run.add_tool_call(tool_call)

    def _add_lone_end(self, end: LocatedEvent, current: MpmRound) -> None:
        event = end.event
        current.report(Rule.END_WITHOUT_START, end, f"{_describe(event)} has no pre_tool")
        if event.call_id:
            self._ended_ids[event.call_id] = True
        operation = current.operation(Kind.TOOL, None, event)
        current.run.add_tool_call(ToolExecution(**asdict(operation), name=event.name, result=event.content))


def _count_off(
    calls: list[MpmToolCall], ends: list[LocatedEvent]
) -> tuple[list[MpmToolCall], list[LocatedEvent], list[LocatedEvent]]:
    """Return the calls that have ended, the ends that they share in order of time, and the ends of no call.

    Where ends are too few, the older calls go without, since a failed call is followed by its retry.
    """
    not_started = sorted(calls, key=lambda call: call.start.order, reverse=True)
    running = []
    ended_calls = []
    usable_ends = []
    lone_ends = []
    for end in sorted(ends, key=lambda end: end.order):
        while not_started and not_started[-1].start.order <= end.order:
            running.append(not_started.pop())
        if running:
            ended_calls.append(running.pop())
            usable_ends.append(end)
        else:
            lone_ends.append(end)
    return ended_calls, usable_ends, lone_ends


def _expected_end_order(call: MpmToolCall) -> tuple[float, tuple[int, int]]:
    """Return a sort key: Task calls end in the order of their subagents, and other calls in the order of starting."""
    subagent_ended_ns = inf if call.subagent_ended_ns is None else call.subagent_ended_ns
    return subagent_ended_ns, call.start.order


def _id_can_repeat(event: MpmEvent) -> bool:
    return bool(event.call_id) and can_repeat(str(event.attributes.get(names.TOOL_CALL_ID, "")))


def _describe(event: MpmEvent) -> str:
    call_id = event.attributes.get(names.TOOL_CALL_ID)
    return f"{event.name} call {call_id}" if call_id else f"this {event.name} call"
