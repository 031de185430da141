"""The halves that wait for each other, and the spans that they make."""

from dataclasses import dataclass
from typing import NamedTuple

from otel_bridge.assembly.assembler import Output
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import GUESS, Attributes, Kind, Outcome, Span, Timing, base_attributes, span_name
from otel_bridge.sources.claude_mpm.assembly.events import Event

SERVICE = "claude-mpm"
_CERTAINTY = (Timing.UNKNOWN, Timing.INFERRED, Timing.MEASURED)


class Half(NamedTuple):
    event: Event
    location: Location

    @property
    def time_ns(self) -> int:
        return self.event.time_ns

    @property
    def order(self) -> tuple[int, int]:
        return self.event.time_ns, self.location.line

    def span_id(self, kind: Kind) -> bytes:
        return ids.span_id(SERVICE, kind, self.event.key)


@dataclass(slots=True, eq=False)
class Run:
    """A round or a warm-up. Once closed, it is only a place for late work."""

    out: Output
    kind: Kind
    trace_id: bytes
    span_id: bytes
    end_ns: int
    start: Half | None = None  # None once closed

    def emit(self, span: Span) -> None:
        self.end_ns = max(self.end_ns, span.end_ns)
        self.out.spans.append(span)

    def child(self, kind: Kind, subject: str, start: Half | None, end: Half | None, *, guess: bool = False) -> Span:
        """The span of two halves, or of one. It is not emitted yet."""
        first = start or end
        assert first is not None
        start_ns = first.time_ns
        end_ns = end.time_ns if end else self.end_ns
        timing = Timing.UNKNOWN
        if start and end:
            timing = least_certain(start.event.timing, end.event.timing)
            timing = timing if end_ns >= start_ns else Timing.UNKNOWN
        elif end and end.event.duration_ns is not None:
            start_ns = end_ns - end.event.duration_ns
            timing = least_certain(end.event.timing, Timing.MEASURED if kind is Kind.HOOK else Timing.INFERRED)
        outcome, error_type = (end.event.outcome, end.event.error_type) if end else (Outcome.UNFINISHED, "")
        attributes = base_attributes(kind, outcome, timing, error_type)
        for half in (end, start):
            attributes.update(half.event.attributes if half else {})
        if guess:
            attributes[names.MATCH] = GUESS
        name = span_name(kind, subject)
        span = Span(
            self.trace_id, first.span_id(kind), self.span_id, name, start_ns, max(start_ns, end_ns), attributes, SERVICE
        )
        span.summary = first.event.summary
        span.error = end.event.error if end else ""
        return span


def least_certain(*timings: Timing) -> Timing:
    return min(timings, key=_CERTAINTY.index)


def session_attributes(event: Event) -> Attributes:
    return {
        name: event.attributes[name] for name in (names.SESSION_ID, names.CONVERSATION_ID) if name in event.attributes
    }
