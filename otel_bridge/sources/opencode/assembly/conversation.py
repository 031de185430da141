"""A conversation cuts the messages of one session into runs: rounds, or the runs of a subagent."""

from typing import Any

from otel_bridge.assembly.builder import SUCCESS, UNFINISHED, AgentRun, EndStatus
from otel_bridge.assembly.turns import CALL_TIMEOUT, IDLE_TIMEOUT, timing_without_end
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.span import Link
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.opencode.assembly.answer import Answer
from otel_bridge.sources.opencode.assembly.endings import LONG_PAUSE_MS, Ending, ending_after
from otel_bridge.sources.opencode.assembly.inbox import Inbox
from otel_bridge.sources.opencode.assembly.model_spans import ModelSpans
from otel_bridge.sources.opencode.assembly.prompts import Intent, Prompt, read_prompt
from otel_bridge.sources.opencode.assembly.records import Message, Session
from otel_bridge.sources.opencode.assembly.responses import steps_of
from otel_bridge.sources.opencode.assembly.scope import Scope
from otel_bridge.sources.opencode.assembly.subagents import Subagent

_AT_ONCE_MS = 2000  # A user message that comes this soon after work was written by OpenCode, or typed meanwhile.


class Conversation:
    """Takes the messages of one session, and has at most one run open."""

    def __init__(self, scope: Scope, session: Session, location: Location) -> None:
        self.session = session
        self.inbox = Inbox()
        self.run: AgentRun | None = None  # It stays after its end, for work that comes late.
        self.active_ms = 0  # the latest time of any work
        self.busy_ms = 0  # when OpenCode last said that it had begun to work
        self.idle_ms = 0  # when it last said that it had stopped
        self.model_spans = ModelSpans(scope.builder, session)
        self._scope = scope
        self._location = location
        self._subagent: Subagent | None = None
        self._answer: Answer | None = None
        self._answered_id = ""  # of the user message that the last assistant message names
        self._newest_ms = 0  # when the newest message was created
        self._ending: Ending | None = None

    @property
    def is_working(self) -> bool:
        return self._answer is not None or (self._has_open_run and self._ending is None)

    @property
    def open_since_ms(self) -> int:
        if self.run is not None and self._has_open_run:
            return self.run.start_ns // MILLISECOND
        return self._newest_ms

    def deadline_ns(self, clock_ns: int) -> int | None:
        """Return when the open work is to be finished, given the latest time in the family, or None if it has none."""
        if self.run is not None and self._has_open_run and self._ending is not None:
            may_go_on = bool(self.inbox.waiting) or self._scope.subagents.is_waiting(self.run)
            return (self.active_ms + (LONG_PAUSE_MS if may_go_on else self._ending.pause_ms)) * MILLISECOND
        if not self.is_working and not self.inbox.has_prompt:
            return None
        is_complete = self._answer is not None and bool(self._answer.message.time.completed)
        if is_complete or self.idle_ms > self._newest_ms:
            return (max(self.active_ms, self.idle_ms) + LONG_PAUSE_MS) * MILLISECOND
        has_open_call = self._answer is not None and self._answer.has_open_call
        return clock_ns + (CALL_TIMEOUT if has_open_call else IDLE_TIMEOUT)

    def is_news(self, message: Message) -> bool:
        """Say whether `feed` has yet to see the message in this state."""
        if self._answer is not None and message == self._answer.message:
            return False
        return not self.inbox.is_settled(message) and message != self.inbox.waiting.get(message.id)

    def feed(self, message: Message) -> None:
        if self.inbox.is_settled(message):
            return
        created_ms = message.time.created
        if created_ms > self._newest_ms:
            self._newest_ms = created_ms
        if created_ms < self.session.time.created:
            self._pass_over_copy(message)
        elif message.role == "user":
            self.inbox.waiting[message.id] = message
        elif message.role == "assistant":
            self._feed_answer(message)
        else:
            self._scope.builder.out.skipped[f"message of the role {message.role}"] += 1
            self.inbox.settle(message)

    def expire(self, exited_ms: int = 0) -> None:
        """Finish what the deadline was for: the open run, or else the prompts that got no answer."""
        if not self.busy_ms:
            exited_ms = 0  # This work was left open by an earlier process than the one that has exited.
        if self._answer is not None or self._has_open_run:
            self.end_run(UNFINISHED, exited_ms if self.busy_ms <= self.active_ms + _AT_ONCE_MS else 0)
            return
        for prompt in self.inbox.take_prompts():
            if prompt.intent is Intent.PROMPT:
                self._open_run(prompt, "", prompt.created_ms)
        self.end_run(UNFINISHED, exited_ms)

    def end_run(self, status: EndStatus, exited_ms: int = 0) -> None:
        """Finish the run and all that it waits for. The status holds unless the messages tell another."""
        self._cut_answer_short(exited_ms)
        run = self.run
        if run is None or run.closed:
            return
        self._scope.subagents.end_awaited(self.session.id, run, exited_ms)
        timing = None
        if self._ending is not None:
            status = self._ending.status
        else:
            self.active_ms = max(self.active_ms, exited_ms)
        end_ms = self.active_ms
        if run.end_ns == run.start_ns:  # Nothing has answered its prompt.
            end_ms = max(run.start_ns // MILLISECOND, exited_ms)
            timing = timing_without_end(run.start_ns, end_ms * MILLISECOND)
        if self._subagent is not None:
            self._scope.subagents.note_end(self._subagent, end_ms)
        run.finish(end_ms * MILLISECOND, status, timing)

    def save(self) -> dict[str, Any]:
        """Return what `restore` needs, once no work is open."""
        return {
            "inbox": self.inbox.save(),
            "run": None if self.run is None else self.run.anchor.save(),
            "active_ms": self.active_ms,
            "answered_id": self._answered_id,
            "has_ended": self._ending is not None,
            "model_spans": self.model_spans.save(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.inbox.restore(saved["inbox"])
        self.run = self._scope.builder.restore_anchor(saved["run"]).run if saved["run"] else None
        self.active_ms = int(saved["active_ms"])
        self._answered_id = saved["answered_id"]
        self._ending = Ending(SUCCESS) if saved["has_ended"] else None
        self.model_spans.restore(saved["model_spans"])

    @property
    def _has_open_run(self) -> bool:
        return self.run is not None and not self.run.closed

    def _pass_over_copy(self, message: Message) -> None:
        """Count the turns that a fork has copied from its original."""
        builder = self._scope.builder
        self.inbox.settle(message)
        if builder.turn is not None and message.role == "user" and read_prompt(message).intent is Intent.PROMPT:
            builder.turn += 1

    def _feed_answer(self, message: Message) -> None:
        if self._answer is None or self._answer.message.id != message.id:
            self._cut_answer_short(0)
            self._choose_run(message)
            self._ending = None
            self._answer = Answer(self._scope, self.session, self.run, message)
        self._answer.update(message)
        if self._answer.active_ms > self.active_ms:
            self.active_ms = self._answer.active_ms
        self._scope.subagents.place_waiting()
        if self._answer.is_settled:
            self._settle(message, 0)

    def _choose_run(self, message: Message) -> None:
        """Open a run for each prompt that this message is the first to answer."""
        # Early versions do not say what a message answers.
        parent_id = message.parent_id or next(reversed(self.inbox.waiting), self._answered_id)
        if parent_id in self.inbox.waiting:
            prompts = self.inbox.take_prompts(parent_id)
        elif self.run is not None and (parent_id == self._answered_id or parent_id in self.inbox.settled):
            return
        else:
            problem = f"the message {message.id} answers a prompt that is not there"
            self._scope.builder.out.report(Rule.ROUND_WITHOUT_PROMPT, self._location, problem)
            prompts = [Prompt(parent_id or message.id, message.time.created, Intent.PROMPT, "unknown")]
        self._answered_id = parent_id

        openers = [prompt for prompt in prompts if prompt.intent is Intent.PROMPT and not self._is_replay(prompt)]
        last = prompts[-1]
        for prompt in prompts:
            if prompt.intent in (Intent.AUTO_COMPACTION, Intent.MANUAL_COMPACTION):
                self.model_spans.compaction_request = prompt
        is_between_rounds = last.intent is Intent.MANUAL_COMPACTION and message.is_summary
        if not openers and not is_between_rounds and not self._continues(last):
            openers = [last if last.intent is Intent.NOTE else last._replace(trigger="system")]
        for prompt in openers:
            self._open_run(prompt, message.agent or message.mode, message.time.created)
        if is_between_rounds:
            self._hand_over(last)

    def _is_replay(self, prompt: Prompt) -> bool:
        """Say whether this is the copy of the last prompt that OpenCode sends after a request was too large."""
        return self.model_spans.is_after_auto_compaction and 0 <= prompt.created_ms - self.active_ms <= _AT_ONCE_MS

    def _continues(self, prompt: Prompt) -> bool:
        """Say whether a message that the user did not type belongs to the last run."""
        if self.run is None:
            return False
        if prompt.intent is Intent.AUTO_COMPACTION or self._is_replay(prompt):
            return True
        return prompt.created_ms <= self.active_ms + (_AT_ONCE_MS if self._ending is None else 0)

    def _hand_over(self, prompt: Prompt) -> None:
        """End the run before this prompt. OpenCode turns to a queued prompt without finishing the one before."""
        was_queued = prompt.created_ms <= self.active_ms + _AT_ONCE_MS
        self.end_run(SUCCESS if was_queued else UNFINISHED)

    def _open_run(self, prompt: Prompt, agent_name: str, answered_ms: int) -> None:
        self._hand_over(prompt)
        span_id = self.session.span_id(prompt.id)
        start_ns = prompt.created_ms * MILLISECOND
        if self.session.parent_id:
            run = self._scope.builder.open_subagent(span_id, start_ns, agent_name)
            run.attributes[names.AGENT_ID] = self.session.id
            self._subagent = Subagent(self, run, prompt, self._run_of_parent_at(prompt.created_ms))
            self._scope.subagents.add(self._subagent)
        else:
            run = self._open_round(span_id, prompt, answered_ms)

        run.start_is_known = prompt.text is not None
        if run.start_is_known:
            run.add_prompt(prompt.text, start_ns, "queued" if prompt.created_ms < self.active_ms else prompt.trigger)
        self.run = run
        self.active_ms = max(self.active_ms, prompt.created_ms)
        self._ending = None
        self.model_spans.is_after_auto_compaction = False

    def _open_round(self, span_id: bytes, prompt: Prompt, answered_ms: int) -> AgentRun:
        scope = self._scope
        trace_id = ids.trace_id(span_id.hex())
        run = scope.builder.open_round(trace_id, span_id, prompt.created_ms * MILLISECOND, prompt.trigger)
        run.attributes.update(scope.builder.projects.attributes(self.session.directory, None))
        if self.session.version:
            run.attributes[names.AGENT_VERSION] = self.session.version
        if prompt.command:
            run.attributes[names.COMMAND] = prompt.command
        waker = scope.speakers.get(prompt.woken_by)
        if waker is not None and waker.run is not None and waker.run.known_trace_id:
            run.links.append(Link(waker.run.known_trace_id, waker.run.span_id, "woken_by"))
        inherits = scope.builder.options.inherit_traceparent and answered_ms >= scope.traceparent_since_ms
        if inherits and (caller := ids.parse_traceparent(scope.traceparent)):
            run.trace_id, run.parent_id = caller
        return run

    def _run_of_parent_at(self, time_ms: int) -> AgentRun | None:
        parent = self._scope.speakers.get(self.session.parent_id)
        if parent is not None and (parent.is_working or time_ms <= parent.active_ms):
            return parent.run
        return None

    def _cut_answer_short(self, exited_ms: int) -> None:
        """Settle a message whose process was killed. Its subagents died with it."""
        answer = self._answer
        if answer is None:
            return
        if self.run is not None:
            self._scope.subagents.end_awaited(self.session.id, self.run, exited_ms)
        answer.cut_short(exited_ms)
        self.active_ms = max(self.active_ms, answer.active_ms)
        self._settle(answer.message, exited_ms)

    def _settle(self, message: Message, exited_ms: int) -> None:
        """Make the spans of a message's model calls, and see whether the run may be over."""
        self._answer = None
        self.inbox.settle(message)
        steps = steps_of(message)
        if message.time.completed:
            self._ending = ending_after(message, steps[-1])
        else:
            self._ending = Ending(UNFINISHED)
            self.active_ms = max(self.active_ms, steps[-1].answered_ms, exited_ms)
        self.model_spans.add(self.run, message, steps, self.active_ms)
