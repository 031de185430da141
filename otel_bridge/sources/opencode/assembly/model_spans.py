"""This module makes the spans of a conversation's model calls, with their retries and compactions."""

from typing import Any

from otel_bridge.assembly.builder import UNFINISHED, AgentRun, Compaction, ModelCall, SpanBuilder
from otel_bridge.assembly.turns import timing_without_end
from otel_bridge.model import ids, names
from otel_bridge.model.span import Outcome, SpanEvent, Timing
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.opencode.assembly.prompts import Intent, Prompt
from otel_bridge.sources.opencode.assembly.records import Message, Session
from otel_bridge.sources.opencode.assembly.responses import Step, model_calls, reply_of


class ModelSpans:
    """Takes the settled assistant messages of one session."""

    def __init__(self, builder: SpanBuilder, session: Session) -> None:
        self.retries: dict[int, int] = {}  # the times of failed requests, by the times of their next attempts
        self.compaction_request: Prompt | None = None  # It asks for a summary that is still to come.
        self.is_after_auto_compaction = False  # No model call has followed it yet.
        self._builder = builder
        self._session = session
        self._was_compacted = False
        self._context_tokens: int | None = None

    def add(self, run: AgentRun | None, message: Message, steps: list[Step], end_ms: int) -> None:
        """Make the spans of a message that was last heard of at `end_ms`. Only a summary can do without a run."""
        calls = model_calls(self._session, message, steps, with_content=self._builder.keeps_content)
        if not calls:
            return
        last = calls[-1]
        if last.status is UNFINISHED:
            last.end_ns = end_ms * MILLISECOND
            last.timing = timing_without_end(last.start_ns, last.end_ns)
        if self.retries:
            self._add_retries(last, message)

        if message.is_summary:
            self._add_compaction(run, message, calls, end_ms)
        elif run is not None:
            self._add_calls(run, calls)
            if self._builder.keeps_content:
                run.reply = reply_of(steps[-1]) or run.reply

    def save(self) -> Any:
        return self._was_compacted, self._context_tokens

    def restore(self, saved: Any) -> None:
        self._was_compacted, self._context_tokens = saved

    def _add_retries(self, call: ModelCall, message: Message) -> None:
        last_ms = message.time.completed or call.end_ns // MILLISECOND
        times = sorted(time_ms for time_ms in self.retries.values() if message.time.created <= time_ms <= last_ms)
        self.retries = {key: time_ms for key, time_ms in self.retries.items() if time_ms > last_ms}
        call.events = [SpanEvent(names.RETRY_EVENT, time_ms * MILLISECOND, {}) for time_ms in times]
        call.retries = max(call.retries, len(times))

    def _add_calls(self, run: AgentRun, calls: list[ModelCall]) -> None:
        self.is_after_auto_compaction = False
        for call in calls:
            span = run.add_model_call(call)
            if self._was_compacted:
                span.attributes[names.COMPACTED] = True
            if call.usage is not None:
                self._context_tokens = call.usage.input + call.usage.output

    def _add_compaction(self, run: AgentRun | None, message: Message, calls: list[ModelCall], end_ms: int) -> None:
        request = self.compaction_request
        self.compaction_request = None
        for call in calls:
            call.purpose = "compact"
        compaction = Compaction(
            self._session.span_id(message.id, "compaction"),
            (request.created_ms if request else message.time.created) * MILLISECOND,
            end_ms * MILLISECOND,
            Timing.MEASURED if message.time.completed else calls[-1].timing,
            calls[-1].status,
            trigger=request.trigger if request else None,
            tokens_before=self._context_tokens,
            model_calls=calls,
        )
        is_manual = request is not None and request.intent is Intent.MANUAL_COMPACTION
        if run is None or (is_manual and run.closed):
            self._builder.add_compaction_between_rounds(ids.trace_id(compaction.span_id.hex()), compaction)
        else:
            run.add_compaction(compaction)
        if compaction.status.outcome is Outcome.OK:
            self._was_compacted = True
            self.is_after_auto_compaction = not is_manual
