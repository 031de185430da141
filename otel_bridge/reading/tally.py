"""A tally counts what an import has read."""

from collections.abc import Sequence

import msgspec
from msgspec import field

from otel_bridge.model.span import Span, roots_among

_END_OF_TIME = 2**63


class Tally(msgspec.Struct):
    """Counts spans and traces. A trace counts once its root has ended."""

    spans: int = 0
    new: int = 0  # The destination had not had this many of the spans.
    traces: int = 0
    first_ns: int = _END_OF_TIME
    last_ns: int = 0
    trace_ids: set[bytes] = field(default_factory=set)
    services: set[str] = field(default_factory=set)
    held: list[str] = field(default_factory=list)  # Each describes a round that may still be running.

    def count(self, spans: Sequence[Span]) -> None:
        """Add spans to the tally."""
        self.spans += len(spans)
        for root in roots_among(spans):
            self.traces += 1
            self.first_ns = min(self.first_ns, root.start_ns)
            self.last_ns = max(self.last_ns, root.end_ns)
            self.trace_ids.add(root.trace_id)
            self.services.add(root.service)

    def merge(self, other: "Tally") -> None:
        """Add the tally of another batch."""
        self.spans += other.spans
        self.new += other.new
        self.traces += other.traces
        self.first_ns = min(self.first_ns, other.first_ns)
        self.last_ns = max(self.last_ns, other.last_ns)
        self.trace_ids |= other.trace_ids
        self.services |= other.services
        self.held += other.held
