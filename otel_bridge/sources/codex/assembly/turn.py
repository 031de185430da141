"""This module makes the span of one turn, which is a round, a run of a subagent, or a compaction alone."""

from otel_bridge.assembly.builder import (
    INTERRUPTED,
    SUCCESS,
    UNFINISHED,
    AgentRun,
    Anchor,
    Compaction,
    EndStatus,
    ModelCall,
)
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.span import GUESS, Outcome, Timing
from otel_bridge.model.times import SECOND
from otel_bridge.sources.codex.assembly.calls import ToolCalls
from otel_bridge.sources.codex.assembly.hook_facts import TurnFacts
from otel_bridge.sources.codex.assembly.records import Payload
from otel_bridge.sources.codex.assembly.responses import Responses
from otel_bridge.sources.codex.assembly.state import EndedTurn, SessionState, ThreadState

_DEFAULT_AGENT_NAME = "default"  # Codex tells hooks this for a subagent without a role.
_SUMMARY_TO_COMPACTED = SECOND  # The record of a compaction follows its summary within 60 ms.


class Turn:
    """Gathers the work of one turn. Its run is opened late, since a turn that only compacts is no round."""

    def __init__(
        self,
        session: SessionState,
        thread: ThreadState,
        turn_id: str,
        span_id: bytes,
        start_ns: int,
        location: Location,
    ) -> None:
        self.id = turn_id  # This is empty if no `task_started` began the turn.
        self.start_ns = start_ns
        self.location = location
        self.has_prompt = False
        self.states_errors = False  # Its version also writes a `token_count` only after a stream has ended.
        self.facts = session.facts.setdefault(turn_id, TurnFacts()) if turn_id else TurnFacts()
        self.responses = Responses(session, thread, self.facts, start_ns, self._add_model_call)
        self.calls = ToolCalls(session, thread, self.facts, turn_id)
        self._session = session
        self._builder = session.builder
        self._thread = thread
        self._span_id = span_id
        self._run: AgentRun | None = None
        self._trace: tuple[bytes, bytes] | None = None
        self._compactions: list[Compaction] = []  # They wait for their ends, or to learn whether the turn is a round.

    @property
    def anchor(self) -> Anchor:
        """Return the anchor that puts a span under the turn's own, whatever that turns out to be."""
        if self._run is not None:
            return self._run.anchor
        trace_id, _ = self._trace_and_caller()
        return self._builder.closed_run(trace_id, self._span_id).anchor

    @property
    def has_anchor(self) -> bool:
        """Say whether spans can be put under the turn. A subagent's must be opened first."""
        return self._run is not None or not self._thread.header.parent_id

    @property
    def known_trace_id(self) -> bytes:
        return b"" if self._run is None else self._run.known_trace_id

    def run(self, trigger: str = "unknown") -> AgentRun:
        """Return the turn's run, for work to be added to it. If this opens a round, it gets the trigger."""
        run = self._run or self._open_round(trigger)
        if self._compactions:
            self._add_compactions(run)
        return run

    def open_as_subagent(self) -> AgentRun:
        header = self._thread.header
        run = self._builder.open_subagent(self._span_id, self.start_ns, header.agent_name or _DEFAULT_AGENT_NAME)
        run.attributes[names.AGENT_ID] = header.thread_id
        if header.is_spawned:
            run.attributes[names.BACKGROUND] = True  # Its call returns at once.
        self._run = run
        return run

    def add_prompt(self, text: str, time_ns: int, trigger: str = "prompt", length: int = 0) -> None:
        self.responses.flush()
        self.run(trigger).add_prompt(text, time_ns, "queued" if self.has_prompt else trigger, length)
        self.has_prompt = True
        self.responses.note_input(time_ns)

    def begin_compaction(self, record: Payload, time_ns: int) -> None:
        """Take the record `compacted`, which follows the response that wrote the summary."""

        def is_summary(call: ModelCall) -> bool:
            if record.compaction_response_id:
                return call.response_id == record.compaction_response_id
            # A provider that compacts on its side leaves no summary, and older versions no usage of it.
            return bool(record.message) and time_ns - call.end_ns < _SUMMARY_TO_COMPACTED

        start_ns = self.responses.ready_ns
        summary = self.responses.take_summary(is_summary)
        span_id = self._thread.span_id("compaction", time_ns)
        if not self._builder.claim(span_id):
            return
        compaction = Compaction(span_id, start_ns, time_ns, trigger="auto", tokens_before=self._thread.context_tokens)
        if summary is not None:
            summary.purpose = "compact"
            compaction.model_calls = [summary]
        self._compactions.append(compaction)
        self._thread.context_tokens = None
        self.responses.note_ready(time_ns)

    def note_context_size(self, tokens: int) -> None:
        """Take the size of the context after a compaction."""
        if self._compactions:
            self._compactions[-1].tokens_after = tokens

    def note_compaction_times(self, start_ns: int, end_ns: int) -> None:
        if not self._compactions:
            return
        compaction = self._compactions[-1]
        compaction.end_ns = end_ns
        if start_ns:
            compaction.start_ns = start_ns
            compaction.timing = Timing.MEASURED
            for call in compaction.model_calls:
                call.start_ns = max(call.start_ns, start_ns)
        self.responses.note_ready(end_ns)

    def complete(self, end_ns: int, error: EndStatus | None, reply: str | None) -> None:
        """End the turn as its `task_complete` says."""
        status = error or SUCCESS
        is_guess = False
        if error is None and self._is_empty:
            # A prompt that a hook has blocked leaves nothing but an empty turn.
            self._open_round("prompt", is_turn=False)
            status = EndStatus(Outcome.DENIED)
            is_guess = not self.facts.is_blocked
        elif error is None and not self.states_errors and reply is None and self.responses.awaits_reply:
            # Older versions leave no other sign of a request that failed for good.
            status = EndStatus(Outcome.ERROR, "no_reply")
            is_guess = True
        if reply and self._builder.keeps_content:
            self.note_reply(reply)
        self.finish(end_ns, status, is_guess=is_guess)

    def note_reply(self, text: str) -> None:
        if self._run is not None:
            self._run.reply = text

    def close(self, last_heard_ns: int, exited_ns: int | None = None) -> None:
        """End a turn that has no record of its end. Versions without turns write none."""
        only_compacted = self._run is None and bool(self._compactions)
        if not self.id and (self.responses.has_answered or only_compacted):
            self.finish(last_heard_ns, SUCCESS)
            return
        self._builder.out.report(Rule.START_WITHOUT_END, self.location, "the turn never ends")
        self.finish(max(last_heard_ns, exited_ns or 0), UNFINISHED)

    def finish(self, end_ns: int, status: EndStatus, *, is_guess: bool = False) -> None:
        self.responses.finish(end_ns, status, is_guess=is_guess)
        if self._run is None and len(self._compactions) == 1:
            self._finish_as_compaction(end_ns)
        else:
            run = self.run()
            self.calls.finish(run, end_ns, INTERRUPTED if status == INTERRUPTED else UNFINISHED)
            self._name_project(run)
            if is_guess:
                run.attributes[names.MATCH] = GUESS
            run.finish(end_ns, status, None if self.id else Timing.INFERRED)
        self._session.facts.pop(self.id, None)
        if self.id:
            self._session.turns[self.id] = self.anchor
        self._thread.ended_turns.append(EndedTurn(self.start_ns, end_ns, self.anchor))
        self._session.subagents.place()

    @property
    def _is_empty(self) -> bool:
        return self._run is None and not self._compactions and not self.responses.has_begun

    def _open_round(self, trigger: str, *, is_turn: bool = True) -> AgentRun:
        trace_id, caller_id = self._trace_and_caller()
        run = self._builder.open_round(trace_id, self._span_id, self.start_ns, trigger, is_turn=is_turn)
        run.parent_id = caller_id
        if self._thread.header.version:
            run.attributes[names.AGENT_VERSION] = self._thread.header.version
        if trigger == "unknown" and not self.id:
            self._builder.out.report(Rule.ROUND_WITHOUT_PROMPT, self.location, "this work follows no prompt")
        self._run = run
        return run

    def _trace_and_caller(self) -> tuple[bytes, bytes]:
        """Return the id of the round's trace, and that of the span which has started Codex, if that is wanted."""
        if self._trace is None:
            self._trace = (ids.trace_id(self._span_id.hex()), b"")
            if self._builder.options.inherit_traceparent:
                self._trace = ids.parse_traceparent(self.facts.traceparent or self._session.traceparent) or self._trace
        return self._trace

    def _name_project(self, run: AgentRun) -> None:
        """Name a round's project. The directory can be stated after the round has opened."""
        if not self._thread.header.parent_id:
            run.attributes.update(self._builder.projects.attributes(self._thread.cwd, self._thread.header.branch))

    def _add_model_call(self, call: ModelCall) -> None:
        run = self.run()
        self._name_project(run)  # The call takes its project from the round.
        run.add_model_call(call)
        if call.usage is not None:
            self._thread.context_tokens = call.usage.input + call.usage.output

    def _add_compactions(self, run: AgentRun) -> None:
        for compaction in self._compactions:
            run.add_compaction(compaction)
        self._compactions = []

    def _finish_as_compaction(self, end_ns: int) -> None:
        (compaction,) = self._compactions
        compaction.span_id = self._span_id
        compaction.start_ns = self.start_ns
        compaction.end_ns = end_ns
        compaction.trigger = "manual"
        compaction.attributes = self._builder.projects.attributes(self._thread.cwd, self._thread.header.branch)
        trace_id, compaction.parent_id = self._trace_and_caller()
        self._builder.add_compaction_between_rounds(trace_id, compaction)
