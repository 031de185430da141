"""Pairs the start and the stop of a subagent, and puts it under the Task call that started it.

The Python hook makes up a start for each Task call, and may post Claude Code's real one too. The shell hook may post
neither. A stop has the real id, which the made-up start lacks.

An agent in the background outlives its call and perhaps its round. Only one with a real id is waited for: any other
whose stop was lost would take the stop of the next agent of its type.
"""

from collections.abc import Collection
from dataclasses import dataclass

from otel_bridge.assembly.builder import Anchor
from otel_bridge.assembly.matcher import Matcher
from otel_bridge.assembly.turns import CALL_TIMEOUT
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.span import Kind, Timing
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_common.tools import SPAWNING_TOOLS
from otel_bridge.sources.claude_mpm.assembly.events import UNKNOWN_NAME, LocatedEvent, MpmEvent
from otel_bridge.sources.claude_mpm.assembly.rounds import MpmRound
from otel_bridge.sources.claude_mpm.assembly.tools import CallParent, MpmToolCall

# This many may be open in one session. Claude Code runs ten at once.
MAX_OPEN_SUBAGENTS = 1000
# One run of the Python hook posts a Task call and its made-up start, and waits up to two seconds for each answer.
_SAME_HOOK_RUN = 5 * SECOND


@dataclass(slots=True, eq=False)
class _MpmSubagent:
    """Holds a subagent from the first event that shows it to be running."""

    first_seen: LocatedEvent
    round: MpmRound
    type: str
    id: str
    has_start: bool = False  # If it has, `first_seen` is that start.
    call: MpmToolCall | None = None
    is_guess: bool = False
    has_outlived_a_round: bool = False

    @property
    def is_in_background(self) -> bool:
        return self.has_outlived_a_round or (self.call is not None and self.call.has_succeeded)

    @property
    def is_in_foreground(self) -> bool:
        """Tell whether the main agent waits for it. One whose Task call has failed is in neither place."""
        return not self.has_outlived_a_round and (self.call is None or not self.call.has_ended)

    @property
    def span_id(self) -> bytes:
        return self.first_seen.event.span_id(Kind.AGENT)


class SubagentPairing:
    """Holds the open subagents of one session, and the Task calls that have no subagent yet."""

    def __init__(self) -> None:
        self._open: Matcher[_MpmSubagent] = Matcher(max_age_ns=None, limit=MAX_OPEN_SUBAGENTS)
        self._unclaimed_calls: list[MpmToolCall] = []

    @property
    def is_idle(self) -> bool:
        return not self._open

    def parent_of_call(self, start: LocatedEvent, current: MpmRound) -> CallParent:
        """Tell whose tool call begins here: that of a subagent, or that of the main agent in the current round."""
        event = start.event
        if event.agent_id:
            agent = self._open.get(event.agent_id) or self._take_real_id(start, current, is_start=False)
            return CallParent(agent.round, agent.span_id)
        # A subagent starts no other, and a forwarded call would have named its subagent.
        if event.name not in SPAWNING_TOOLS and not event.is_forwarded:
            # The main agent waits while a subagent works in the foreground, and does nothing between rounds.
            working = [agent for agent in self._open.calls() if agent.is_in_foreground or not current.is_open]
            if len(working) == 1 and working[0].first_seen.time_ns <= event.time_ns:
                return CallParent(working[0].round, working[0].span_id, is_guess=True)
        return CallParent(current, current.run.span_id)

    def note_task_call(self, call: MpmToolCall) -> None:
        """Give the call to a subagent whose start was posted just before it, or keep it for a later one."""
        for agent in self._open.calls():
            is_near = abs(agent.first_seen.time_ns - call.start.time_ns) < _SAME_HOOK_RUN
            is_free = agent.has_start and agent.call is None and call.parent.span_id == agent.round.run.span_id
            if is_free and is_near and _types_agree(agent.type, call.start.event.agent_type):
                agent.call = call
                return
        running = [earlier for earlier in self._unclaimed_calls if not earlier.has_ended]
        self._unclaimed_calls = [*running[-MAX_OPEN_SUBAGENTS:], call]

    def start(self, start: LocatedEvent, current: MpmRound) -> None:
        """Open a subagent, or give its real id to one whose start was made up."""
        event = start.event
        if not event.agent_id:
            self._add(self._new_agent(start, current))
        elif self._open.get(event.agent_id):
            current.report(Rule.DUPLICATE, start, f"this {event.name} subagent had started before")
        else:
            self._take_real_id(start, current, is_start=True)

    def stop(self, stop: LocatedEvent, current: MpmRound) -> None:
        """Make the span of the subagent that stops here."""
        event = stop.event
        match = self._open.finish(
            id=event.agent_id, alias=event.correlation_id, fits=lambda agent: _types_agree(agent.type, event.agent_type)
        )
        if match is not None:
            agent = match.call
            agent.is_guess = agent.is_guess or match.guessed
            if agent.has_start and stop.time_ns < agent.first_seen.time_ns:
                current.report(Rule.OUT_OF_ORDER, stop, f"this {event.name} subagent stops before it starts")
        elif event.is_expected:
            return
        else:
            agent = _MpmSubagent(stop, current, event.agent_type, event.agent_id)

        if agent.call is None and not agent.has_start:
            agent.call = self._claim_call(self._calls_before(agent), event, agent.round)
            agent.is_guess = True
        if agent.call is not None:
            agent.call.subagent_ended_ns = stop.time_ns
        elif not agent.has_start:
            current.report(Rule.END_WITHOUT_START, stop, f"this {event.name} subagent has no start or Task call")
        _finish(agent, stop)

    def close(self, current: MpmRound, *, keep_background: bool) -> set[str]:
        """Close the open subagents at the end of a round, and return the ids of those that go on in the background."""
        background: dict[str, MpmRound] = {}
        if keep_background:
            for agent in self._open.calls():
                is_recent = current.run.end_ns - agent.first_seen.time_ns < CALL_TIMEOUT
                if agent.id and is_recent and _may_go_on(agent, background):
                    background[agent.id] = agent.round
                    agent.has_outlived_a_round = True
        for agent in self._open.close(only=lambda agent: agent.id not in background):
            current.report(Rule.START_WITHOUT_END, agent.first_seen, "this subagent has no subagent_stop")
            _finish(agent, None)
        self._unclaimed_calls = [call for call in self._unclaimed_calls if call.round in background.values()]
        return set(background)

    def _new_agent(self, start: LocatedEvent, current: MpmRound) -> _MpmSubagent:
        event = start.event
        agent = _MpmSubagent(start, current, event.agent_type, event.agent_id, has_start=True)
        agent.call = self._claim_call(self._unclaimed_calls, event, current)
        if agent.call is not None:
            agent.round = agent.call.round
            agent.is_guess = agent.call.is_ambiguous
        return agent

    def _take_real_id(self, seen: LocatedEvent, current: MpmRound, *, is_start: bool) -> _MpmSubagent:
        """Give an id that is seen for the first time to an agent whose start was made up, or else to a new agent."""
        event = seen.event
        # On a tool call, `agent_type` is the type that a Task call asks for, and not that of its caller.
        agent_type = event.agent_type if is_start else ""
        match = self._open.finish(id=event.agent_id, fits=lambda agent: _types_agree(agent.type, agent_type))
        if match is not None:
            agent = match.call
            agent.id = event.agent_id
            agent.is_guess = True
        elif is_start:
            agent = self._new_agent(seen, current)
        else:
            agent = _MpmSubagent(seen, current, agent_type, event.agent_id)
        self._add(agent)
        return agent

    def _add(self, agent: _MpmSubagent) -> None:
        event = agent.first_seen.event
        for oldest in self._open.start(agent, event.time_ns, id=agent.id, alias=event.correlation_id):
            message = f"over {MAX_OPEN_SUBAGENTS:,} subagents are open; the oldest is closed as unfinished"
            agent.round.report(Rule.OVER_LIMIT, agent.first_seen, message)
            _finish(oldest, None)

    def _calls_before(self, agent: _MpmSubagent) -> list[MpmToolCall]:
        """Return the main agent's unclaimed calls from before this one was seen, which cannot be calls of its own."""
        calls = []
        for call in self._unclaimed_calls:
            if call.start.order < agent.first_seen.order and call.parent.span_id == agent.round.run.span_id:
                calls.append(call)
        return calls

    def _claim_call(self, calls: list[MpmToolCall], event: MpmEvent, current: MpmRound) -> MpmToolCall | None:
        """Take the oldest of these Task calls that asked for the event's type of agent."""
        fitting = [call for call in calls if _types_agree(call.start.event.agent_type, event.agent_type)]
        candidates = [call for call in fitting if not call.has_ended]
        if not candidates and event.agent_id:
            # A call that has returned may have left its agent in the background.
            candidates = [call for call in fitting if call.round is current]
        if not candidates:
            return None
        if len(candidates) > 1:
            for call in candidates:
                call.is_ambiguous = True
        self._unclaimed_calls.remove(candidates[0])
        return candidates[0]


