"""This module opens a round at each prompt of the main conversation, and decides when and how it ends."""

from typing import NamedTuple

from otel_bridge.assembly.builder import INTERRUPTED, SUCCESS, UNFINISHED, AgentRun, Compaction, EndStatus
from otel_bridge.assembly.turns import CALL_TIMEOUT
from otel_bridge.model import ids
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.span import Outcome, Timing
from otel_bridge.model.times import SECOND, parse_time
from otel_bridge.sources.gemini_cli.assembly.conversation import Conversation
from otel_bridge.sources.gemini_cli.assembly.hook_runs import HookRuns
from otel_bridge.sources.gemini_cli.assembly.messages import Prompt
from otel_bridge.sources.gemini_cli.assembly.prompts import PLEASE_CONTINUE, is_nudge
from otel_bridge.sources.gemini_cli.assembly.records import ChatRecord
from otel_bridge.sources.gemini_cli.assembly.scope import SETTLE_TIME, SessionScope
from otel_bridge.sources.gemini_cli.assembly.subagents import Subagents
from otel_bridge.sources.gemini_cli.assembly.tools import is_slash_command, issued_ns

# The CLI asks a small model whether to go on, which is quicker than a person who reads the answer and types.
_LONGEST_CHECK = 4 * SECOND
_BLOCKED_BY_HOOK = "Agent execution blocked:"  # The hook's reason follows as the next prompt.


class _EndedCompaction(NamedTuple):
    """This compaction waits for the next message, which shows what it belongs to."""

    message_id: str
    end_ns: int


