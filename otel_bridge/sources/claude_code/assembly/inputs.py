"""This module decides what the input of an agent does: it may end a call, begin a round or a subagent, or join one."""

from collections.abc import Callable

from otel_bridge.assembly.builder import AgentRun
from otel_bridge.model.span import Kind, Link
from otel_bridge.sources.claude_code.assembly.conversation import Conversation
from otel_bridge.sources.claude_code.assembly.helpers import COMPACTOR_PREFIX
from otel_bridge.sources.claude_code.assembly.prompt_queue import PromptQueue
from otel_bridge.sources.claude_code.assembly.prompts import (
    NOTIFICATION_TAGS,
    InputRole,
    UserInput,
    classify,
    notifications,
    senders,
    typed_text,
)
from otel_bridge.sources.claude_code.assembly.recorded_hooks import RecordedHooks
from otel_bridge.sources.claude_code.assembly.rounds import RoundPrompt, Rounds
from otel_bridge.sources.claude_code.assembly.rows import (
    RowMessage,
    TranscriptRow,
    load_text,
)
from otel_bridge.sources.claude_code.assembly.scope import SessionScope
from otel_bridge.sources.claude_code.assembly.side_calls import SideCalls
from otel_bridge.sources.claude_code.assembly.subagents import Subagents, SubagentState

_WARMUP_PROMPT = "Warmup"


