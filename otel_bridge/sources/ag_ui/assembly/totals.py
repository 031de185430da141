"""What the spans of a run add up to."""

from dataclasses import dataclass

from otel_bridge.assembly.streaming import StreamMeter, describe_pipeline, estimate_tokens, milliseconds
from otel_bridge.model import names
from otel_bridge.model.intervals import Interval
from otel_bridge.model.limits import MAX_OPEN_CALLS
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Outcome, Span
from otel_bridge.sources.ag_ui.assembly.tree import Item, Moment, Tree

_MOST_INTERVALS = 5000  # of tools and text in one run. A longer run gets no pipeline figures.
_NEVER_RAN = (Outcome.SUSPENDED, Outcome.DENIED)


@dataclass(slots=True)
class _Streak:
    """Failures of one tool, without a success since."""

    attempts: int
    first_end: Moment
    last_end_ns: int


class Totals:
    def __init__(self, tree: Tree) -> None:
        self.meter = StreamMeter(tree.options.stall_ms)
        self.answer = ""
        self.last_text_ns = 0  # when the latest message began
        self._tree = tree
        self._first_content: Moment | None = None
        self._first_tool_call: Moment | None = None
        self._calls = self._errors = self._retries = self._tool_ns = 0
        self._recovery_ns: int | None = None
        self._are_tools_timed = True
        self._has_reasoning = False
        self._streaks: Recent[str, _Streak] = Recent(MAX_OPEN_CALLS)
        self._executing: list[Interval] = []
        self._streaming: list[Interval] = []
        self._intervals = 0
        tree.on_span = self._add

    def note_content(self, now: Moment) -> None:
        self._first_content = self._first_content or now
        self.last_text_ns = now.ns

    def note_tool_call(self, now: Moment) -> None:
        self._first_tool_call = self._first_tool_call or now

    def add_text(self, part: StreamMeter, answer: str) -> None:
        self.meter.merge(part)
        self.answer = answer or self.answer
        self._keep(self._streaming, part.first_ns, part.last_ns)

    def describe(self, run: Span, completed: Moment | None, text_tokens: int | None) -> None:
        tree = self._tree
        attributes = run.attributes
        attributes[names.TOOL_CALLS] = self._calls
        attributes[names.ERRORS] = self._errors + (run.outcome == Outcome.ERROR)
        if self._retries:
            attributes[names.RETRIES] = self._retries
        is_only_text = not (self._calls or self._has_reasoning)
        self.meter.describe(attributes, text_tokens if is_only_text else None, timed=tree.is_exact)
        if text_tokens is None and self.meter.characters:
            attributes[names.ESTIMATED_OUTPUT_TOKENS] = estimate_tokens(self.meter.characters)
        if not run.timed:
            return
        for name, moment in (
            (names.TIME_TO_FIRST_EVENT_MS, tree.first if tree.origin.requested_ns else None),
            (names.TIME_TO_FIRST_CONTENT_MS, self._first_content),
            (names.TIME_TO_FIRST_TOOL_CALL_MS, self._first_tool_call),
            (names.TIME_TO_COMPLETION_MS, completed),
        ):
            if moment is not None and moment.is_known and tree.start.is_known:
                attributes[name] = milliseconds(moment.ns - run.start_ns)
        if self._recovery_ns is not None:
            attributes[names.RECOVERY_MS] = milliseconds(self._recovery_ns)
        if not self._are_tools_timed:
            return
        attributes[names.TOOL_TOTAL_MS] = milliseconds(self._tool_ns)
        if tree.is_exact and completed and completed.is_known and self._intervals <= _MOST_INTERVALS:
            describe_pipeline(run, self._executing, self._streaming)

    def _add(self, item: Item, span: Span) -> None:
        self._errors += item.outcome is Outcome.ERROR and item.kind is not Kind.STEP
        self._has_reasoning |= item.kind is Kind.MESSAGE and bool(item.subject)
        if item.kind is not Kind.TOOL:
            return
        self._calls += 1
        self._note_attempt(item, span)
        if item.outcome not in _NEVER_RAN:
            self._are_tools_timed &= span.timed
            self._tool_ns += span.duration_ns
            self._keep(self._executing, span.start_ns, span.end_ns)

    def _note_attempt(self, call: Item, span: Span) -> None:
        """A call that was already under way when another failed is no retry of it."""
        streak = self._streaks.get(call.subject)
        end = call.end or call.start
        if streak is not None and span.start_ns >= streak.last_end_ns:
            streak.attempts += 1
            self._retries += 1
            span.attributes[names.ATTEMPT] = streak.attempts
            if call.outcome is Outcome.OK:
                self._streaks.pop(call.subject)
                if end.is_known and streak.first_end.is_known:
                    span.attributes[names.RECOVERY_MS] = milliseconds(end.ns - streak.first_end.ns)
                    self._recovery_ns = (self._recovery_ns or 0) + end.ns - streak.first_end.ns
        if call.outcome is Outcome.ERROR:
            streak = self._streaks[call.subject] = streak or _Streak(1, end, 0)
            streak.last_end_ns = end.ns

    def _keep(self, intervals: list[Interval], start_ns: int, end_ns: int) -> None:
        if end_ns > start_ns:
            self._intervals += 1
            if self._intervals <= _MOST_INTERVALS:
                intervals.append((start_ns, end_ns))
