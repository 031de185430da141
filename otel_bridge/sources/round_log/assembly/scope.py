"""Holds what all parts of one process share."""

from dataclasses import dataclass

from otel_bridge.assembly.builder import SpanBuilder
from otel_bridge.model import ids
from otel_bridge.model.findings import Rule
from otel_bridge.sources.round_log.assembly.lines import LineInfo, ProcessInfo


@dataclass(frozen=True, slots=True)
class ProcessScope:
    """Derives the ids of one process, and holds the builder that makes its spans."""

    builder: SpanBuilder
    info: ProcessInfo

    def span_id(self, *parts: str) -> bytes:
        return ids.span_id("round-log", self.builder.session_id, self.info.pid, *parts)

    def trace_id(self, *parts: str) -> bytes:
        return ids.trace_id("round-log", self.builder.session_id, self.info.pid, *parts)

    def report(self, rule: Rule, line: LineInfo, message: str) -> None:
        self.builder.out.report(rule, line.location, message)
