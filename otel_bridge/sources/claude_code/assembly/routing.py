"""This module sends each transcript row to the round, the subagent or the side call that it belongs to."""

from collections.abc import Callable

from otel_bridge.assembly.lenient_json import REJECTED
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Kind
from otel_bridge.model.times import parse_time
from otel_bridge.sources.claude_code.assembly.conversation import Conversation
from otel_bridge.sources.claude_code.assembly.costs.ledger import CostLedger
from otel_bridge.sources.claude_code.assembly.helpers import COMPACTOR_PREFIX
from otel_bridge.sources.claude_code.assembly.inputs import AgentInputs
from otel_bridge.sources.claude_code.assembly.recorded_hooks import RecordedHooks
from otel_bridge.sources.claude_code.assembly.rounds import RoundPrompt, Rounds
from otel_bridge.sources.claude_code.assembly.row_checks import RowChecks
from otel_bridge.sources.claude_code.assembly.rows import (
    HOOK_ATTACHMENTS,
    IGNORED_TYPES,
    READ_ATTACHMENTS,
    READ_TYPES,
    ROW_DECODER,
    RUN_FAILED,
    STOPPED,
    TranscriptRow,
    load_text,
)
from otel_bridge.sources.claude_code.assembly.scope import SessionScope
from otel_bridge.sources.claude_code.assembly.side_calls import SideCalls
from otel_bridge.sources.claude_code.assembly.subagents import Subagents, SubagentState
from otel_bridge.sources.claude_common.messages import NOTHING

SIDE_CALLS = "model-calls"  # The rows in the file of side requests have this agent id.
_SCREENED_TYPES = frozenset({"attachment", "progress", "cost-state"})


