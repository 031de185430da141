"""A span that is still gathering children: a round, a warm-up, or one stretch of a subagent's work."""

import msgspec

from otel_bridge.assembly.turns import prompt_event, timing_without_end
from otel_bridge.model import names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Attributes, Kind, Link, Outcome, Span, SpanEvent, Timing, span_name
from otel_bridge.model.usage import Totals
from otel_bridge.privacy.content import text_message
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_code.assembly.scope import SERVICE, Scope


class Run(msgspec.Struct, eq=False):
    """A root knows its trace from the start. A subagent holds its spans back until its call is known."""

    scope: Scope
    kind: Kind
    span_id: bytes
    start_ns: int
    trace_id: bytes = b""
    parent_id: bytes = b""
    subject: str = ""
    closed: bool = False
    start_is_known: bool = True  # false where its prompt was not recorded
    host: "Run | None" = None
    location: Location | None = None
    summary: str = ""
    reply: str = ""
    prompts: list[str] = msgspec.field(default_factory=list)
    attributes: Attributes = msgspec.field(default_factory=dict)
    events: list[SpanEvent] = msgspec.field(default_factory=list)
    links: list[Link] = msgspec.field(default_factory=list)
    totals: Totals = msgspec.field(default_factory=Totals)
    _held: list[Span] = msgspec.field(default_factory=list)

    @property
    def placed(self) -> bool:
        return bool(self.trace_id or self.host)

    @property
    def trace(self) -> bytes:
        """The trace id, if it is known yet."""
        return self._outermost().trace_id

    def emit(self, span: Span) -> None:
        run = self if self.trace_id else self._outermost()
        if run.trace_id:
            span.trace_id = run.trace_id
            self.scope.out.spans.append(span)
        else:
            run._held.append(span)

    def place_under(self, anchor: "Anchor") -> bool:
        if self.placed or anchor.run._outermost() is self:
            return False
        self.host = anchor.run
        self.parent_id = anchor.span_id
        self._release()
        return True

    def place_alone(self, trace_id: bytes) -> None:
        self.trace_id = trace_id
        self._release()

    def add_prompt(self, text: str, time_ns: int, trigger: str) -> None:
        self.events.append(prompt_event(time_ns, len(text), trigger))
        self.summary = self.summary or text
        if self.scope.options.level is Level.FULL:
            self.prompts.append(text)

    def finish(self, end_ns: int, outcome: Outcome, error_type: str = "", error: str = "") -> None:
        if self.closed:
            return
        self.closed = True
        timing = Timing.MEASURED
        if outcome is Outcome.UNFINISHED or not self.start_is_known:
            timing = timing_without_end(self.start_ns, end_ns)
        attributes = self.scope.attributes(self.kind, outcome, timing, error_type) | self.attributes
        if self.kind is not Kind.WARMUP:
            attributes[names.AGENT_NAME] = self.subject or "agent"
        self.totals.describe(attributes)
        name = span_name(self.kind, self.subject)
        span = Span(
            b"", self.span_id, self.parent_id, name, self.start_ns, max(end_ns, self.start_ns), attributes, SERVICE
        )
        span.events = self.events
        span.links = self.links
        span.summary = self.summary
        span.error = error
        if self.scope.options.level is Level.FULL:
            span.content = {
                names.INPUT_MESSAGES: [text_message("user", text) for text in self.prompts] or None,
                names.OUTPUT_MESSAGES: [text_message("assistant", self.reply, "stop")] if self.reply else None,
            }
        self.events = []
        self.links = []
        self.prompts = []
        self.summary = ""
        self.reply = ""
        self.emit(span)

    def _outermost(self) -> "Run":
        run = self
        while run.host is not None:
            run = run.host
        return run

    def _release(self) -> None:
        held = self._held
        self._held = []
        for span in held:
            self.emit(span)


class Anchor(msgspec.Struct, frozen=True):
    """A span that others can be put under."""

    run: Run
    span_id: bytes

    def as_text(self) -> str:
        return f"{self.run.trace.hex()}-{self.span_id.hex()}"

    @classmethod
    def from_text(cls, scope: Scope, text: str) -> "Anchor":
        trace_id, span_id = map(bytes.fromhex, text.split("-"))
        return cls(Run(scope, Kind.ROUND, span_id, 0, trace_id, closed=True), span_id)