def _types_agree(first_type: str, second_type: str) -> bool:
    """Tell whether two types of agent can be the same. An unknown type agrees with any."""
    return first_type == second_type or not first_type or not second_type


def _may_go_on(agent: _MpmSubagent, background_ids: Collection[str]) -> bool:
    """Tell whether an agent that is open at the end of a round may be working in the background."""
    if agent.call is None:
        return agent.first_seen.event.is_forwarded
    return agent.call.has_succeeded or agent.call.start.event.agent_id in background_ids


def _finish(agent: _MpmSubagent, stop: LocatedEvent | None) -> None:
    """Make the subagent's span. Its tool calls have gone out already, with its id as their parent."""
    start = _start_of(agent, stop)
    end = None if stop is None else stop.event
    operation = agent.round.operation(Kind.AGENT, start, end)
    caller = agent.round.run
    run = caller.builder.open_subagent(agent.span_id, operation.start_ns, _name_of(start, end))
    run.attributes |= operation.attributes or {}
    run.summary = operation.summary
    if start is not None and start.text:
        run.prompts.append(start.text)
    if end is not None:
        run.reply = end.text
        if agent.is_in_background:
            run.attributes[names.BACKGROUND] = True
    parent_id = caller.span_id if agent.call is None else agent.call.start.event.span_id(Kind.TOOL)
    run.place_under(Anchor(caller, parent_id), is_guess=agent.is_guess and start is not None)
    run.finish(operation.end_ns, operation.status, operation.timing)
    agent.round.extend_to(max(operation.start_ns, operation.end_ns))


def _start_of(agent: _MpmSubagent, stop: LocatedEvent | None) -> MpmEvent | None:
    """Return the agent's start, or a stand-in with the time of its Task call or of its first work."""
    if agent.has_start:
        return agent.first_seen.event
    earliest = agent.first_seen if agent.call is None else agent.call.start
    if earliest is stop:
        return None
    event = earliest.event
    timing = Timing.UNKNOWN if event.timing is Timing.UNKNOWN else Timing.INFERRED
    return MpmEvent(event.type, event.session, event.key, event.time_ns, timing)


def _name_of(start: MpmEvent | None, stop: MpmEvent | None) -> str:
    for event in (start, stop):
        if event is not None and event.name not in ("", UNKNOWN_NAME):
            return event.name
    return "agent"
