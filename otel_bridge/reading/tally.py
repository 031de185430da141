"""What an import has read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otel_bridge.model.span import Span


@dataclass(slots=True)
class Tally:
    spans: int = 0
    new: int = 0  # spans that the destination had not had
    traces: int = 0
    first_ns: int = 2**63
    last_ns: int = 0
    services: set[str] = field(default_factory=set)
    held: list[str] = field(default_factory=list)

    def count(self, spans: Sequence["Span"]) -> None:
        self.spans += len(spans)
        for root in (span for span in spans if span.is_root):
            self.traces += 1
            self.first_ns = min(self.first_ns, root.start_ns)
            self.last_ns = max(self.last_ns, root.end_ns)
            self.services.add(root.service)

    def merge(self, other: "Tally") -> None:
        self.spans += other.spans
        self.new += other.new
        self.traces += other.traces
        self.first_ns = min(self.first_ns, other.first_ns)
        self.last_ns = max(self.last_ns, other.last_ns)
        self.services |= other.services
        self.held += other.held