class AgentInputs:
    """Takes the results, prompts and notifications of one session. `begin_round` opens the round of a prompt."""

    def __init__(
        self,
        scope: SessionScope,
        rounds: Rounds,
        subagents: Subagents,
        side_calls: SideCalls,
        recorded_hooks: RecordedHooks,
        begin_round: Callable[[RoundPrompt], None],
    ) -> None:
        self._scope = scope
        self._rounds = rounds
        self._subagents = subagents
        self._side_calls = side_calls
        self._recorded_hooks = recorded_hooks
        self._begin_round = begin_round
        self._queue = PromptQueue()

    def add_user_row(
        self,
        row: TranscriptRow,
        message: RowMessage,
        agent: SubagentState | None,
        conversation: Conversation,
        time_ns: int,
    ) -> None:
        """Take the results in a user row, and then its text."""
        if row.permission_mode:
            self._scope.permission_mode = row.permission_mode
        if row.slug:
            self._scope.plans.slug = row.slug
        has_result = False
        if isinstance(message.content, list):
            texts = []
            for block in message.content:
                if block.type == "tool_result":
                    has_result = True
                    if block.is_error:
                        self._recorded_hooks.add_failed_result(row, block, conversation, time_ns)
                    conversation.add_result(row, block, time_ns)
                elif block.text:
                    texts.append(block.text)
            if has_result and not texts:
                return
            text = typed_text(texts)
        else:
            text = message.content or ""
        said = classify(row, text)
        if said.role is InputRole.STOP_FEEDBACK:
            self._recorded_hooks.add_stop_feedback(row, text, agent, time_ns)
        if said.role is InputRole.INTERRUPT:
            if self._open_run(agent) is not None:
                conversation.interrupt(time_ns)
        elif has_result:
            if said.role is InputRole.PROMPT and not text.startswith("<"):
                self.add_prompt_in_mid_round(text, agent, time_ns)
        elif agent is not None:
            self._subagent_input(agent, row, said, text, time_ns)
        else:
            links = self._take_notifications(text, time_ns)
            self._main_input(RoundPrompt(row, said, time_ns, links))

    def _main_input(self, prompt: RoundPrompt) -> None:
        rounds = self._rounds
        role = prompt.input.role
        if role is InputRole.PROMPT:
            if not rounds.join(prompt):
                self._begin_round(prompt)
        elif role is InputRole.REFUSAL:
            rounds.prompt_refused(prompt.time_ns)
        elif role is InputRole.POSSIBLE_PROMPT and (rounds.open is None or rounds.conversation.is_settled):
            # A person or a notification starts something new. The system may also speak within a round.
            if prompt.input.trigger != "system":
                rounds.finish()
            rounds.possible_prompt = prompt
        elif role is InputRole.STOP_FEEDBACK and rounds.open:
            rounds.stop_blocked()

    def _subagent_input(
        self, agent: SubagentState, row: TranscriptRow, said: UserInput, text: str, time_ns: int
    ) -> None:
        self._take_notifications(text, time_ns)
        if agent.id.startswith(COMPACTOR_PREFIX):
            self._start_helper(agent, row, time_ns)
        elif agent.run is None:
            if text == _WARMUP_PROMPT:
                self._start_helper(agent, row, time_ns)
            else:
                self._subagents.open_run(agent, row, time_ns, text)
        elif not agent.is_running:
            if said.role in (InputRole.PROMPT, InputRole.POSSIBLE_PROMPT):
                self._subagents.open_run(agent, row, time_ns, text)
        elif said.role is not InputRole.CONTEXT:
            agent.conversation.touch(time_ns)
            agent.conversation.awaits_reply = True

    def before_subagent_response(self, agent: SubagentState, row: TranscriptRow, time_ns: int) -> None:
        """Note that a subagent is at work, although its prompt may be missing."""
        if agent.run is not None:
            self._subagents.activate(agent)
            return
        # Version 2.0 leaves out the prompt of some warm-up requests, so that their file begins with the response.
        is_first_row = agent.has_file and row.uuid and row.parent_uuid is None
        is_warmup = is_first_row and agent.next_call is None and agent.meta.agent_type is None
        if is_warmup or agent.id.startswith(COMPACTOR_PREFIX):
            self._start_helper(agent, row, time_ns)

    def _start_helper(self, agent: SubagentState, row: TranscriptRow, time_ns: int) -> None:
        """Start a subagent that no call asked for. It gets no span of its own, only its model calls do."""
        rounds = self._rounds
        if agent.id.startswith(COMPACTOR_PREFIX):
            agent.conversation.response_sink = self._side_calls.add_summary
            if current := rounds.current:
                agent.run = self._scope.builder.closed_run(current.trace_id, current.span_id, Kind.COMPACTION)
            else:
                agent.run = rounds.warmup_at(time_ns)
        else:
            agent.run = rounds.warmup_at(time_ns)
            agent.run.attributes.update(self._scope.builder.projects.attributes(row.cwd, row.git_branch))
        agent.conversation.start_turn(time_ns)
        agent.conversation.start_is_known = row.type == "user"
        self._subagents.activate(agent)

    def _open_run(self, agent: SubagentState | None) -> AgentRun | None:
        """Return the open run of a subagent, or the open round if there is no subagent."""
        if agent is None:
            return self._rounds.open
        return agent.run if agent.is_running else None

    def add_prompt_in_mid_round(self, text: str, agent: SubagentState | None, time_ns: int, length: int = 0) -> None:
        """Add a prompt to the run that is going on, if there is one."""
        links = self._take_notifications(text, time_ns)
        run = self._open_run(agent)
        if run is not None:
            trigger = "notification" if text.startswith(NOTIFICATION_TAGS) else "queued"
            if senders(text):
                trigger = "agent"
            run.add_prompt(text, max(time_ns, run.start_ns), trigger, length)
            run.links += links

    def add_queue_row(self, row: TranscriptRow, time_ns: int) -> None:
        """Take a change of the queue in which prompts and notifications wait."""
        if self._subagents.active():
            self._take_notifications(load_text(row.content), time_ns)
        if text := self._queue.absorbed_by(row, self._rounds.version):
            self.add_prompt_in_mid_round(text, None, time_ns)

    def _take_notifications(self, text: str, time_ns: int) -> list[Link]:
        """End the background work that a text reports on, and return links to it."""
        links = []
        if text.startswith(NOTIFICATION_TAGS):
            for notification in notifications(text):
                if link := self._subagents.notified(notification, time_ns):
                    links.append(link)
        for name in senders(text):
            if link := self._subagents.message_from(name):
                links.append(link)
        return links
