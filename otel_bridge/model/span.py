"""This module defines the span record that every source makes and every sink reads."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from otel_bridge.model import names

Value = str | bool | int | float | Sequence[str] | Sequence[int] | Sequence[float]
Attributes = dict[str, Value]
# These are names and values, with tuples for lists, so that the whole can be the key of a cache.
ResourceAttributes = tuple[tuple[str, Value], ...]


class Kind(StrEnum):
    """The kind says what work a span stands for. docs/trace-model.md explains each."""

    ROUND = "round"
    WARMUP = "warmup"
    AGENT = "agent"
    MODEL = "model"
    TOOL = "tool"
    STEP = "step"
    FUNCTION = "function"
    HOOK = "hook"
    MESSAGE = "message"
    WAIT = "wait"
    COMPACTION = "compaction"
    OTHER = "other"  # only from another tracer: work that is no agent's, such as an HTTP request or a query


class Outcome(StrEnum):
    """The outcome says how the work ended. `base_attributes` decides which outcomes are failures."""

    OK = "ok"
    ERROR = "error"
    DENIED = "denied"
    INTERRUPTED = "interrupted"
    SUSPENDED = "suspended"
    UNFINISHED = "unfinished"
    RUNNING = "running"  # only in a preview of work that is still going on; never exported


class Timing(StrEnum):
    """The timing says how far the duration of a span can be trusted."""

    MEASURED = "measured"
    INFERRED = "inferred"
    UNKNOWN = "unknown"


GUESS = "guess"  # the value of `names.MATCH` where no id confirms a pairing or a parent
REMAINDER = "remainder"  # the value of `names.PURPOSE` on what an agent's own total has beyond its recorded calls
RUN_TOTAL = "run_total"  # the value of `names.PURPOSE` on tokens that were stated only for a whole run
# These are the values of `names.SPAN_KIND`, by their numbers in OTLP.
SPAN_KINDS = {2: "server", 3: "client", 4: "producer", 5: "consumer"}
IDLE = "idle"  # the subject of a wait in which nobody was asked and nothing ran, as when the machine slept
FUNCTION_TOOL = "function"  # the value of `names.TOOL_TYPE` where the agent runs the tool, and not the provider
# These kinds have an operation in the GenAI conventions.
OPERATIONS = {Kind.ROUND: "invoke_agent", Kind.AGENT: "invoke_agent", Kind.MODEL: "chat", Kind.TOOL: "execute_tool"}
_ROUND = Kind.ROUND  # Python 3.11 takes ten times as long to find a member of an enum as to find a constant.


class SpanEvent(NamedTuple):
    """A span event marks a moment within a span."""

    name: str
    time_ns: int
    attributes: Attributes


class Link(NamedTuple):
    """A link points to a related span that is not the parent."""

    trace_id: bytes
    span_id: bytes
    reason: str


class Span(msgspec.Struct):
    """This is a finished span. It has status ERROR exactly when it has an `error.type`.

    `attributes` may leave the machine at every content level. `summary`, `error` and `content` hold users' text, which
    only the content policy lets out. `content` maps attribute names to text or to anything that JSON can hold.
    """

    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    service: str
    events: Sequence[SpanEvent] = ()
    links: Sequence[Link] = ()
    summary: str = ""
    error: str = ""
    content: dict[str, Any] | None = None
    resource: ResourceAttributes = ()  # Only a span that was read from a span file has any, apart from `service`.
    directory: str = ""  # A round may have its project's folder. Only the local views get it, to shorten paths.

    @property
    def kind(self) -> str:
        return str(self.attributes.get(names.KIND, ""))

    @property
    def outcome(self) -> str:
        return str(self.attributes.get(names.OUTCOME, ""))

    @property
    def session(self) -> str:
        return str(self.attributes.get(names.SESSION_ID) or self.attributes.get(names.CONVERSATION_ID) or "")

    @property
    def is_root(self) -> bool:
        """Tell whether this span starts one of our trees. If a round has a parent, that is its caller's span."""
        return not self.parent_id or self.attributes.get(names.KIND) == _ROUND

    @property
    def is_remainder(self) -> bool:
        """Tell whether this span holds usage of the whole session. It is no single call, and no work of its round."""
        return self.attributes.get(names.PURPOSE) == REMAINDER

    @property
    def is_usage_sum(self) -> bool:
        """Tell whether this span only holds the usage of an unknown number of model calls, and so is no call itself."""
        return self.attributes.get(names.PURPOSE) in (REMAINDER, RUN_TOTAL)

    @property
    def is_idle(self) -> bool:
        """Tell whether this span is a wait for no person, such as the time for which the machine slept."""
        return self.kind == Kind.WAIT and self.name == span_name(Kind.WAIT, IDLE)

    @property
    def failed(self) -> bool:
        return names.ERROR_TYPE in self.attributes

    @property
    def timed(self) -> bool:
        """Tell whether the duration means anything."""
        return self.attributes.get(names.TIMING) != Timing.UNKNOWN

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns

    def number(self, name: str) -> float | None:
        """Return the attribute `name`, if it is there and is a number."""
        value = self.attributes.get(name)
        return value if isinstance(value, int | float) else None


def roots_among(spans: Sequence[Span]) -> list[Span]:
    """Return the spans that start one of our trees."""
    return [span for span in spans if span.is_root]


def span_name(kind: Kind, subject: str = "") -> str:
    """Return a name such as `execute_tool Bash`, `step plan` or `compaction`. A message has its subject alone."""
    if kind is Kind.MESSAGE:
        return subject or "message"
    verb = OPERATIONS.get(kind) or kind.value
    return f"{verb} {subject}" if subject else verb


def base_attributes(kind: Kind, outcome: Outcome, timing: Timing, error_type: str = "") -> Attributes:
    """Return the attributes that every span carries, with `error.type` if the outcome is a failure."""
    attributes: Attributes = {names.KIND: kind, names.OUTCOME: outcome, names.TIMING: timing}
    if operation := OPERATIONS.get(kind):
        attributes[names.OPERATION] = operation
    if outcome is not Outcome.OK and _is_failure(kind, outcome):
        attributes[names.ERROR_TYPE] = error_type or outcome.value
    return attributes


def _is_failure(kind: Kind, outcome: Outcome) -> bool:
    # A tool call that was denied or interrupted gave no result. A round that the user interrupts has not failed.
    if outcome in (Outcome.DENIED, Outcome.INTERRUPTED):
        return kind is Kind.TOOL
    return outcome in (Outcome.ERROR, Outcome.UNFINISHED)


def as_resource(attributes: Attributes) -> ResourceAttributes:
    """Return attributes in the form of `Span.resource`."""
    return tuple((name, tuple(value) if isinstance(value, list) else value) for name, value in attributes.items())


def without_enums(attributes: Attributes) -> Attributes:
    """Replace enum members by plain text, since not every exporter of the SDK can write them."""
    return {name: str(value) if isinstance(value, str) else value for name, value in attributes.items()}
