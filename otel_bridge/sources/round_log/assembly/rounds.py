"""A round or a warm-up, which gathers totals until its turn is over and its last response and call have ended."""

from dataclasses import dataclass, field

from otel_bridge.assembly.streaming import StreamMeter, describe_pipeline, milliseconds
from otel_bridge.assembly.turns import conversation, project_attributes, prompt_event, timing_without_end
from otel_bridge.model import names
from otel_bridge.model.findings import Rule
from otel_bridge.model.intervals import Interval
from otel_bridge.model.limits import MAX_SPANS_PER_TRACE
from otel_bridge.model.span import Attributes, Kind, Link, Outcome, Span, Timing, span_name
from otel_bridge.model.usage import Totals
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_common import SERVICE
from otel_bridge.sources.round_log.assembly.scope import Moment, Scope


@dataclass(slots=True, eq=False)
class Round:
    scope: Scope
    kind: Kind
    trace_id: bytes
    span_id: bytes
    start: Moment
    end_ns: int
    meter: StreamMeter
    turn: int = 0
    previous: Link | None = None
    prompt: str = ""
    prompt_length: int = 0
    reply: str = ""
    open_work: int = 0  # responses and calls
    responses: int = 0
    outcome: Outcome = Outcome.UNFINISHED  # if nothing more were heard
    was_stopped: bool = False
    end_is_timed: bool = True
    left_ns: int = 0  # when its turn ended, or the next began
    closed: bool = False
    totals: Totals = field(default_factory=Totals)
    first_call_ns: int = 0
    tool_calls: int = 0
    executing: list[Interval] = field(default_factory=list)
    streaming: list[Interval] = field(default_factory=list)

    def emit(self, span: Span) -> None:
        self.scope.out.spans.append(span)
        self.end_ns = max(self.end_ns, span.end_ns)

    def note_execution(self, span: Span) -> None:
        self.tool_calls += 1
        if span.timed and len(self.executing) < MAX_SPANS_PER_TRACE:
            self.executing.append((span.start_ns, span.end_ns))

    def note_text(self, meter: StreamMeter) -> None:
        self.meter.merge(meter)
        if meter.first_ns and len(self.streaming) < MAX_SPANS_PER_TRACE:
            self.streaming.append((meter.first_ns, meter.last_ns))

    def release(self) -> None:
        """A response or a call of this round has ended."""
        self.open_work -= 1
        self._finish_if_done()

    def leave(self, time_ns: int) -> None:
        self.left_ns = self.left_ns or time_ns
        self._finish_if_done()

    def _finish_if_done(self) -> None:
        if self.closed or self.open_work or not self.left_ns:
            return
        self.closed = True
        scope = self.scope
        start_ns = self.start.time_ns
        outcome = Outcome.OK if self.was_stopped or self.kind is Kind.WARMUP else self.outcome
        timing = Timing.MEASURED if self.end_is_timed else Timing.UNKNOWN
        if outcome is Outcome.UNFINISHED:
            scope.report(Rule.START_WITHOUT_END, self.start, "the round that starts here never ended")
            timing = timing_without_end(start_ns, self.end_ns)
        attributes = scope.attributes(self.kind, outcome, timing, self.start)
        self._describe_writer(attributes)
        self.totals.describe(attributes)
        name = span_name(self.kind, SERVICE if self.kind is Kind.ROUND else "")
        span = Span(self.trace_id, self.span_id, b"", name, start_ns, self.end_ns, attributes, SERVICE)
        if self.kind is Kind.ROUND:
            self._describe_turn(span)
            self.meter.describe(attributes, timed=span.timed)
            if span.timed:
                self._describe_times(span)
        scope.out.spans.append(span)
        self.prompt = ""
        self.reply = ""
        self.executing = []
        self.streaming = []
        self.meter = StreamMeter()

    def _describe_writer(self, attributes: Attributes) -> None:
        writer = self.scope.writer
        attributes.update(project_attributes(writer.cwd, None))
        if writer.version:
            attributes[names.AGENT_VERSION] = writer.version
        if writer.pid.isdecimal() and len(writer.pid) < 12:
            attributes[names.PROCESS_ID] = int(writer.pid)

    def _describe_turn(self, span: Span) -> None:
        span.attributes |= {names.AGENT_NAME: SERVICE, names.TURN: self.turn, names.TRIGGER: "prompt"}
        span.attributes[names.TOOL_CALLS] = self.tool_calls
        span.events = [prompt_event(span.start_ns, self.prompt_length)]
        span.links = [self.previous] if self.previous else []
        span.summary = self.prompt
        if self.scope.options.level is Level.FULL:
            span.content = conversation(self.prompt, self.reply)

    def _describe_times(self, span: Span) -> None:
        attributes = span.attributes
        start_ns = span.start_ns
        has_ended = span.outcome != Outcome.UNFINISHED
        for name, time_ns in (
            (names.TIME_TO_FIRST_CONTENT_MS, self.meter.first_ns),
            (names.TIME_TO_FIRST_TOOL_CALL_MS, self.first_call_ns),
            (names.TIME_TO_COMPLETION_MS, self.end_ns if has_ended else 0),
        ):
            if time_ns >= start_ns:
                attributes[name] = milliseconds(time_ns - start_ns)
        if len(self.executing) == self.tool_calls:  # or the time of some call is not known
            attributes[names.TOOL_TOTAL_MS] = milliseconds(sum(end - start for start, end in self.executing))
            describe_pipeline(span, self.executing, self.streaming)
