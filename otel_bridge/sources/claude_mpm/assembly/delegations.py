"""Pairs the start and the stop of a subagent, and puts it under the Task call that started it.

The Python hook makes up a start for each Task call, and may post Claude Code's real one too. The shell hook may post
neither. A stop has the real id, which the made-up start lacks.

An agent in the background outlives its call and perhaps its round. Only one with a real id is waited for: any other
whose stop was lost would take the stop of the next agent of its type.
"""

from dataclasses import dataclass

from otel_bridge.assembly.matcher import Matcher
from otel_bridge.assembly.turns import CALL_TIMEOUT, conversation
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.span import Kind, Timing
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_mpm.assembly.events import Event
from otel_bridge.sources.claude_mpm.assembly.spans import Half, Run, session_attributes
from otel_bridge.sources.claude_mpm.assembly.tools import Call

MOST_AGENTS = 1000  # open in one session. Claude Code runs ten at once.
_SAME_HOOK_RUN = 5 * SECOND


@dataclass(slots=True, eq=False)
class _Agent:
    start: Half  # its own, or else the event that first showed it to be running
    has_start: bool
    type: str
    id: str
    run: Run
    call: Call | None = None
    is_guess: bool = False
    has_outlived_a_round: bool = False

    @property
    def is_in_background(self) -> bool:
        return self.has_outlived_a_round or (self.call is not None and self.call.has_returned)

    @property
    def is_in_foreground(self) -> bool:
        return not (self.has_outlived_a_round or (self.call is not None and self.call.has_ended))

    @property
    def span_id(self) -> bytes:
        return self.start.span_id(Kind.AGENT)


