"""Bounds the size of a trace, which no viewer could open otherwise."""

from collections import Counter

from otel_bridge.assembly.assembler import Output
from otel_bridge.model import names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_SPANS_PER_TRACE
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Span

_TRACES_REMEMBERED = 1000


class TraceLimit:
    """Past the limit, a trace takes only the spans that keep it a tree. Its root says how many were left out."""

    def __init__(self, limit: int = MAX_SPANS_PER_TRACE) -> None:
        self._limit = limit
        self._sizes: Recent[bytes, int] = Recent(_TRACES_REMEMBERED)
        self._left_out: Counter[bytes] = Counter()
        self._awaited: Recent[bytes, bool] = Recent(limit)  # the parents of spans that went out
        self._closed: set[bytes] = set()  # oversized traces whose root has gone out

    def filter(self, spans: list[Span], out: Output, location: Location) -> list[Span]:
        sizes = {trace: (self._sizes.get(trace) or 0) + n for trace, n in Counter([s.trace_id for s in spans]).items()}
        if max(sizes.values(), default=0) <= self._limit:
            for trace, size in sizes.items():
                self._sizes[trace] = size
            for parent_id in {span.parent_id for span in spans}:
                self._awaited[parent_id] = True
            return spans
        kept = [span for span in spans if self._admits(span)]
        for trace in [trace for trace in self._left_out if trace in self._closed]:
            message = f"trace {trace.hex()} has over {self._limit:,} spans; {self._left_out.pop(trace):,} were left out"
            out.report(Rule.OVER_LIMIT, location, message)
        return kept

    def _admits(self, span: Span) -> bool:
        size = self._sizes[span.trace_id] = (self._sizes.get(span.trace_id) or 0) + 1
        if size > self._limit:
            if not (span.is_root or span.span_id in self._awaited):
                self._left_out[span.trace_id] += 1
                return False
            if span.is_root:
                self._closed.add(span.trace_id)
                span.attributes[names.SPANS_LEFT_OUT] = self._left_out[span.trace_id]
        self._awaited[span.parent_id] = True
        return True
