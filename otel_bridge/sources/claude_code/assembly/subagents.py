"""This module follows subagents, and finds the call that started each.

The link comes from the sidecar file, the call's result, a progress row or a notification, whichever is first. Where
there is none, a subagent goes under the call that has its prompt, or else into the round of its time, as a guess.
"""

from typing import Any

from otel_bridge.assembly.builder import INTERRUPTED, SUCCESS, AgentRun, Anchor, EndStatus
from otel_bridge.assembly.fields import text
from otel_bridge.model import ids, names
from otel_bridge.model.span import Kind, Link, Outcome
from otel_bridge.sources.claude_code.assembly.calls import PendingCall
from otel_bridge.sources.claude_code.assembly.conversation import Conversation
from otel_bridge.sources.claude_code.assembly.helpers import helper_name
from otel_bridge.sources.claude_code.assembly.launches import WORKFLOW_TOOL, Launches, SpawningCall
from otel_bridge.sources.claude_code.assembly.prompts import TaskNotification, teammate_text
from otel_bridge.sources.claude_code.assembly.rows import UNLOGGED_PROMPT, AgentMeta, TranscriptRow, load_object
from otel_bridge.sources.claude_code.assembly.scope import SessionScope
from otel_bridge.sources.claude_common.tools import SHELL_TOOLS, SPAWNING_TOOLS

_AGENT_TOOLS = SPAWNING_TOOLS | {"SendMessage", "Skill", WORKFLOW_TOOL}  # Their results may name subagents.
_NOTIFIED_STATUS = {"failed": EndStatus(Outcome.ERROR, "agent_error"), "killed": INTERRUPTED, "stopped": INTERRUPTED}

# A checkpoint is written after every round, so it names only this many subagents and background commands, the latest.
_MOST_SAVED = 200


class SubagentState:
    """A subagent has one conversation, and one run for each time that it is started or revived."""

    def __init__(self, agent_id: str, scope: SessionScope, subagents: "Subagents") -> None:
        self.id = agent_id
        self.meta = AgentMeta()
        self.has_file = False
        self.workflow_id = ""
        self.is_teammate = False
        self.conversation = Conversation(scope, subagents, self._run_for_work)
        self.run: AgentRun | None = None  # This is the current or last run, which the next three fields describe.
        self.prompt_hash = 0
        self.call: SpawningCall | None = None
        self.round_at_start: AgentRun | None = None
        self.next_call: SpawningCall | None = None  # It starts a run whose rows have not come yet.
        self._subagents = subagents

    @property
    def is_running(self) -> bool:
        return self.run is not None and not self.run.closed

    def _run_for_work(self, row: TranscriptRow, time_ns: int) -> AgentRun:
        return self.run or self._subagents.open_run(self, row, time_ns, "")


