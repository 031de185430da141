"""This module reads the files of subagents, and puts each under the call that started it.

A call names its subagent only when it has ended, and older versions never do. Until then, the task's text and the time
link the two. A link that no id has confirmed is marked as a guess.
"""

from otel_bridge.assembly.builder import SUCCESS, UNFINISHED, AgentRun, Anchor, Compaction, EndStatus
from otel_bridge.assembly.fields import text
from otel_bridge.model import names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import GUESS, Outcome
from otel_bridge.sources.gemini_cli.assembly.calls import RecordedCall, ToolCalls
from otel_bridge.sources.gemini_cli.assembly.conversation import Conversation
from otel_bridge.sources.gemini_cli.assembly.hook_runs import HookRuns
from otel_bridge.sources.gemini_cli.assembly.messages import MessageReader, Prompt
from otel_bridge.sources.gemini_cli.assembly.records import ChatRecord
from otel_bridge.sources.gemini_cli.assembly.scope import SessionScope
from otel_bridge.sources.gemini_cli.assembly.tools import SPAWNING_TOOLS, may_spawn

_TASK_FIELDS = ("prompt", "objective", "question", "request", "query", "task")


class Subagent:
    """Takes the messages of one subagent. All of its file is one run."""

    def __init__(self, scope: SessionScope, calls: ToolCalls, agent_id: str, start_ns: int) -> None:
        self.id = agent_id
        self.task = ""
        self.run = scope.builder.open_subagent(scope.span_id("agent", agent_id), start_ns)
        self.run.attributes[names.AGENT_ID] = agent_id
        self.work = Conversation(scope, calls, self.run, start_ns)
        self.conversation: Conversation | None = self.work
        self.reader = MessageReader(scope, self)
        self._scope = scope

    def add_prompt(self, prompt: Prompt) -> None:
        if not self.task:
            self.task = prompt.text
            self.run.add_prompt(prompt.text, prompt.time_ns, "agent")
        self.work.add_request(prompt.time_ns)

    def add_compaction(self, message_id: str, time_ns: int) -> None:
        span_id = self._scope.span_id("compaction", message_id)
        self.work.add_compaction(Compaction(span_id, self.work.end_ns, time_ns, trigger="auto"))

    def add_response(self, message: ChatRecord, time_ns: int, location: Location) -> None:
        self.work.add_response(message, time_ns, location)

    def add_results(self, message: ChatRecord, time_ns: int) -> None:
        self.work.add_results(message, time_ns)

    def add_notice(self, kind: str, text: str, time_ns: int) -> None:
        self.work.add_notice(kind, text, time_ns)

    def has_task_of(self, call: RecordedCall) -> bool:
        task = text(call.arguments(), *_TASK_FIELDS)
        return bool(task) and task in self.task

    def finish(self, status: EndStatus | None = None, ended_ns: int = 0) -> int:
        """Make the run's span and return its end. Without a `status` from its call, its own records decide."""
        self.reader.release_prompt()
        own_status = self.work.end(ended_ns)
        if status is None or status is UNFINISHED:
            status = own_status or UNFINISHED
        # A failed request leaves no record, so the run has lasted until its call ended.
        end_ns = self.work.end_ns if status is SUCCESS else max(self.work.end_ns, ended_ns)
        self.run.finish(end_ns, status)
        return end_ns


class Subagents:
    """Holds the subagents of one session."""

    def __init__(self, scope: SessionScope, hook_runs: HookRuns) -> None:
        self.calls = ToolCalls(scope, hook_runs, self)
        self.running: dict[str, Subagent] = {}
        self._scope = scope
        self._finished: dict[str, Subagent] = {}

    def feed(self, agent_id: str, record: ChatRecord, time_ns: int, location: Location) -> Subagent | None:
        """Take a record of a subagent's file, and return that subagent unless it has no message yet."""
        agent = self.running.get(agent_id) or self._finished.get(agent_id)
        if agent is None:
            if not record.type:
                return None
            agent = self.running[agent_id] = Subagent(self._scope, self.calls, agent_id, time_ns)
        agent.reader.feed(record, time_ns, location)
        return agent

    def place_early(self, agent: Subagent, caller: Conversation) -> None:
        """Put a subagent under the only open call that has its task, so that its spans need not wait for its end."""
        calls = [call for call in caller.open_calls.values() if may_spawn(call.record.name) and agent.has_task_of(call)]
        if len(calls) == 1 and not any(other.run.parent_id == calls[0].span_id for other in self.running.values()):
            agent.run.place_under(Anchor(caller.run, calls[0].span_id))

    def finish_for(self, run: AgentRun, call: RecordedCall, status: EndStatus) -> int | None:
        """Finish the subagent of a call under it, and return when that ended. Return None if the call has none."""
        named = call.record.agent_id
        agent = self.running.get(named) if named else self._likely_agent(run, call)
        if agent is None:
            return None
        agent.run.place_under(Anchor(run, call.span_id))
        if not named or agent.run.parent_id != call.span_id:
            agent.run.attributes[names.MATCH] = GUESS
        is_general = call.record.name in SPAWNING_TOOLS
        agent.run.agent_name = text(call.arguments(), "agent_name") if is_general else call.record.name
        # The run was not refused, even if its call has the outcome `denied`.
        end_ns = self._finish(agent, None if status.outcome is Outcome.DENIED else status, call.end_ns)
        run.include_totals_of(agent.run)
        return end_ns

    def of_round(self, run: AgentRun) -> list[Subagent]:
        """Return the subagents that have begun in a round and have not ended by themselves."""
        agents = self.running.values()
        return [agent for agent in agents if agent.run.start_ns >= run.start_ns and agent.work.ending is not SUCCESS]

    def finish_under_round(self, agent: Subagent, run: AgentRun, ended_ns: int) -> int:
        """Finish a subagent whose call was never recorded, and return when it ended."""
        agent.run.place_under(run.anchor, is_guess=True)
        end_ns = self._finish(agent, None, ended_ns)
        run.include_totals_of(agent.run)
        return end_ns

    def finish_alone(self, agent: Subagent) -> None:
        """Finish a subagent that no call has started, such as the one that collects memories in the background."""
        if not agent.run.is_placed:
            agent.run.place_alone(self._scope.trace_id("agent", agent.id))
        self._finish(agent, None, 0)

    def _likely_agent(self, run: AgentRun, call: RecordedCall) -> Subagent | None:
        candidates = []
        for agent in self.running.values():
            if agent.run.parent_id == call.span_id:
                return agent
            has_begun_within = agent.run.start_ns >= call.start_ns
            if call.record.has_ended and agent.run.start_ns > call.end_ns:
                has_begun_within = False
            if has_begun_within and not agent.run.is_placed and agent.run is not run:
                agent.reader.release_prompt()
                candidates.append(agent)
        return next((agent for agent in candidates if agent.has_task_of(call)), candidates[0] if candidates else None)

    def _finish(self, agent: Subagent, status: EndStatus | None, ended_ns: int) -> int:
        self._finished[agent.id] = self.running.pop(agent.id)
        return agent.finish(status, ended_ns)