class RowRouter:
    """The router owns the parts that take rows, and keeps the session's clock.

    `before_round` is told the time of each prompt, just before its round opens. `fallback_ns` is the time for rows
    that have none, until a row has one.
    """

    def __init__(self, scope: SessionScope, fallback_ns: int, before_round: Callable[[int], None]) -> None:
        self.subagents = Subagents(scope)
        self.rounds = Rounds(scope, self.subagents)
        self.side_calls = SideCalls(scope, self.rounds)
        self.costs = CostLedger(scope.builder, scope.statements)
        self.recorded_hooks = RecordedHooks(scope, self.rounds, self.subagents)
        self.clock_ns = 0  # This is the latest time on a row.
        self._scope = scope
        self._inputs = AgentInputs(
            scope, self.rounds, self.subagents, self.side_calls, self.recorded_hooks, self._begin_round
        )
        self._fallback_ns = fallback_ns
        self._before_round = before_round
        self._checks = RowChecks(scope) if scope.options.checks else None

    def feed(self, row: TranscriptRow, location: Location, agent_id: str | None = None) -> None:
        """Take a transcript row. `agent_id` is that of the file, for rows that do not name their agent."""
        kind = row.type
        scope = self._scope
        if kind not in READ_TYPES:
            if kind not in IGNORED_TYPES:
                scope.out.skipped[kind or "(no type)"] += 1
            return
        scope.location = location

        agent_id = row.agent_id or agent_id
        agent = None
        if agent_id:
            agent = self.subagents.get(agent_id)
        elif row.is_sidechain:
            agent = self.subagents.get_inline(row)

        # Most rows need no screening, and this method runs for every row.
        needs_screening = kind in _SCREENED_TYPES or agent_id == SIDE_CALLS or self._checks is not None
        if needs_screening and self._screen_out(row, agent_id, agent):
            return

        time_ns = row.time_ns or parse_time(row.timestamp, scope.options.zone)
        if time_ns is None:
            scope.out.report_if_unreadable_time(row.timestamp, location)
            time_ns = self.clock_ns or self._fallback_ns
            if kind in ("user", "assistant"):
                scope.builder.times_are_unknown = True
        elif time_ns > self.clock_ns:
            self.clock_ns = time_ns

        conversation = self.rounds.conversation if agent is None else agent.conversation
        if kind == "assistant":
            if row.message is not None:
                if agent is not None:
                    self._inputs.before_subagent_response(agent, row, time_ns)
                if row.request_session_id:
                    self.costs.note_copy(row.request_session_id, time_ns)
                conversation.add_assistant_row(row, row.message, time_ns)
        elif kind == "user":
            if row.message is not None:
                self._inputs.add_user_row(row, row.message, agent, conversation, time_ns)
        elif kind == "api-request":
            conversation.requests.add_attempt(row, time_ns)
            if agent is None:
                self.rounds.may_be_over = False
                if self.rounds.open is None:
                    self.settle_costs()
        elif kind == "system":
            self._system_row(row, agent, conversation, time_ns)
        elif kind == "call-started":
            self._call_approved(row.tool_use_id or "", conversation, time_ns)
        elif kind == "queue-operation":
            self._inputs.add_queue_row(row, time_ns)
        elif row.attachment is not None:
            if row.attachment.type == "model_call":
                self.side_calls.add_model_call(row, row.attachment, time_ns)
            else:
                self._inputs.add_prompt_in_mid_round(
                    load_text(row.attachment.prompt), agent, time_ns, row.prompt_length
                )

    def finish_subagent(self, agent: SubagentState) -> None:
        """End a subagent's work although no caller has reported its end."""
        self.subagents.finish(agent)
        if agent.run is not None and agent.run is self.rounds.warmup:
            self.rounds.extend_warmup(agent.conversation.last_ns)

    def finish_warmup(self) -> None:
        """End the warm-up, unless one of its helpers is still at work."""
        warmup = self.rounds.warmup
        if warmup is not None and not any(agent.run is warmup for agent in self.subagents.active()):
            self.rounds.finish_warmup()

    def settle_costs(self) -> None:
        """Compare Claude Code's total with our spans, now that all work of the process that stated it has been read."""
        if self.costs.is_pending:
            self.rounds.conversation.finish_response()
            for agent in self.subagents.active():
                agent.conversation.finish_response()
            self.costs.settle()

    def _screen_out(self, row: TranscriptRow, agent_id: str | None, agent: SubagentState | None) -> bool:
        """Deal with a row whose time must not move the clock. Return False if the row is not one of those."""
        if row.type == "attachment":
            if row.attachment is not None and row.attachment.type in HOOK_ATTACHMENTS:
                self.recorded_hooks.add_attachment(row, row.attachment, agent, self._time_of(row))
                return True
            return row.attachment is None or row.attachment.type not in READ_ATTACHMENTS
        if row.type == "progress":
            self._call_progress(row, agent)
            self._progress_row(row)
            return True
        if row.type == "cost-state":
            self.rounds.process_exited()
            if statement := self.costs.read(row, self.clock_ns):
                self.settle_costs()
                self.costs.hold(statement)
            return True
        if agent_id == SIDE_CALLS:
            return True  # Only the attachments of that file are read.
        is_main = not (agent_id or row.is_sidechain)
        return self._checks is not None and self._checks.is_repeat(row, is_main=is_main)

    def _begin_round(self, prompt: RoundPrompt) -> None:
        """End the side work that the prompt shows to be over, and open its round."""
        builder = self._scope.builder
        prompt_has_no_time = builder.times_are_unknown and parse_time(prompt.row.timestamp) is None
        for agent in self.subagents.active():
            conversation = agent.conversation
            has_timed_out = prompt.time_ns >= conversation.last_ns + conversation.timeout_ns
            is_helper = agent.run is not None and agent.run.kind is not Kind.AGENT
            if has_timed_out or (is_helper and conversation.is_settled):
                self.finish_subagent(agent)
        self.side_calls.flush(until_ns=prompt.time_ns - 1)
        self.settle_costs()
        self._before_round(prompt.time_ns)
        if self.rounds.begin(prompt):
            builder.times_are_unknown = prompt_has_no_time
            self.finish_warmup()

    def _call_approved(self, call_id: str, conversation: Conversation, time_ns: int) -> None:
        """Tell every conversation, since the approval of a subagent's call can be in the main file."""
        conversation.call_approved(call_id, time_ns)
        for agent in self.subagents.active():
            agent.conversation.call_approved(call_id, time_ns)

    def _system_row(
        self, row: TranscriptRow, agent: SubagentState | None, conversation: Conversation, time_ns: int
    ) -> None:
        if row.subtype == "stop_hook_summary":
            self.recorded_hooks.add_stop_summary(row, agent, time_ns)
        if row.subtype == "api_error":
            conversation.request_failed(row, time_ns)
        elif row.subtype == "compact_boundary":
            self._compaction_row(row, agent, conversation, time_ns)
        elif agent is not None:
            return  # The other subtypes are about rounds.
        elif row.subtype == "stop_hook_summary":
            self.rounds.stop_hooks_ran(row, time_ns)
        elif row.subtype == "turn_duration":
            self.rounds.turn_ended(time_ns)
        elif row.subtype == RUN_FAILED:
            self.rounds.run_failed(row.api_error_type or "error", time_ns)
        elif row.subtype == STOPPED and not self._scope.hooks.stopped_ns:
            self.rounds.may_be_over = True

    def _compaction_row(
        self, row: TranscriptRow, agent: SubagentState | None, conversation: Conversation, time_ns: int
    ) -> None:
        """Put a compaction into the run that it held up, if there is one."""
        if agent is None:
            self.settle_costs()
        for other in self.subagents.active():
            if other.id.startswith(COMPACTOR_PREFIX) and other is not agent:
                self.subagents.finish(other)
        run = None
        if agent is not None:
            run = agent.run
        elif row.compact_metadata is not None and row.compact_metadata.trigger == "manual":
            self.rounds.finish()
        elif not conversation.is_settled:
            run = self.rounds.open
        conversation.drop_open_calls()
        self.side_calls.add_compaction(row, time_ns, run)
        if run is not None:
            conversation.touch(time_ns)
        conversation.is_compacted = True

    def _time_of(self, row: TranscriptRow) -> int:
        """Return the time of a row that does not move the clock."""
        return row.time_ns or parse_time(row.timestamp, self._scope.options.zone) or self.clock_ns or self._fallback_ns

    def _call_progress(self, row: TranscriptRow, agent: SubagentState | None) -> None:
        """Take a progress row as a sign that hooks have begun, or that the tool of a call was running."""
        progress = row.data
        if agent is None:
            self.rounds.conversation.waits.note_version(row)
        if progress is None or progress.type == "agent_progress":
            return
        conversation = self.rounds.conversation if agent is None else agent.conversation
        if progress.type == "hook_progress":
            self.recorded_hooks.add_start(row, progress, agent, self._time_of(row))
        elif call := conversation.recent_call(row.parent_tool_use_id or ""):
            conversation.waits.add_progress(call, row, progress, self._time_of(row))

    def _progress_row(self, row: TranscriptRow) -> None:
        """Take a row that ties a subagent to its call, and holds a copy of one of the subagent's rows."""
        progress = row.data
        if progress is None or progress.type != "agent_progress":
            return
        call_id = row.parent_tool_use_id or ""
        agent_id = progress.agent_id or call_id
        if not agent_id:
            return
        agent = self.subagents.tie_to_call(agent_id, call_id)
        if agent.has_file or progress.message == NOTHING:
            return  # The subagent's rows are elsewhere.
        try:
            copy = ROW_DECODER.decode(progress.message)
        except REJECTED:
            self._scope.out.skipped["agent_progress"] += 1
            return
        if copy.type in ("user", "assistant"):
            copy.timestamp = copy.timestamp or row.timestamp
            copy.agent_id = agent.id
            self.feed(copy, self._scope.location)
