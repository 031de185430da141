"""Chooses the traces to show while spans stream by, and forgets the others."""

from collections.abc import Iterable
from dataclasses import dataclass

from otel_bridge.model import names
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Kind, Span
from otel_bridge.views.traces import Trace

_KEPT_FOR_LATE_SPANS = 200  # finished traces that did not match; a background agent can still make them


@dataclass(frozen=True, slots=True)
class Criteria:
    """Ids may be given by their beginning."""

    last: int | None = None
    session: str = ""
    trace: str = ""
    call: str = ""
    failed: bool = False

    @property
    def names_an_id(self) -> bool:
        """Whether a particular session, trace or call is asked for."""
        return bool(self.session or self.trace or self.call)

    def is_named_call(self, span: Span) -> bool:
        """Whether `call` is given, and names this span."""
        return bool(self.call) and self.matches(span)

    def admits(self, span: Span) -> bool:
        if self.session and span.session and not span.session.startswith(self.session):
            return False
        return not self.trace or span.trace_id.hex().startswith(self.trace.lower())

    def matches(self, span: Span) -> bool:
        """Whether this span is one of those asked for."""
        if self.failed and not span.failed:
            return False
        if self.call:
            return str(span.attributes.get(names.TOOL_CALL_ID, "")).startswith(self.call) or (
                span.span_id.hex() == self.call.lower()
            )
        return not self.session or names.SESSION_ID in span.attributes or names.CONVERSATION_ID in span.attributes


class Selection:
    def __init__(self, criteria: Criteria) -> None:
        self._criteria = criteria
        self._open: dict[bytes, Trace] = {}
        self._unmatched: Recent[bytes, Trace] = Recent(_KEPT_FOR_LATE_SPANS)
        self._chosen: dict[bytes, tuple[tuple[bool, int], Trace]] = {}
        self._too_old: Recent[bytes, bool] = Recent(10_000)

    def add(self, spans: Iterable[Span]) -> None:
        touched: dict[bytes, Trace] = {}
        for span in filter(self._criteria.admits, spans):
            key = span.trace_id
            if key in self._chosen:
                self._chosen[key][1].spans[span.span_id] = span
            elif key not in self._too_old:
                finished = self._unmatched.get(key)
                trace = finished or self._open.setdefault(key, Trace())
                trace.spans[span.span_id] = span
                if finished or not span.parent_id:
                    touched[key] = trace
        self._judge(touched)

    def finish_open(self) -> None:
        """No more spans of the traces seen so far will come. Some have no root, as when they join a caller's trace."""
        self._judge(dict(self._open))

    def is_complete_from(self, time_ns: int) -> bool:
        """Whether no trace that began before `time_ns` could still be chosen."""
        ranks = [rank for rank, _ in self._chosen.values()]
        return len(ranks) == self._criteria.last and min(ranks) >= (True, time_ns)

    def traces(self) -> list[Trace]:
        """Oldest first."""
        return [trace for _, trace in sorted(self._chosen.values(), key=lambda chosen: chosen[0][1])]

    def _judge(self, traces: dict[bytes, Trace]) -> None:
        for key, trace in traces.items():
            self._open.pop(key, None)
            if any(map(self._criteria.matches, trace.spans.values())):
                root = trace.root
                self._unmatched.pop(key)
                self._chosen[key] = ((root.kind != Kind.WARMUP, root.start_ns), trace)
            else:
                self._unmatched[key] = trace
        if self._criteria.last is not None:
            for key in sorted(self._chosen, key=lambda key: self._chosen[key][0], reverse=True)[self._criteria.last :]:
                del self._chosen[key]
                self._too_old[key] = True