class Delegations:
    def __init__(self) -> None:
        self._open: Matcher[_Agent] = Matcher(max_age_ns=None, limit=MOST_AGENTS)
        self._unclaimed: list[Call] = []

    @property
    def idle(self) -> bool:
        return not self._open

    def parent_for(self, start: Half, run: Run, *, delegates: bool) -> tuple[Run, bytes, bool]:
        """The round and the parent of a tool call, and whether that is a guess.

        The main agent waits while a subagent works in the foreground, and does nothing between rounds.
        """
        event = start.event
        if event.agent:
            agent = self._open.get(event.agent) or self._identify(start, run)
            return agent.run, agent.span_id, False
        if self._open and not (delegates or event.is_forwarded):
            working = [agent for agent in self._open.calls() if run.start is None or agent.is_in_foreground]
            if len(working) == 1 and working[0].start.time_ns <= event.time_ns:
                return working[0].run, working[0].span_id, True
        return run, run.span_id, False

    def call_started(self, call: Call) -> None:
        for agent in self._open.calls():
            is_near = abs(agent.start.time_ns - call.start.time_ns) < _SAME_HOOK_RUN
            is_free = agent.has_start and agent.call is None and call.parent_id == agent.run.span_id
            if is_free and is_near and _agree(agent.type, call.start.event.agent_type):
                agent.call = call
                return
        self._unclaimed = [*[each for each in self._unclaimed if not each.has_ended][-MOST_AGENTS:], call]

    def start(self, start: Half, run: Run) -> None:
        event = start.event
        if not event.agent:
            self._add(self._started(start, run))
        elif self._open.get(event.agent):
            run.out.report(Rule.DUPLICATE, start.location, f"this {event.name} subagent had started before")
        else:
            self._identify(start, run, has_start=True)

    def stop(self, stop: Half, run: Run) -> None:
        event = stop.event
        match = self._open.finish(
            id=event.agent, alias=event.alias, fits=lambda agent: _agree(agent.type, event.agent_type)
        )
        if match is not None:
            agent = match.call
            agent.is_guess |= match.guessed
            if agent.has_start and stop.time_ns < agent.start.time_ns:
                run.out.report(Rule.OUT_OF_ORDER, stop.location, f"this {event.name} subagent stops before it starts")
        elif event.is_expected:
            return
        else:
            agent = _Agent(stop, False, event.agent_type, event.agent, run)
        if agent.call is None and not agent.has_start:
            agent.call = self._claim(event, agent.run, without_start=agent)[0]
            agent.is_guess = True
        if agent.call is not None:
            agent.call.agent_ended_ns = stop.time_ns
        elif not agent.has_start:
            run.out.report(
                Rule.END_WITHOUT_START, stop.location, f"this {event.name} subagent has no start or Task call"
            )
        self._emit(agent, stop)

    def close(self, run: Run, *, for_good: bool) -> set[str]:
        """Returns the ids of the agents that go on in the background."""
        background: dict[str, Run] = {}
        for agent in () if for_good else self._open.calls():
            call = agent.call
            goes_on = (
                call.has_returned or call.start.event.agent in background if call else agent.start.event.is_forwarded
            )
            if agent.id and goes_on and run.end_ns - agent.start.time_ns < CALL_TIMEOUT:
                background[agent.id] = agent.run
                agent.has_outlived_a_round = True
        for agent in self._open.close(only=lambda agent: agent.id not in background):
            run.out.report(Rule.START_WITHOUT_END, agent.start.location, "this subagent has no subagent_stop")
            self._emit(agent, None)
        self._unclaimed = [call for call in self._unclaimed if call.run in background.values()]
        return set(background)

    def _started(self, start: Half, run: Run) -> _Agent:
        call, is_guess = self._claim(start.event, run)
        return _Agent(start, True, start.event.agent_type, start.event.agent, call.run if call else run, call, is_guess)

    def _identify(self, half: Half, run: Run, *, has_start: bool = False) -> _Agent:
        """A real id has appeared: that of a made-up start, or of an agent that is new."""
        event = half.event
        agent_type = event.agent_type if has_start else ""
        match = self._open.finish(id=event.agent, fits=lambda agent: _agree(agent.type, agent_type))
        if match is None:
            agent = self._started(half, run) if has_start else _Agent(half, False, "", event.agent, run)
        else:
            agent = match.call
            agent.id = event.agent
            agent.is_guess = True
        self._add(agent)
        return agent

    def _add(self, agent: _Agent) -> None:
        for oldest in self._open.start(agent, agent.start.time_ns, id=agent.id, alias=agent.start.event.alias):
            message = f"over {MOST_AGENTS:,} subagents are open; the oldest is closed as unfinished"
            agent.run.out.report(Rule.OVER_LIMIT, agent.start.location, message)
            self._emit(oldest, None)

    def _claim(self, event: Event, run: Run, without_start: _Agent | None = None) -> tuple[Call | None, bool]:
        """The oldest Task call that asked for this type, and whether another could have been the one.

        A call that has returned may have left its agent in the background.
        """
        fitting = [call for call in self._unclaimed if _agree(call.start.event.agent_type, event.agent_type)]
        if without_start is not None:  # which keeps an agent from being put under a call of its own
            seen = without_start.start.order
            fitting = [call for call in fitting if call.start.order < seen and call.parent_id == run.span_id]
        running = [call for call in fitting if not call.has_ended]
        candidates = running or [call for call in fitting if event.agent and call.run is run]
        if not candidates:
            return None, False
        self._unclaimed.remove(candidates[0])
        if len(candidates) > 1:
            for call in candidates:
                call.had_rivals = True
        return candidates[0], candidates[0].had_rivals

    def _emit(self, agent: _Agent, stop: Half | None) -> None:
        run = agent.run
        start = agent.start if agent.has_start else None
        name = next((half.event.name for half in (start, stop) if half and half.event.name != "unknown"), "agent")
        began = agent.call.start if start is None and agent.call else agent.start
        if start is None and began is not stop:
            start = Half(_stand_in(began.event), began.location)
        span = run.child(Kind.AGENT, name, start, stop, guess=agent.is_guess and start is not None)
        span.span_id = agent.span_id
        span.attributes[names.AGENT_NAME] = name
        if agent.is_in_background and stop is not None:
            span.attributes[names.BACKGROUND] = True
        if agent.call is not None:
            span.parent_id = agent.call.start.span_id(Kind.TOOL)
        span.content = conversation(start and start.event.content, stop and stop.event.content)
        run.emit(span)


def _agree(first_type: str, second_type: str) -> bool:
    return first_type == second_type or not (first_type and second_type)


def _stand_in(event: Event) -> Event:
    """For a start that was not posted: the time and the session of another event."""
    timing = Timing.UNKNOWN if event.timing is Timing.UNKNOWN else Timing.INFERRED
    return Event(event.step, event.session, event.key, event.time_ns, timing, attributes=session_attributes(event))