class Rounds:
    """Takes the messages of the main conversation. `conversation` is that of the last round, open or closed."""

    def __init__(self, scope: SessionScope, subagents: Subagents, hook_runs: HookRuns) -> None:
        self.conversation: Conversation | None = None
        self._scope = scope
        self._subagents = subagents
        self._hook_runs = hook_runs
        self._compaction: _EndedCompaction | None = None
        self._prompt_location = Location("", 0)
        self._stopped_ns = 0  # A hook has told that the CLI stopped working at this time.
        self._blocked_ns = 0

    @property
    def last_run(self) -> AgentRun | None:
        return None if self.conversation is None else self.conversation.run

    @property
    def open(self) -> Conversation | None:
        """Return the conversation of the round that has no span yet, if there is one."""
        if self.conversation is None or self.conversation.run.closed:
            return None
        return self.conversation

    def deadline_ns(self, clock_ns: int) -> int | None:
        """Return when `finish` is due, if nothing comes after `clock_ns`."""
        conversation = self.conversation
        if conversation is None or not (self.open or conversation.has_pending_work):
            return None if self._compaction is None else clock_ns + SETTLE_TIME
        if self._stopped_ns >= conversation.end_ns:
            return clock_ns + SETTLE_TIME
        if self._subagents.of_round(conversation.run) and not self._scope.records_open_calls:
            return clock_ns + CALL_TIMEOUT
        return clock_ns + conversation.timeout_ns

    def add_prompt(self, prompt: Prompt) -> None:
        last = self.conversation
        if last is not None and self._goes_on(last, prompt):
            self._add_compaction_within(last)
            last.add_request(prompt.time_ns)
            return

        compaction = self._compaction
        if compaction is not None and prompt.time_ns - compaction.end_ns <= SETTLE_TIME:
            self._compaction = None
        else:
            compaction = None
        self.finish()
        sent_ns = self._scope.hooks.prompt_time(last.end_ns if last else 0, prompt.time_ns)
        start_ns = sent_ns or (compaction.end_ns if compaction else prompt.time_ns)
        trigger = "system" if 0 <= prompt.time_ns - self._blocked_ns <= SETTLE_TIME else "prompt"
        conversation = self._open(prompt.message_id, start_ns, trigger, prompt.location)
        conversation.run.add_prompt(prompt.text, start_ns, trigger)
        if compaction is not None:
            self._compaction = compaction
            self._add_compaction_within(conversation)
        conversation.end_ns = prompt.time_ns

    def add_compaction(self, message_id: str, time_ns: int) -> None:
        self._add_compaction_between(None)
        self._compaction = _EndedCompaction(message_id, time_ns)

    def add_response(self, message: ChatRecord, time_ns: int, location: Location) -> None:
        if message.tool_calls and not message.tokens and is_slash_command(message.tool_calls[0].id):
            self._add_command(message, time_ns, location)
            return
        conversation = self.conversation
        if conversation is None:
            self._scope.report(Rule.ROUND_WITHOUT_PROMPT, location, "the model responds here, but no prompt came first")
            conversation = self._open(message.id, time_ns, "unknown", location)
            conversation.run.start_is_known = False
        if self._compaction is not None:
            self._add_compaction_within(conversation)
        conversation.add_response(message, time_ns, location)

    def add_results(self, message: ChatRecord, time_ns: int) -> None:
        # After a compaction, these are copies or were written late. Either would hide the time that it took.
        if self.conversation is not None and self._compaction is None:
            self.conversation.add_results(message, time_ns)

    def add_notice(self, kind: str, text: str, time_ns: int) -> None:
        if self._compaction is not None and not text:  # `/compress` shows its result, which has no text.
            self.finish(compaction_trigger="manual")
        elif text.startswith(_BLOCKED_BY_HOOK):
            self._blocked_ns = time_ns
        elif self.conversation is not None:
            if self._compaction is not None and self.conversation.ending is None:
                self._add_compaction_within(self.conversation)
            self.conversation.add_notice(kind, text, time_ns)

    def note_stop(self, time_ns: int, *, is_answer: bool) -> None:
        """Take a hook's word that the CLI has stopped working. Unless it has answered, a notice may still follow."""
        conversation = self.conversation
        if conversation is None or time_ns < conversation.end_ns:
            return
        self._stopped_ns = time_ns
        if is_answer and conversation.note_answered():
            self.finish()

    def finish(self, exited_ns: int = 0, compaction_trigger: str | None = None) -> None:
        """Finish the last round. `exited_ns` is when the CLI was seen to be gone, if it was."""
        conversation = self.conversation
        if conversation is not None:
            if self._stopped_ns >= conversation.end_ns:
                exited_ns = self._stopped_ns
            self._finish_round(conversation, exited_ns)
        self._add_compaction_between(compaction_trigger)

    def _finish_round(self, conversation: Conversation, exited_ns: int) -> None:
        run = conversation.run
        status = conversation.end(exited_ns)
        end_ns = conversation.end_ns
        # A version that records open calls has put each of its subagents under one by now.
        for agent in [] if self._scope.records_open_calls else self._subagents.of_round(run):
            end_ns = max(end_ns, self._subagents.finish_under_round(agent, run, exited_ns))
            if status is SUCCESS and agent.run.start_ns >= conversation.end_ns:
                status = None
        if status is None and not run.closed:
            self._scope.report(Rule.START_WITHOUT_END, self._prompt_location, "the round that starts here never ended")
        run.finish(end_ns, status or UNFINISHED)

    def _goes_on(self, last: Conversation, prompt: Prompt) -> bool:
        """Say whether the CLI wrote this prompt itself, to have the model go on."""
        if prompt.text == PLEASE_CONTINUE:
            return last.ending is not INTERRUPTED and prompt.time_ns - last.end_ns <= _LONGEST_CHECK
        return is_nudge(prompt.text)

    def _open(self, key: str, start_ns: int, trigger: str, location: Location) -> Conversation:
        scope = self._scope
        scope.hooks.forget_before(start_ns)
        was_refused = self._hook_runs.begin_round(start_ns, self.last_run)
        run = self._new_run(key, start_ns, trigger)
        conversation = Conversation(scope, self._subagents.calls, run, start_ns)
        if self.conversation is not None:
            conversation.model = self.conversation.model
        if was_refused:
            conversation.ending = EndStatus(Outcome.DENIED)
        self.conversation = conversation
        self._prompt_location = location
        return conversation

    def _new_run(self, key: str, start_ns: int, trigger: str) -> AgentRun:
        scope = self._scope
        trace_id = scope.trace_id("round", key)
        span_id = scope.span_id("round", key)
        run = scope.builder.open_round(trace_id, span_id, start_ns, trigger, is_turn=trigger != "command")
        run.attributes.update(scope.builder.projects.attributes(scope.directory, None))
        inherits = scope.builder.options.inherit_traceparent and start_ns >= scope.hooks.traceparent_since_ns
        if inherits and (caller := ids.parse_traceparent(scope.hooks.traceparent)):
            run.trace_id, run.parent_id = caller
        return run

    def _add_command(self, message: ChatRecord, time_ns: int, location: Location) -> None:
        """Make a round of a skill that the user has called by name. The model has no part in it."""
        first = (message.tool_calls or [])[0]
        start_ns = min(issued_ns(first.id) or time_ns, parse_time(first.timestamp) or time_ns)
        run = self._new_run(message.id, start_ns, "command")
        command = Conversation(self._scope, self._subagents.calls, run, start_ns)
        command.update_response(message, location)
        run.finish(run.end_ns, command.end() or SUCCESS)

    def _add_compaction_within(self, conversation: Conversation) -> None:
        if self._compaction is None:
            return
        message_id, end_ns = self._compaction
        self._compaction = None
        span_id = self._scope.span_id("compaction", message_id)
        timing = Timing.INFERRED if end_ns > conversation.end_ns else Timing.UNKNOWN
        conversation.add_compaction(Compaction(span_id, conversation.end_ns, end_ns, timing, trigger="auto"))

    def _add_compaction_between(self, trigger: str | None) -> None:
        """Make a trace of the compaction that waits. Nothing records when it began."""
        if self._compaction is None:
            return
        message_id, end_ns = self._compaction
        self._compaction = None
        span_id = self._scope.span_id("compaction", message_id)
        compaction = Compaction(span_id, end_ns, end_ns, Timing.UNKNOWN, trigger=trigger)
        self._scope.builder.add_compaction_between_rounds(self._scope.trace_id("compaction", message_id), compaction)
        self._scope.builder.cache.note_compaction(end_ns)
