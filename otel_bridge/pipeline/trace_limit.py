"""The trace limit bounds the size of a trace, since no viewer could open one without end."""

from collections import Counter

from otel_bridge.assembly.assembler import Output
from otel_bridge.model import names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_SPANS_PER_TRACE
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Span

# A server's pipeline lives for months. A trace that is still growing is always among the last thousand that it saw.
_TRACES_REMEMBERED = 1000


class TraceLimit:
    """Past the limit, a trace takes only the spans that keep it a tree. Its root says how many were left out."""

    def __init__(self, limit: int = MAX_SPANS_PER_TRACE) -> None:
        self._limit = limit
        self._sizes: Recent[bytes, int] = Recent(_TRACES_REMEMBERED)
        self._left_out: Counter[bytes] = Counter()
        # Children end before their parents, so these parents of spans that have passed must still be let through.
        self._needed_parents: Recent[bytes, bool] = Recent(limit)
        self._ended_traces: set[bytes] = set()  # These are over the limit, and their roots have passed.

    def filter(self, spans: list[Span], out: Output, location: Location) -> list[Span]:
        """Return the spans that may pass. Once a trace that lost some has ended, report that to `out`."""
        if self._admit_all(spans):
            return spans

        admitted = [span for span in spans if self._admit(span)]
        for trace_id in list(self._left_out):
            if trace_id in self._ended_traces:
                left_out = self._left_out.pop(trace_id)
                message = f"trace {trace_id.hex()} has over {self._limit:,} spans; {left_out:,} were left out"
                out.report(Rule.OVER_LIMIT, location, message)
        return admitted

    def _admit_all(self, spans: list[Span]) -> bool:
        """Count the spans in one go, unless that takes a trace over the limit. This is the import's usual path."""
        sizes = Counter([span.trace_id for span in spans])
        for trace_id in sizes:
            sizes[trace_id] += self._sizes.get(trace_id) or 0
            if sizes[trace_id] > self._limit:
                return False

        for trace_id, size in sizes.items():
            self._sizes[trace_id] = size
        for parent_id in {span.parent_id for span in spans}:
            self._needed_parents[parent_id] = True
        return True

    def _admit(self, span: Span) -> bool:
        size = (self._sizes.get(span.trace_id) or 0) + 1
        self._sizes[span.trace_id] = size
        if size > self._limit:
            if span.is_root:
                self._ended_traces.add(span.trace_id)
                span.attributes[names.SPANS_LEFT_OUT] = self._left_out[span.trace_id]
            elif span.span_id not in self._needed_parents:
                self._left_out[span.trace_id] += 1
                return False
        self._needed_parents[span.parent_id] = True
        return True
