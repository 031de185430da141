"""This module makes spans of the hook runs that a transcript records, and takes their time from the work around them.

Claude Code records every Stop hook, and any other hook that prints something, fails or blocks. A progress row of an
older version only says that a hook began, which alone makes no span: neither its end nor its outcome is known.
"""

from functools import partial

from otel_bridge.assembly.builder import INTERRUPTED, AgentRun, Anchor, EndStatus, Operation
from otel_bridge.assembly.hook_commands import HOOK_END, read_hook_command
from otel_bridge.assembly.hook_verdicts import REFUSALS, hook_attributes, hook_status
from otel_bridge.model import ids
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Timing
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.claude_code.assembly.calls import result_status
from otel_bridge.sources.claude_code.assembly.conversation import Conversation
from otel_bridge.sources.claude_code.assembly.hook_records import (
    RecordedRun,
    event_name,
    read_attachment,
    split_refusal,
)
from otel_bridge.sources.claude_code.assembly.hook_twins import HookTwins
from otel_bridge.sources.claude_code.assembly.rounds import Rounds
from otel_bridge.sources.claude_code.assembly.rows import AgentProgress, Attachment, TranscriptRow
from otel_bridge.sources.claude_code.assembly.scope import SessionScope
from otel_bridge.sources.claude_code.assembly.stop_hooks import StopHooks
from otel_bridge.sources.claude_code.assembly.subagents import Subagents, SubagentState
from otel_bridge.sources.claude_common.messages import ContentBlock

_BEFORE_A_TOOL = ("PreToolUse", "PermissionRequest")
_AFTER_A_TOOL = ("PostToolUse", "PostToolUseFailure")
_STOPS = ("Stop", "SubagentStop")
_BEFORE_ANY_PROMPT = ("SessionStart", "Setup")
_STARTS_REMEMBERED = 200  # Claude Code runs about ten calls at once.
# A row that is this close before a hook's end was written because the hook ended, and says nothing of its start.
_SAME_MOMENT = 20 * MILLISECOND


