"""Subagents, and which call started each.

The link comes from the sidecar file, the call's result, a progress row or a notification, whichever is first. Where
there is none, an agent goes under the call that has its prompt, or else into the round of its time, marked as a guess.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from otel_bridge.assembly.fields import text
from otel_bridge.model import ids, names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import GUESS, Kind, Link, Outcome
from otel_bridge.sources.claude_code.assembly.calls import AGENT_TOOLS, SUCCESS, Call, Ending
from otel_bridge.sources.claude_code.assembly.hook_rows import UNLOGGED_PROMPT
from otel_bridge.sources.claude_code.assembly.prompts import Notification
from otel_bridge.sources.claude_code.assembly.rows import AgentMeta, TranscriptRow, load_object
from otel_bridge.sources.claude_code.assembly.runs import Anchor, Run
from otel_bridge.sources.claude_code.assembly.scope import Scope
from otel_bridge.sources.claude_code.assembly.thread import INTERRUPTED, CallWatcher, Thread
from otel_bridge.sources.claude_common.tools import SHELL_TOOLS, SPAWNING_TOOLS

_REMEMBERED = 2000
_SAVED = 200
_STATUS = {"failed": Ending(Outcome.ERROR, "agent_error"), "killed": INTERRUPTED, "stopped": INTERRUPTED}


class Claim(NamedTuple):
    """A call that starts or revives an agent."""

    anchor: Anchor
    agent_type: str = ""
    description: str = ""
    prompt: int = 0  # a hash


class Agent:
    def __init__(self, agent_id: str, scope: Scope, watcher: CallWatcher, open_run: "OpenRun") -> None:
        self.id = agent_id
        self.meta = AgentMeta()
        self.has_file = False
        self.run: Run | None = None
        self.thread = Thread(scope, watcher, lambda row, time_ns: self.run or open_run(self, row, time_ns, ""))
        self.prompt = 0
        self.claim: Claim | None = None  # of the current or last run
        self.next_claim: Claim | None = None  # of a run whose rows have not come yet
        self.round: Anchor | None = None  # under way when the run began

    @property
    def running(self) -> bool:
        return self.run is not None and not self.run.closed


OpenRun = Callable[[Agent, TranscriptRow, int, str], Run]


class Agents:
    def __init__(self, scope: Scope, current_round: Callable[[], Run | None]) -> None:
        self.scope = scope
        self.anchors: Recent[str, Anchor] = Recent(_REMEMBERED)  # of all recent calls, by id
        self._current_round = current_round
        self._agents: Recent[str, Agent] = Recent(_REMEMBERED * 5)
        self._active: dict[Agent, None] = {}
        self._claims: Recent[str, Claim] = Recent(_REMEMBERED)  # by call id
        self._tasks: Recent[str, Anchor] = Recent(_SAVED)  # background commands, by task id and call id
        self._inline: Recent[str, Agent] = Recent(_REMEMBERED)  # by row uuid

    def __iter__(self) -> Iterator[Agent]:
        """Those with unfinished work, newest first, so that an agent comes before the one that started it."""
        return iter(list(reversed(self._active)))

    def __bool__(self) -> bool:
        return bool(self._active)

    def get(self, agent_id: str) -> Agent:
        agent = self._agents.get(agent_id)
        if agent is None:
            agent = Agent(agent_id, self.scope, self, self.open_run)
        self._agents[agent_id] = agent
        return agent

    def find(self, agent_id: str) -> Agent | None:
        return self._agents.get(agent_id)

    def inline(self, row: TranscriptRow) -> Agent:
        """Version 1.0 keeps subagents in the main file, tied together only by `parentUuid`."""
        agent = self._inline.get(row.parent_uuid or "") or self.get(row.uuid or "")
        if row.uuid:
            self._inline[row.uuid] = agent
        return agent

    def declare(self, agent_id: str, meta: AgentMeta | None) -> None:
        agent = self.get(agent_id)
        agent.has_file = True
        if meta is not None:
            agent.meta = meta
            self._place_by_meta(agent)

    def activate(self, agent: Agent) -> None:
        self._active[agent] = None

    def open_run(self, agent: Agent, row: TranscriptRow, time_ns: int, prompt: str) -> Run:
        span_id = ids.span_id("agent", agent.id, row.uuid or str(time_ns))
        agent.run = run = Run(self.scope, Kind.AGENT, span_id, time_ns, location=self.scope.location)
        run.start_is_known = row.type == "user" and row.subtype != UNLOGGED_PROMPT
        agent.prompt = hash(prompt)
        current = self._current_round()
        agent.round = Anchor(current, current.span_id) if current else None
        agent.thread.start_turn(time_ns)
        if prompt:
            run.add_prompt(prompt, time_ns, "agent")
        if agent.id != row.uuid:
            run.attributes[names.AGENT_ID] = agent.id
        self.activate(agent)
        if agent.next_claim is not None:
            claim = agent.next_claim
            agent.next_claim = None
            self._place(agent, claim)
        self._place_by_meta(agent)
        if not self.scope.is_new(span_id):
            self._place_as_best_we_can(agent, run)
            run.closed = True
        return run

    def claim(self, agent_id: str, call_id: str) -> Agent:
        agent = self.get(agent_id)
        claim = self._claims.get(call_id)
        if claim is not None and not (agent.claim and agent.claim.anchor.span_id == claim.anchor.span_id):
            if agent.running:
                self._place(agent, claim)
            else:
                agent.next_claim = claim
        return agent

    def call_opened(self, call: Call) -> None:
        self.anchors[call.id] = call.anchor
        if call.name in AGENT_TOOLS:
            arguments = call.arguments
            self._claims[call.id] = Claim(
                call.anchor,
                text(arguments, "subagent_type"),
                text(arguments, "description", "summary"),
                hash(text(arguments, "prompt") or None),
            )
            for agent in self:
                self._place_by_meta(agent)

    def call_ending(self, call: Call, row: TranscriptRow | None, ending: Ending, time_ns: int) -> None:
        if call.name in SHELL_TOOLS:
            if row is not None and call.arguments.get("run_in_background"):
                task_id = text(load_object(row.tool_use_result), "backgroundTaskId")
                self._tasks[call.id] = self._tasks[task_id] = call.anchor
            return
        claim = self._claims.get(call.id) if call.name in AGENT_TOOLS else None
        if claim is None:
            return
        result = load_object(row.tool_use_result) if row else {}
        revived = text(result, "resumedAgentId", "revivedAgentId")
        agent_id = revived or ("" if call.name == "SendMessage" else text(result, "agentId"))
        agent = self.claim(agent_id, call.id) if agent_id else self._agent_of(call, claim)
        if agent is None or agent.run is None or agent.run.parent_id != call.span_id:
            return
        if revived or result.get("isAsync") or result.get("status") == "async_launched":
            agent.run.attributes[names.BACKGROUND] = True
        elif row is not None or not agent.thread.last_ns > time_ns:
            self.finish(agent, ending, time_ns)
            call.run.totals.merge(agent.run.totals)

    def notified(self, notification: Notification, time_ns: int) -> Link | None:
        """Finish the agent that the notification is about. Returns a link to the work that has ended."""
        agent = self.find(notification.task_id)
        if agent is not None and agent.run is not None:
            # The same notification is recorded up to three times, and the agent may have been revived since.
            if agent.running and agent.run.start_ns <= time_ns:
                self.claim(agent.id, notification.call_id)
                if notification.call_id not in self._claims or self._started_by(agent, notification.call_id):
                    agent.run.attributes[names.BACKGROUND] = True
                    self.finish(agent, _STATUS.get(notification.status, SUCCESS), time_ns)
            anchor: Anchor | None = Anchor(agent.run, agent.run.span_id)
        else:
            call_id = notification.call_id
            anchor = self._tasks.get(notification.task_id) or self._tasks.get(call_id) or self.anchors.get(call_id)
        return Link(anchor.run.trace, anchor.span_id, "woken_by") if anchor and anchor.run.trace else None

    def finish(self, agent: Agent, reported: Ending | None = None, time_ns: int = 2**63) -> None:
        """`reported` is how the caller saw it end."""
        self._active.pop(agent, None)
        run = agent.run
        thread = agent.thread
        if run is None:
            return
        self._place_as_best_we_can(agent, run)
        if reported is not None and thread.ending is None:
            if reported.outcome in (Outcome.INTERRUPTED, Outcome.DENIED):
                thread.ending = INTERRUPTED
            elif reported is not SUCCESS or not thread.calls:
                thread.ending = reported
        ending = thread.wind_up(run)
        if run.kind is Kind.AGENT and not run.closed:
            claim = agent.claim
            agent.meta.agent_type = run.subject = agent.meta.agent_type or (claim.agent_type if claim else "")
            run.summary = (claim.description if claim else agent.meta.description) or run.summary
            stop_ns = self.scope.hooks.agent_stop(agent.id, thread.last_ns, time_ns)
            run.finish(stop_ns or thread.last_ns, *ending)

    def save(self) -> dict[str, Any]:
        agents = [(key, agent) for key, agent in self._agents.items() if agent.run and agent.run.trace][-_SAVED:]
        return {
            "agents": {
                key: [Anchor(agent.run, agent.run.span_id).as_text(), agent.claim and agent.claim.anchor.as_text()]
                for key, agent in agents
                if agent.run
            },
            "tasks": {key: anchor.as_text() for key, anchor in self._tasks.items() if anchor.run.trace},
        }

    def restore(self, saved: dict[str, Any]) -> None:
        for key, (run, call) in saved["agents"].items():
            agent = self.get(key)
            agent.run = Anchor.from_text(self.scope, run).run
            agent.claim = Claim(Anchor.from_text(self.scope, call)) if call else None
        for key, call in saved["tasks"].items():
            self._tasks[key] = Anchor.from_text(self.scope, call)

    def _started_by(self, agent: Agent, call_id: str) -> bool:
        claim = self._claims.get(call_id)
        return agent.run is None or claim is None or agent.run.parent_id in (b"", claim.anchor.span_id)

    def _agent_of(self, call: Call, claim: Claim) -> Agent | None:
        """For a call that failed, never ended, or comes from version 1.0: its result names no agent."""
        running = [agent for agent in reversed(list(self)) if agent.run and agent.running]
        for agent in running:
            if agent.run and agent.run.parent_id == call.span_id:
                return agent
        if call.name in SPAWNING_TOOLS:
            for agent in running:
                if agent.prompt == claim.prompt and self._place(agent, claim, guess=True):
                    return agent
        return None

    def _place_by_meta(self, agent: Agent) -> None:
        # The sidecar keeps the first call, also after a revival.
        if agent.claim is None and agent.running and (claim := self._claims.get(agent.meta.tool_use_id or "")):
            self._place(agent, claim)

    def _place(self, agent: Agent, claim: Claim, *, guess: bool = False) -> bool:
        if agent.run is None or not agent.run.place_under(claim.anchor):
            return False
        agent.claim = claim
        if guess:
            agent.run.attributes[names.MATCH] = GUESS
        return True

    def _place_as_best_we_can(self, agent: Agent, run: Run) -> None:
        if run.placed:
            return
        same_prompt = [claim for _, claim in self._claims.items() if claim.prompt == agent.prompt]
        for claim in (*same_prompt[-1:], agent.claim, Claim(agent.round) if agent.round else None):
            if claim is not None and self._place(agent, claim, guess=True):
                return
        run.place_alone(ids.trace_id("agent", run.span_id.hex()))