class Subagents:
    """This holds the subagents of one session, and watches all tool calls for those that start one."""

    def __init__(self, scope: SessionScope) -> None:
        self.call_anchors: dict[str, Anchor] = {}  # This has every tool call, by its key.
        self.launches = Launches()
        self._scope = scope
        self._by_id: dict[str, SubagentState] = {}
        self._by_row_uuid: dict[str, SubagentState] = {}
        self._active: dict[str, SubagentState] = {}
        self._spawning_calls: dict[str, SpawningCall] = {}
        self._background_commands: dict[str, Anchor] = {}  # Each is here under its task id and its call id.

    def active(self) -> list[SubagentState]:
        """Return those with unfinished work, newest first, so that each comes before the one that started it."""
        return list(reversed(self._active.values()))

    def activate(self, agent: SubagentState) -> None:
        self._active[agent.id] = agent

    def find(self, agent_id: str) -> SubagentState | None:
        return self._by_id.get(agent_id)

    def get(self, agent_id: str) -> SubagentState:
        """Return the subagent with this id, which is added if it is new."""
        agent = self._by_id.get(agent_id)
        if agent is None:
            agent = SubagentState(agent_id, self._scope, self)
            self._by_id[agent_id] = agent
        return agent

    def get_inline(self, row: TranscriptRow) -> SubagentState:
        """Return the subagent of a row of version 1.0, which is in the main file and names only the row before it."""
        agent = self._by_row_uuid.get(row.parent_uuid or "") or self.get(row.uuid or "")
        if row.uuid:
            self._by_row_uuid[row.uuid] = agent
        return agent

    def declare(self, agent_id: str, meta: AgentMeta | None, workflow_id: str) -> None:
        """Note that a subagent has a file of its own, and perhaps a sidecar."""
        agent = self.get(agent_id)
        agent.has_file = True
        agent.workflow_id = workflow_id
        if meta is not None:
            agent.meta = meta
            self._place_by_sidecar(agent)

    def open_run(self, agent: SubagentState, row: TranscriptRow, time_ns: int, prompt: str) -> AgentRun:
        """Start a subagent's next run at its first row."""
        builder = self._scope.builder
        span_id = ids.span_id("agent", agent.id, row.uuid or str(time_ns))
        run = builder.open_subagent(span_id, time_ns)
        run.start_is_known = row.type == "user" and row.subtype != UNLOGGED_PROMPT
        unwrapped = teammate_text(prompt)
        agent.is_teammate = agent.is_teammate or unwrapped != prompt
        prompt = unwrapped
        if prompt:
            run.add_prompt(prompt, time_ns, "agent")
        if agent.id != row.uuid:  # Version 1.0 has no ids, so the uuid of the first row stands in for one.
            run.attributes[names.AGENT_ID] = agent.id
        agent.run = run
        agent.prompt_hash = hash(prompt)
        agent.round_at_start = builder.last_round
        agent.conversation.start_turn(time_ns)
        self.activate(agent)
        if agent.next_call is not None:
            self._place(agent, agent.next_call)
            agent.next_call = None
        self._place_by_sidecar(agent)
        if (name := helper_name(agent.id)) and builder.last_round is not None:
            agent.meta.agent_type = name
            self._place_in_background(agent, SpawningCall(builder.last_round.anchor))
        if not builder.claim(span_id):
            # This is a copy. It makes no span, but any new work in it needs a trace.
            self._place_by_guess(agent, run)
            run.closed = True
        return run

    def tie_to_call(self, agent_id: str, call_id: str) -> SubagentState:
        """Take evidence that a call started a subagent's current run or, if none is open, its next."""
        agent = self.get(agent_id)
        call = self._spawning_calls.get(call_id)
        if call is None:
            return agent
        if agent.call is not None and agent.call.anchor.span_id == call.anchor.span_id:
            return agent
        if agent.is_running:
            self._place(agent, call)
        else:
            agent.next_call = call
        return agent

    def call_opened(self, call: PendingCall) -> None:
        anchor = call.anchor
        self.call_anchors[call.key] = anchor
        if call.name not in _AGENT_TOOLS:
            return
        arguments = call.arguments
        prompt = text(arguments, "prompt")
        self._spawning_calls[call.key] = SpawningCall(
            anchor,
            text(arguments, "subagent_type"),
            text(arguments, "description", "summary"),
            hash(prompt) if prompt else None,
        )
        for agent in self.active():
            self._place_by_sidecar(agent)

    def call_ending(self, call: PendingCall, row: TranscriptRow | None, status: EndStatus, time_ns: int) -> None:
        if call.name in SHELL_TOOLS:
            if row is not None and call.arguments.get("run_in_background"):
                task_id = text(load_object(row.tool_use_result), "backgroundTaskId")
                self._background_commands[call.key] = call.anchor
                self._background_commands[task_id] = call.anchor
        elif call.name in _AGENT_TOOLS:
            self._spawning_call_ending(call, row, status, time_ns)

    def notified(self, notification: TaskNotification, time_ns: int) -> Link | None:
        """Finish the subagent that a notification is about, if any. Return a link to the work that has ended."""
        agent = self.find(notification.task_id)
        if workflow := self.launches.of_task(notification.task_id):
            for member in self._running_under(workflow):
                # The workflow's status is also that of an agent which was still at work.
                status = SUCCESS if member.conversation.is_settled else _NOTIFIED_STATUS.get(notification.status)
                self.finish(member, status or SUCCESS)
            return _woken_by(workflow.anchor)
        if agent is None or agent.run is None:
            return _woken_by(self._background_call(notification))
        # The same notification is recorded up to three times, and the subagent may have been revived since.
        if agent.is_running and agent.run.start_ns <= time_ns:
            self.tie_to_call(agent.id, notification.call_id)
            if self._may_have_started(notification.call_id, agent.run):
                agent.run.attributes[names.BACKGROUND] = True
                self.finish(agent, _NOTIFIED_STATUS.get(notification.status, SUCCESS), time_ns)
        return _woken_by(agent.run.anchor)

    def message_from(self, name: str) -> Link | None:
        """Return a link to the teammate whose message has arrived, or else to the call that spawned it."""
        call = self.launches.of_teammate(name)
        if call is None:
            return None
        for agent in self._running_under(call):
            if agent.run is not None:
                return _woken_by(agent.run.anchor)
        return _woken_by(call.anchor)

    def finish(self, agent: SubagentState, reported: EndStatus | None = None, reported_ns: int | None = None) -> None:
        """End a subagent's run. `reported` and `reported_ns` are how and when its caller saw it end."""
        self._active.pop(agent.id, None)
        run = agent.run
        if run is None:
            return
        self._place_by_guess(agent, run)
        conversation = agent.conversation
        if reported is not None and conversation.stated_end is None:
            if reported.outcome in (Outcome.INTERRUPTED, Outcome.DENIED):
                conversation.stated_end = INTERRUPTED
            elif reported is not SUCCESS or not conversation.calls:
                conversation.stated_end = reported
        status = conversation.close_turn(run)
        if run.kind is not Kind.AGENT or run.closed:
            return
        if agent.call is not None:
            agent.meta.agent_type = agent.meta.agent_type or agent.call.agent_type
            run.summary = agent.call.description or run.summary
        else:
            agent.meta.agent_type = agent.meta.agent_type or ""
            run.summary = agent.meta.description or run.summary
        run.agent_name = agent.meta.agent_type
        stop_ns = self._scope.hooks.agent_stop(agent.id, conversation.last_ns, reported_ns)
        run.finish(stop_ns or conversation.last_ns, status)

    def save(self) -> dict[str, Any]:
        agents = []
        for agent in self._by_id.values():
            if agent.run is not None and agent.run.known_trace_id:
                call = agent.call.anchor.save() if agent.call else None
                agents.append((agent.id, [agent.run.anchor.save(), call]))
        commands = []
        for key, anchor in self._background_commands.items():
            if anchor.run.known_trace_id:
                commands.append((key, anchor.save()))
        return {
            "agents": dict(agents[-_MOST_SAVED:]),
            "tasks": dict(commands[-2 * _MOST_SAVED :]),
            "launches": self.launches.save(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        builder = self._scope.builder
        self.launches.restore(saved.get("launches", {}), builder)
        for agent_id, (run, call) in saved["agents"].items():
            agent = self.get(agent_id)
            agent.run = builder.restore_anchor(run).run
            agent.call = SpawningCall(builder.restore_anchor(call)) if call else None
        for key, call in saved["tasks"].items():
            self._background_commands[key] = builder.restore_anchor(call)

    def _spawning_call_ending(
        self, call: PendingCall, row: TranscriptRow | None, status: EndStatus, time_ns: int
    ) -> None:
        """End the call's subagent with it, unless that goes on in the background."""
        result = load_object(row.tool_use_result) if row else {}
        if self.launches.add(self._spawning_calls[call.key], result, time_ns):
            if teammate_id := text(result, "agentId"):
                self.tie_to_call(teammate_id, call.key)
            for each in self.active():
                self._place_by_sidecar(each)
            return
        revived_id = text(result, "resumedAgentId", "revivedAgentId")
        agent_id = revived_id
        if not agent_id and call.name != "SendMessage":  # A message to a running subagent starts nothing.
            agent_id = text(result, "agentId")
        agent = self.tie_to_call(agent_id, call.key) if agent_id else self._unnamed_agent_of(call)
        if agent is None or agent.run is None or agent.run.parent_id != call.span_id:
            return
        if revived_id or result.get("isAsync") or result.get("status") == "async_launched":
            agent.run.attributes[names.BACKGROUND] = True
        elif row is not None or agent.conversation.last_ns <= time_ns:
            self.finish(agent, status, time_ns)
            call.run.include_totals_of(agent.run)

    def _unnamed_agent_of(self, call: PendingCall) -> SubagentState | None:
        """Find the subagent of a call whose result names none: it failed, never ended, or comes from version 1.0."""
        running = [agent for agent in self._active.values() if agent.is_running]
        for agent in running:
            if agent.run is not None and agent.run.parent_id == call.span_id:
                return agent
        if call.name in SPAWNING_TOOLS:
            spawning = self._spawning_calls[call.key]
            for agent in running:
                if agent.prompt_hash == spawning.prompt_hash and self._place(agent, spawning, is_guess=True):
                    return agent
        return None

    def _background_call(self, notification: TaskNotification) -> Anchor | None:
        """Find the call whose work has ended, where that is no subagent."""
        commands = self._background_commands
        call_id = notification.call_id
        return commands.get(notification.task_id) or commands.get(call_id) or self.call_anchors.get(call_id)

    def _may_have_started(self, call_id: str, run: AgentRun) -> bool:
        """Say whether nothing speaks against this call having started this run."""
        call = self._spawning_calls.get(call_id)
        return call is None or run.parent_id in (b"", call.anchor.span_id)

    def _place(self, agent: SubagentState, call: SpawningCall, *, is_guess: bool = False) -> bool:
        """Put a subagent's run under a call, and say whether that was possible."""
        if agent.run is None or not agent.run.place_under(call.anchor, is_guess=is_guess):
            return False
        agent.call = call
        return True

    def _place_by_sidecar(self, agent: SubagentState) -> None:
        # The sidecar names the first call even after a revival, so it is good only for the first run.
        if agent.call is None and agent.is_running:
            call = self._spawning_calls.get(agent.meta.tool_use_id or "")
            if call is not None:
                self._place(agent, call)
        if agent.is_running and (launch := self._launch_of(agent)):
            self._place_in_background(agent, launch)

    def _launch_of(self, agent: SubagentState) -> SpawningCall | None:
        """Return the call that launched a subagent as a part of a workflow or as a teammate."""
        if agent.workflow_id:
            return self.launches.of_workflow(agent.workflow_id)
        # Older sidecars have a teammate's name as its type.
        name = agent.meta.name or (agent.meta.agent_type if agent.is_teammate else None)
        return self.launches.of_teammate(name) if name else None

    def _place_in_background(self, agent: SubagentState, call: SpawningCall) -> None:
        self._place(agent, call)
        if agent.run is not None and agent.run.parent_id == call.anchor.span_id:
            agent.run.attributes[names.BACKGROUND] = True

    def _running_under(self, call: SpawningCall) -> list[SubagentState]:
        running = [agent for agent in self.active() if agent.is_running]
        return [agent for agent in running if agent.run is not None and agent.run.parent_id == call.anchor.span_id]

    def _place_by_guess(self, agent: SubagentState, run: AgentRun) -> None:
        """Place a run that cannot wait for evidence any longer, in the likeliest place that there is."""
        if run.is_placed:
            return
        candidates = [self._last_call_with_prompt(agent.prompt_hash), agent.call]
        if agent.round_at_start is not None:
            candidates.append(SpawningCall(agent.round_at_start.anchor))
        for call in candidates:
            if call is not None and self._place(agent, call, is_guess=True):
                return
        run.place_alone(ids.trace_id("agent", run.span_id.hex()))

    def _last_call_with_prompt(self, prompt_hash: int) -> SpawningCall | None:
        for call in reversed(self._spawning_calls.values()):
            if call.prompt_hash == prompt_hash:
                return call
        return None


def _woken_by(anchor: Anchor | None) -> Link | None:
    if anchor is None or not anchor.run.known_trace_id:
        return None
    return Link(anchor.run.known_trace_id, anchor.span_id, "woken_by")