class RecordedHooks:
    """This takes the rows about hooks of one session. `agent` is None for a row of the main agent."""

    def __init__(self, scope: SessionScope, rounds: Rounds, subagents: Subagents) -> None:
        self.twins = HookTwins()
        self._scope = scope
        self._rounds = rounds
        self._subagents = subagents
        # The hooks of one event start together. An event is known by its name and the id that Claude Code gives it.
        self._starts: Recent[tuple[str, str], int] = Recent(_STARTS_REMEMBERED)
        self._stops: dict[Conversation, StopHooks] = {}
        self._refusals: dict[str, RecordedRun] = {}  # These are known only from the results of the refused calls.
        self._last_refused_call = ""

    def add_start(self, row: TranscriptRow, progress: AgentProgress, agent: SubagentState | None, time_ns: int) -> None:
        """Take a progress row, which says that the hooks of an event have begun."""
        event = event_name(progress.hook_event)
        trigger_id = row.parent_tool_use_id or row.trigger_id or ""
        self._starts.claim((event, trigger_id), time_ns)
        if event in _AFTER_A_TOOL and (call := self._conversation(agent).recent_call(trigger_id)):
            call.clues.note_done(time_ns)

    def add_attachment(
        self, row: TranscriptRow, attachment: Attachment, agent: SubagentState | None, time_ns: int
    ) -> None:
        """Take the attachment of a hook that has ended."""
        run = read_attachment(attachment, self._span_id(row, time_ns), time_ns)
        if run.command.endswith(HOOK_END) or not self._scope.builder.claim(run.span_id):
            return
        conversation = self._conversation(agent)
        trigger_id = str(attachment.trigger_id or "")
        if run.timing is Timing.MEASURED:
            self._starts.claim((run.event, trigger_id), run.start_ns)
        elif start_ns := self._starts.get((run.event, trigger_id)):
            run.infer_start(start_ns)

        if run.event in _STOPS and (stop := self._stop(agent, time_ns)):
            stop.add_run(run)
            return
        is_in_round = run.event not in (*_BEFORE_ANY_PROMPT, "SessionEnd")
        if run.timing is Timing.UNKNOWN and is_in_round and 0 < conversation.last_ns < time_ns - _SAME_MOMENT:
            run.infer_start(conversation.last_ns)
        if run.event in _BEFORE_A_TOOL + _AFTER_A_TOOL:
            run.call_id = trigger_id
            self._note_delay(run, conversation)
        parent = self._parent(row, attachment, run, agent)
        if is_in_round and not parent.run.closed:
            conversation.touch(run.end_ns)
        self._add_spans(parent, [run], is_guess=bool(run.call_id) and parent.span_id == parent.run.span_id)

    def add_failed_result(
        self, row: TranscriptRow, block: ContentBlock, conversation: Conversation, time_ns: int
    ) -> None:
        """Take an error result before its call ends. It is the only record of a PreToolUse hook that blocked."""
        call = conversation.open_call(block.tool_use_id)
        if call is None or call.id == self._last_refused_call or self._scope.is_playing_hooks:
            return
        status = result_status(row, block)
        if status.error_type != "blocked_by_hook":
            return
        command, reason = split_refusal(status.error.partition("hook error: ")[2] or status.error)
        span_id = ids.span_id("recorded hook", call.key)
        run = RecordedRun(span_id, "PreToolUse", command, time_ns, time_ns, call_id=call.id, reason=reason)
        run.verdict = "block" if command else "deny"
        run.infer_start(self._starts.get((run.event, call.id)) or conversation.start_of(call))
        self._refusals[call.id] = run
        conversation.deferred.append(partial(self._add_refusal, call.id, call.anchor))

    def add_stop_feedback(self, row: TranscriptRow, text: str, agent: SubagentState | None, time_ns: int) -> None:
        """Take the row by which a hook that blocked a Stop tells the model why."""
        span_id = self._span_id(row, time_ns)
        if self._scope.builder.claim(span_id) and (stop := self._stop(agent, time_ns)):
            stop.add_feedback(span_id, text.partition(":")[2].strip(), time_ns)

    def add_stop_summary(self, row: TranscriptRow, agent: SubagentState | None, time_ns: int) -> None:
        """Take the row that lists the hooks of a Stop, before it ends the round."""
        if not self._scope.builder.claim(self._span_id(row, time_ns)) or not (stop := self._stop(agent, time_ns)):
            return
        started_ns = self._starts.get(("Stop" if agent is None else "SubagentStop", row.trigger_id or ""))
        stop.add_summary(row, self._scope.id_key(row.uuid, time_ns), time_ns, started_ns)

    def _conversation(self, agent: SubagentState | None) -> Conversation:
        return self._rounds.conversation if agent is None else agent.conversation

    def _span_id(self, row: TranscriptRow, time_ns: int) -> bytes:
        return ids.span_id("recorded hook", self._scope.id_key(row.uuid, time_ns))

    def _stop(self, agent: SubagentState | None, time_ns: int) -> StopHooks | None:
        """Return the hooks of an agent's current Stop, or None if it has no run. They last until it works again."""
        conversation = self._conversation(agent)
        run = self._rounds.current if agent is None else agent.run
        if run is None:
            return None
        if conversation not in self._stops:
            event = "Stop" if agent is None else "SubagentStop"
            self._stops[conversation] = StopHooks(event, conversation.last_ns or time_ns)
            conversation.deferred.append(partial(self._finish_stop, conversation, run))
            if agent is not None:
                self._subagents.activate(agent)
        return self._stops[conversation]

    def _finish_stop(self, conversation: Conversation, parent: AgentRun) -> None:
        runs = self._stops.pop(conversation).take_runs()
        if not parent.closed:
            conversation.touch(max((run.end_ns for run in runs), default=0))
        self._add_spans(parent.anchor, runs)

    def _add_refusal(self, call_id: str, parent: Anchor) -> None:
        if run := self._refusals.pop(call_id, None):
            self._add_spans(parent, [run])

    def _note_delay(self, run: RecordedRun, conversation: Conversation) -> None:
        """Keep the time of a call's hook from being taken for a wait for a person."""
        call = conversation.recent_call(run.call_id)
        if run.event in _AFTER_A_TOOL:
            for queued in conversation.calls.values():
                if queued is not call:
                    queued.clues.note_held_up(run.end_ns)
        elif run.verdict in REFUSALS:
            self._last_refused_call = run.call_id
            self._refusals.pop(run.call_id, None)
        if call is None:
            return
        if run.event in _BEFORE_A_TOOL:
            call.clues.note_held_up(run.end_ns)
        elif run.timing is Timing.UNKNOWN:
            call.clues.has_untimed_hook = True
        else:
            call.clues.note_done(run.start_ns)

    def _parent(
        self, row: TranscriptRow, attachment: Attachment, run: RecordedRun, agent: SubagentState | None
    ) -> Anchor:
        """Find the call, the subagent, the round or the warm-up that set a hook off."""
        rounds = self._rounds
        call_key = self._scope.hook_call_ids.call_keys.get(run.call_id, run.call_id)
        if anchor := self._subagents.call_anchors.get(call_key):
            return anchor
        if agent is not None and agent.run is not None:
            return agent.run.anchor
        if run.event == "UserPromptSubmit" and rounds.possible_prompt is not None and rounds.open is None:
            rounds.begin(rounds.possible_prompt)  # Only a prompt that is meant for the model has such hooks.
        starts_session = run.event in _BEFORE_ANY_PROMPT and attachment.hook_name != "SessionStart:compact"
        if rounds.current is not None and not starts_session:
            return rounds.current.anchor
        warmup = rounds.warmup_at(run.start_ns)
        warmup.attributes.update(self._scope.builder.projects.attributes(row.cwd, row.git_branch))
        rounds.extend_warmup(run.end_ns)
        return warmup.anchor

    def _add_spans(self, parent: Anchor, runs: list[RecordedRun], *, is_guess: bool = False) -> None:
        """Make a span for each run that has none from a wrapper."""
        own = self.twins.without_twins(runs)
        self._scope.out.superseded += [run.span_id for run in runs if run not in own]
        for run in own:
            command = read_hook_command(run.command)
            status = INTERRUPTED if run.was_cancelled else hook_status(run.verdict)
            if run.verdict == "error":
                status = EndStatus(status.outcome, status.error_type, run.reason)
            operation = Operation(run.span_id, run.start_ns, run.end_ns, run.timing, status, parent.span_id)
            operation.is_guess = is_guess or run.is_guess
            operation.summary = run.reason if run.verdict in REFUSALS and run.reason else command.line
            operation.attributes = hook_attributes(run.event, run.verdict, run.exit_code)
            parent.run.add_operation(Kind.HOOK, command.name or "unnamed", operation)
