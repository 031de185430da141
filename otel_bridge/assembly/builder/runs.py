"""A run turns operations into spans, and holds them until it knows its trace."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from otel_bridge.assembly.builder.cache_breaks import CacheWatch
from otel_bridge.assembly.builder.new_input import NewInput
from otel_bridge.assembly.builder.operations import (
    SUCCESS,
    Compaction,
    EndStatus,
    ModelCall,
    Operation,
    ToolExecution,
)
from otel_bridge.assembly.builder.repeats import RepeatWatch
from otel_bridge.assembly.lenient_json import load
from otel_bridge.assembly.turns import prompt_event, timing_without_end
from otel_bridge.model import names
from otel_bridge.model.span import (
    FUNCTION_TOOL,
    GUESS,
    Attributes,
    Kind,
    Link,
    Outcome,
    Span,
    SpanEvent,
    Timing,
    span_name,
)
from otel_bridge.model.usage import Totals
from otel_bridge.privacy.content import text_message

if TYPE_CHECKING:
    from otel_bridge.assembly.builder.span_builder import SpanBuilder

# Nearly every span is named after one of a few models and tools.
_span_name = lru_cache(maxsize=256)(span_name)
# Python 3.11 takes ten times as long to find a member of an enum as to find a constant.
_MODEL = Kind.MODEL
_TOOL = Kind.TOOL
_WITH_OWN_CONVERSATION = (Kind.AGENT, Kind.WARMUP)


class AgentRun(msgspec.Struct, eq=False):
    """A run is a span that gathers children: a round, a warm-up, or one run of a subagent.

    `SpanBuilder` makes it. Until `finish`, a source may set the fields from `agent_name` to `links`.
    """

    builder: "SpanBuilder"
    kind: Kind
    span_id: bytes
    start_ns: int
    trace_id: bytes = b""  # This stays empty in a subagent that has a caller. See `known_trace_id`.
    parent_id: bytes = b""
    end_ns: int = 0  # This is the latest end among the spans that were added to this run.
    closed: bool = False
    agent_name: str = ""
    start_is_known: bool = True  # It is not known where the prompt was not recorded.
    summary: str = ""
    prompts: list[str] = msgspec.field(default_factory=list)
    reply: str = ""
    attributes: Attributes = msgspec.field(default_factory=dict)
    events: list[SpanEvent] = msgspec.field(default_factory=list)
    links: list[Link] = msgspec.field(default_factory=list)
    totals: Totals = msgspec.field(default_factory=Totals)
    _cache: CacheWatch | None = None
    _repeats: RepeatWatch = msgspec.field(default_factory=RepeatWatch)
    _new_input: NewInput | None = None
    _caller: "AgentRun | None" = None
    _held: list[Span] = msgspec.field(default_factory=list)

    @property
    def anchor(self) -> "Anchor":
        """Return the anchor that puts something directly under this run."""
        return Anchor(self, self.span_id)

    @property
    def is_placed(self) -> bool:
        return bool(self.trace_id) or self._caller is not None

    @property
    def known_trace_id(self) -> bytes:
        """Return the trace id, which is empty while this run or one above it is not placed."""
        return self._outermost().trace_id

    def add_prompt(self, text: str | None, time_ns: int, trigger: str = "prompt", length: int = 0) -> None:
        """Record a prompt. The first one is the run's summary. `length` is for a `text` that is cut or None."""
        if text is not None:
            length = length or len(text)
            self.summary = self.summary or text
            if self.builder.keeps_content:
                self.prompts.append(text)
                self._input().add_prompt(text, time_ns)
        self.events.append(prompt_event(time_ns, length, trigger))

    def add_model_call(self, call: ModelCall) -> Span:
        """Make the span of a model call, price it, and count it towards the totals."""
        attributes = self.builder.attributes(_MODEL, call.status, call.timing)
        call.add_attributes(attributes)
        if call.usage is not None:
            call.cost = call.find_cost(call.usage, self.builder.options)
            call.usage.describe(attributes, call.cost)
            self.totals.add(call.usage, call.cost)
            if not call.parent_id:  # Any other call serves a compaction, a tool or another call.
                self._cache_watch().observe(call, call.usage, self.builder.options, attributes)
        if self.builder.on_model_call is not None:
            self.builder.on_model_call(self, call)
        for inner_call in call.inner_calls:
            inner_call.parent_id = call.span_id
            self.add_model_call(inner_call)
        span = self._add(_span_name(_MODEL, call.request_model), call, attributes)
        if self.builder.keeps_content:
            span.content = self._messages_of(call)
        return span

    def add_tool_call(self, call: ToolExecution) -> Span:
        """Make the span of a tool call, and that of its wait for permission."""
        if call.wait is not None:
            self.add_wait(call.wait, call)
        attributes = self.builder.attributes(_TOOL, call.status, call.timing)
        attributes[names.TOOL_NAME] = call.name
        attributes[names.TOOL_TYPE] = FUNCTION_TOOL
        if self.agent_name and not self.closed:  # After a restart, the stand-in for a closed run has no name.
            attributes[names.AGENT_NAME] = self.agent_name
        if call.call_id:
            attributes[names.TOOL_CALL_ID] = call.call_id
        if self.builder.has_whole_results:
            self._repeats.observe(call, attributes)
        span = self._add(_span_name(_TOOL, call.name), call, attributes)
        if self.builder.keeps_content:
            result = _decoded(call.result)
            span.content = {names.TOOL_ARGUMENTS: _decoded(call.arguments), names.TOOL_RESULT: result}
            if result is not None and not self.closed:
                self._input().add_result(call.call_id, result)
        return span

    def add_wait(self, wait: Operation, call: ToolExecution, subject: str = "permission") -> Span:
        """Make the span of the time for which a call waited for a person. It is cut to lie within the call."""
        call_end_ns = max(call.start_ns, call.end_ns)
        wait.parent_id = call.span_id
        wait.start_ns = min(max(wait.start_ns, call.start_ns), call_end_ns)
        wait.end_ns = min(wait.end_ns, call_end_ns)
        return self.add_operation(Kind.WAIT, subject, wait)

    def add_compaction(self, compaction: Compaction) -> Span:
        """Make the span of a compaction, with its model calls under it."""
        self._cache_watch().note_compaction(compaction.end_ns)
        for call in compaction.model_calls:
            call.parent_id = compaction.span_id
            compaction.start_ns = min(compaction.start_ns, call.start_ns)
            self.add_model_call(call)
        attributes = self.builder.attributes(Kind.COMPACTION, compaction.status, compaction.timing)
        compaction.add_attributes(attributes)
        return self._add(span_name(Kind.COMPACTION), compaction, attributes)

    def add_operation(self, kind: Kind, subject: str, operation: Operation) -> Span:
        """Make a span of a kind for which nothing is derived, such as a hook or a message."""
        attributes = self.builder.attributes(kind, operation.status, operation.timing)
        return self._add(span_name(kind, subject), operation, attributes)

    def include_totals_of(self, subagent: "AgentRun") -> None:
        """Count the model calls of a finished subagent towards this run, which waited for it."""
        self.totals.merge(subagent.totals)

    def place_under(self, anchor: "Anchor", *, is_guess: bool = False) -> bool:
        """Give a subagent its parent. Return False if it has one already, or if it would be its own ancestor."""
        if self.is_placed or anchor.run._outermost() is self:
            return False
        self._caller = anchor.run
        self.parent_id = anchor.span_id
        # A run that was finished before it was placed has made its own span already.
        attributes = self.attributes
        for span in self._held:
            if span.span_id == self.span_id:
                span.parent_id = anchor.span_id
                attributes = span.attributes
        if is_guess:
            attributes[names.MATCH] = GUESS
        self._release_held()
        return True

    def place_alone(self, trace_id: bytes) -> None:
        """Make a subagent the root of a trace, because nothing says who started it."""
        self.trace_id = trace_id
        self._release_held()

    def finish(self, end_ns: int, status: EndStatus = SUCCESS, timing: Timing | None = None) -> Span | None:
        """Make the run's own span, unless it is closed already.

        Without `timing`, the times count as measured if the run has both a prompt and an end.
        """
        if self.closed:
            return None
        self.closed = True
        if timing is None:
            timing = Timing.MEASURED
            if status.outcome is Outcome.UNFINISHED or not self.start_is_known:
                timing = timing_without_end(self.start_ns, end_ns)
        builder = self.builder
        attributes = builder.attributes(self.kind, status, timing)
        attributes.update(self.attributes)
        if self.kind is not Kind.WARMUP:
            attributes[names.AGENT_NAME] = self.agent_name or "agent"
        self.totals.describe(attributes)
        name = span_name(self.kind, self.agent_name)
        end_ns = max(end_ns, self.start_ns)
        span = Span(b"", self.span_id, self.parent_id, name, self.start_ns, end_ns, attributes, builder.service)
        span.events = self.events
        span.links = self.links
        span.summary = self.summary
        if span.is_root:
            span.directory = builder.projects.directory
        span.error = status.error
        if builder.keeps_content:
            span.content = self._conversation()
        self._forget_text()
        self._repeats = RepeatWatch()
        self.emit(span)
        return span

    def emit(self, span: Span) -> None:
        """Put a finished span into this run's trace, or hold it back until that is known."""
        run = self if self.trace_id else self._outermost()
        if run.trace_id:
            span.trace_id = run.trace_id
            if span.attributes.get(names.KIND) == _MODEL:
                run._name_project(span)
            self.builder.out.spans.append(span)
        else:
            run._held.append(span)

    def _add(self, name: str, operation: Operation, attributes: Attributes) -> Span:
        """Make and emit the span of an operation of any kind."""
        if operation.is_guess:
            attributes[names.MATCH] = GUESS
        if operation.attributes:
            attributes.update(operation.attributes)
        builder = self.builder
        parent_id = operation.parent_id or self.span_id
        start_ns = operation.start_ns
        end_ns = operation.end_ns if operation.end_ns > start_ns else start_ns
        span = Span(
            b"", operation.span_id, parent_id, name, start_ns, end_ns, attributes, builder.service, operation.events
        )
        if builder.keeps_summaries:
            span.summary = operation.summary
            span.error = operation.status.error
        if end_ns > self.end_ns:
            self.end_ns = end_ns
        self.emit(span)
        return span

    def _name_project(self, model_call: Span) -> None:
        """Give a model call its round's project, since a Collector that sums cost sees each span by itself."""
        # A stand-in for a closed round has no attributes.
        project = self.attributes.get(names.PROJECT) or self.builder.projects.latest_project()
        if project:
            model_call.attributes[names.PROJECT] = project

    def _cache_watch(self) -> CacheWatch:
        """Return the watch of this run's conversation. A subagent and a warm-up each have their own."""
        if self.kind not in _WITH_OWN_CONVERSATION:
            return self.builder.cache
        if self._cache is None:
            self._cache = CacheWatch()
        return self._cache

    def _input(self) -> NewInput:
        if self._new_input is None:
            self._new_input = NewInput()
        return self._new_input

    def _messages_of(self, call: ModelCall) -> dict[str, Any]:
        content: dict[str, Any] = {}
        # A request on the agent's own account, or for another call, is no step of the conversation.
        if not call.purpose and not call.parent_id:
            content[names.INPUT_MESSAGES] = self._input().take_for(call) or None
        if call.parts is not None:
            content[names.OUTPUT_MESSAGES] = [call.output_message()]
        return content

    def _conversation(self) -> dict[str, Any]:
        prompts = [text_message("user", text) for text in self.prompts]
        replies = [text_message("assistant", self.reply, "stop")] if self.reply else None
        return {names.INPUT_MESSAGES: prompts or None, names.OUTPUT_MESSAGES: replies}

    def _forget_text(self) -> None:
        """Let go of what the span now owns, since a closed run is kept for late work."""
        self.events = []
        self.links = []
        self.prompts = []
        self._new_input = None
        self.summary = ""
        self.reply = ""

    def _outermost(self) -> "AgentRun":
        run = self
        while run._caller is not None:
            run = run._caller
        return run

    def _release_held(self) -> None:
        held = self._held
        self._held = []
        for span in held:
            self.emit(span)


class Anchor(msgspec.Struct, frozen=True):
    """An anchor is a span that others can be put under: a run, or a tool call of that run, finished or not."""

    run: AgentRun
    span_id: bytes

    def save(self) -> str:
        """Return the text that `SpanBuilder.restore_anchor` reads. Journals on users' disks hold it."""
        return f"{self.run.known_trace_id.hex()}-{self.span_id.hex()}"


def _decoded(value: Any) -> Any:
    return load(value) if isinstance(value, msgspec.Raw) else value
