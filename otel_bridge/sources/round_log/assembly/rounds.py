"""Keeps a round or a warm-up open until its turn is over and its last response and tool call have ended."""

from otel_bridge.assembly.builder import AgentRun, EndStatus, ToolExecution
from otel_bridge.assembly.projects import project_attributes
from otel_bridge.assembly.streaming import StreamMeter, describe_pipeline, milliseconds
from otel_bridge.assembly.turns import timing_without_end
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.intervals import Interval
from otel_bridge.model.span import Attributes, Kind, Outcome, Span, Timing
from otel_bridge.sources.round_log.assembly.lines import LineInfo, ProcessInfo
from otel_bridge.sources.round_log.assembly.scope import ProcessScope

# Real process ids have up to 10 digits. A much longer number would not fit into an OTLP integer.
_MAX_PID_DIGITS = 11


class LoggedRound:
    """Counts the open work of the builder's run, and measures where the run's time went."""

    def __init__(self, scope: ProcessScope, run: AgentRun, start: LineInfo) -> None:
        self.scope = scope
        self.run = run
        self.start = start
        self.outcome = Outcome.UNFINISHED  # This is how the round would end if nothing more were heard.
        self.has_response = False
        self.was_stopped = False
        self.turn_ended_ns: int | None = None
        self._end_is_timed = True
        self._open_work = 0
        self._text = StreamMeter()
        self._first_call_ns: int | None = None
        self._tool_calls = 0
        self._executing: list[Interval] = []
        self._streaming: list[Interval] = []
        # The round's model calls take their project from it.
        run.attributes |= project_attributes(scope.info.cwd, None)

    @property
    def is_warmup(self) -> bool:
        return self.run.kind is Kind.WARMUP

    def hold(self) -> None:
        """Keep the round open for one more response, call or result, until `release`."""
        self._open_work += 1

    def release(self) -> None:
        """Note that a response, call or result has become a span."""
        self._open_work -= 1
        self._finish_if_done()

    def hold_for_response(self) -> None:
        """Note that a response has begun, so that an earlier answer was not the last."""
        self.hold()
        self.has_response = True
        self.outcome = Outcome.UNFINISHED

    def hold_for_call(self, time_ns: int) -> None:
        """Note that the model has begun to write a tool call."""
        self.hold()
        if self._first_call_ns is None:
            self._first_call_ns = time_ns

    def add_tool_call(self, call: ToolExecution) -> None:
        """Make the span of a finished call, and count its time."""
        span = self.run.add_tool_call(call)
        self._tool_calls += 1
        if span.timed and not self.run.closed:
            self._executing.append((span.start_ns, span.end_ns))

    def add_text(self, meter: StreamMeter) -> None:
        """Count a finished block of the answer's text."""
        if self.run.closed:
            return
        self._text.merge(meter)
        if meter.first_ns:
            self._streaming.append((meter.first_ns, meter.last_ns))

    def note_stop(self, line: LineInfo) -> None:
        """Note that the agent itself has ended the round."""
        self.run.end_ns = max(self.run.end_ns, line.time_ns)
        self.was_stopped = True
        self._end_is_timed = line.is_timed

    def end_turn(self, time_ns: int) -> None:
        """Let the round close as soon as its open work has ended."""
        if self.turn_ended_ns is None:
            self.turn_ended_ns = time_ns
        self._finish_if_done()

    def turn_ended_before(self, time_ns: int) -> bool:
        return self.turn_ended_ns is not None and self.turn_ended_ns < time_ns

    def _finish_if_done(self) -> None:
        run = self.run
        if run.closed or self._open_work or self.turn_ended_ns is None:
            return
        outcome = Outcome.OK if self.was_stopped or self.is_warmup else self.outcome
        timing = Timing.MEASURED if self._end_is_timed else Timing.UNKNOWN
        if outcome is Outcome.UNFINISHED:
            self.scope.report(Rule.START_WITHOUT_END, self.start, "the round that starts here never ended")
            timing = timing_without_end(run.start_ns, run.end_ns)
        if not self.start.is_timed:
            timing = Timing.UNKNOWN
        run.attributes |= self.start.attributes() | _process_attributes(self.scope.info)
        span = run.finish(run.end_ns, EndStatus(outcome), timing)
        if span is not None and not self.is_warmup:
            self._add_measurements(span)
        # A closed round is kept for late work, which needs none of these.
        self._text = StreamMeter()
        self._executing = []
        self._streaming = []

    def _add_measurements(self, span: Span) -> None:
        attributes = span.attributes
        attributes[names.TOOL_CALLS] = self._tool_calls
        self._text.describe(attributes, timed=span.timed)
        if not span.timed:
            return
        milestones = {
            names.TIME_TO_FIRST_CONTENT_MS: self._text.first_ns,
            names.TIME_TO_FIRST_TOOL_CALL_MS: self._first_call_ns,
            names.TIME_TO_COMPLETION_MS: None if span.outcome == Outcome.UNFINISHED else span.end_ns,
        }
        for name, time_ns in milestones.items():
            if time_ns is not None and time_ns >= span.start_ns:
                attributes[name] = milliseconds(time_ns - span.start_ns)
        every_call_is_timed = len(self._executing) == self._tool_calls
        if every_call_is_timed:
            attributes[names.TOOL_TOTAL_MS] = milliseconds(sum(end - start for start, end in self._executing))
            describe_pipeline(span, self._executing, self._streaming)


def _process_attributes(info: ProcessInfo) -> Attributes:
    attributes = project_attributes(info.cwd, None)
    if info.version:
        attributes[names.AGENT_VERSION] = info.version
    if info.pid.isdecimal() and len(info.pid) <= _MAX_PID_DIGITS:
        attributes[names.PROCESS_ID] = int(info.pid)
    return attributes
