"""Adds up the spans of a run: its tool calls, errors, retries and streamed text, and where its time went."""

from dataclasses import dataclass

from otel_bridge.assembly.streaming import StreamMeter, describe_pipeline, estimate_tokens, milliseconds
from otel_bridge.model import names
from otel_bridge.model.intervals import Interval
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.sources.ag_ui.assembly.tree import EventTime, RunTree, SpanDraft

# The pipeline figures need every interval of tools and text. A run with more gets none, so that its memory stays flat.
# Recorded runs have up to 20 spans, and this many intervals take about 0.6 MB.
_MAX_INTERVALS = 5000
_OUTCOMES_WITHOUT_EXECUTION = (Outcome.SUSPENDED, Outcome.DENIED)


@dataclass(slots=True)
class _FailureStreak:
    """Describes the failures of one tool that no success has followed yet."""

    first_failure: EventTime
    last_failure_ns: int
    attempts: int = 1


class RunTotals:
    """Sees each span of a run as it is emitted, and puts the sums on the run's own span."""

    def __init__(self, tree: RunTree) -> None:
        self.meter = StreamMeter(tree.options.stall_ms)  # It covers all text of the assistant.
        self.answer = ""  # This is the main agent's latest message.
        self.latest_text_start_ns = 0
        self._tree = tree
        self._first_content: EventTime | None = None
        self._first_tool_call: EventTime | None = None
        self._tool_calls = 0
        self._errors = 0
        self._retries = 0
        self._tool_ns = 0
        self._recovery_ns: int | None = None
        self._are_all_tools_timed = True
        self._has_reasoning = False
        self._streaks_by_tool: dict[str, _FailureStreak] = {}
        self._executing: list[Interval] = []
        self._streaming: list[Interval] = []
        self._waiting: list[Interval] = []
        self._interval_count = 0
        tree.on_span = self._add_span

    def note_text_start(self, time: EventTime) -> None:
        """Note that the first text of a message has arrived."""
        self._first_content = self._first_content or time
        self.latest_text_start_ns = time.ns

    def note_tool_call(self, time: EventTime) -> None:
        """Note that a tool call has appeared."""
        self._first_tool_call = self._first_tool_call or time

    def add_text(self, meter: StreamMeter, answer: str) -> None:
        """Add a finished message. `answer` is its text, or is empty if it cannot be the run's answer."""
        self.meter.merge(meter)
        self.answer = answer or self.answer
        self._keep_interval(self._streaming, meter.first_ns, meter.last_ns)

    def add_attributes(self, run: Span, completed: EventTime | None, text_tokens: int | None) -> None:
        """Put the sums on the run's span. `text_tokens` is the stated output without reasoning, if there is one."""
        attributes = run.attributes
        attributes[names.TOOL_CALLS] = self._tool_calls
        attributes[names.ERRORS] = self._errors + (1 if run.outcome == Outcome.ERROR else 0)
        if self._retries:
            attributes[names.RETRIES] = self._retries
        # The stated tokens give the text's rate only if the model wrote nothing else.
        is_only_text = not (self._tool_calls or self._has_reasoning)
        self.meter.describe(attributes, text_tokens if is_only_text else None, timed=self._tree.has_precise_times)
        if text_tokens is None and self.meter.characters:
            attributes[names.ESTIMATED_OUTPUT_TOKENS] = estimate_tokens(self.meter.characters)
        if run.timed:
            self._add_latencies(run, completed)
            self._add_durations(run, completed)

    def _add_latencies(self, run: Span, completed: EventTime | None) -> None:
        tree = self._tree
        if not tree.start.is_known:
            return
        milestones = {
            names.TIME_TO_FIRST_EVENT_MS: tree.first_event if tree.origin.requested_ns else None,
            names.TIME_TO_FIRST_CONTENT_MS: self._first_content,
            names.TIME_TO_FIRST_TOOL_CALL_MS: self._first_tool_call,
            names.TIME_TO_COMPLETION_MS: completed,
        }
        for name, time in milestones.items():
            if time is not None and time.is_known:
                # The client's own measurement may be there already.
                run.attributes.setdefault(name, milliseconds(time.ns - run.start_ns))

    def _add_durations(self, run: Span, completed: EventTime | None) -> None:
        if self._recovery_ns is not None:
            run.attributes[names.RECOVERY_MS] = milliseconds(self._recovery_ns)
        if not self._are_all_tools_timed:
            return
        run.attributes[names.TOOL_TOTAL_MS] = milliseconds(self._tool_ns)
        is_end_known = completed is not None and completed.is_known
        if self._tree.has_precise_times and is_end_known and self._interval_count <= _MAX_INTERVALS:
            describe_pipeline(run, self._executing, self._streaming, self._waiting)

    def _add_span(self, draft: SpanDraft, span: Span) -> None:
        # A step fails because something inside it did, and that is counted already.
        if draft.outcome is Outcome.ERROR and draft.kind is not Kind.STEP:
            self._errors += 1
        # Of all messages, only reasoning has a subject.
        if draft.kind is Kind.MESSAGE and draft.subject:
            self._has_reasoning = True
        if draft.kind is Kind.TOOL:
            self._add_tool_call(draft, span)
        if draft.kind is Kind.WAIT and span.timed:
            self._keep_interval(self._waiting, span.start_ns, span.end_ns)

    def _add_tool_call(self, call: SpanDraft, span: Span) -> None:
        self._tool_calls += 1
        self._track_retries(call, span)
        if call.outcome in _OUTCOMES_WITHOUT_EXECUTION:
            return
        if not span.timed:
            self._are_all_tools_timed = False
        self._tool_ns += span.duration_ns
        self._keep_interval(self._executing, span.start_ns, span.end_ns)

    def _track_retries(self, call: SpanDraft, span: Span) -> None:
        """Number a call that follows a failure of the same tool, and start or end that tool's streak of failures."""
        tool = call.subject
        end = call.end or call.start
        streak = self._streaks_by_tool.get(tool)
        # A call that was already under way when the other one failed is no retry of it.
        if streak is not None and span.start_ns >= streak.last_failure_ns:
            streak.attempts += 1
            self._retries += 1
            span.attributes[names.ATTEMPT] = streak.attempts
            if call.outcome is Outcome.OK:
                del self._streaks_by_tool[tool]
                self._add_recovery(span, streak.first_failure, end)
        if call.outcome is Outcome.ERROR:
            if streak is None:
                self._streaks_by_tool[tool] = _FailureStreak(first_failure=end, last_failure_ns=end.ns)
            else:
                streak.last_failure_ns = end.ns

    def _add_recovery(self, span: Span, failure: EventTime, success: EventTime) -> None:
        if failure.is_known and success.is_known:
            recovery_ns = success.ns - failure.ns
            span.attributes[names.RECOVERY_MS] = milliseconds(recovery_ns)
            self._recovery_ns = (self._recovery_ns or 0) + recovery_ns

    def _keep_interval(self, intervals: list[Interval], start_ns: int, end_ns: int) -> None:
        if end_ns > start_ns:
            self._interval_count += 1
            if self._interval_count <= _MAX_INTERVALS:
                intervals.append((start_ns, end_ns))
