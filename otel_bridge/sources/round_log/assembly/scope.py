"""What all parts of one process share, and the line that is being read."""

from dataclasses import dataclass, field
from typing import NamedTuple

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.model import ids, names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Attributes, Kind, Outcome, Timing, base_attributes
from otel_bridge.sources.round_log.assembly.lines import Writer


class Moment(NamedTuple):
    """Of the line at which something begins or ends."""

    time_ns: int
    is_timed: bool  # if not, the time is that of the line before
    claim: str
    location: Location


@dataclass(slots=True)
class Scope:
    session_id: str
    writer: Writer
    out: Output
    options: Options
    known: Recent[bytes, bool]  # span ids, shared by the whole log
    _templates: dict[tuple[Kind, Outcome, Timing, str], Attributes] = field(default_factory=dict)

    def span_id(self, *parts: str) -> bytes:
        return ids.span_id("round-log", self.session_id, self.writer.pid, *parts)

    def trace_id(self, *parts: str) -> bytes:
        return ids.trace_id("round-log", self.session_id, self.writer.pid, *parts)

    def is_new(self, span_id: bytes) -> bool:
        """Claim an id."""
        if span_id in self.known:
            return False
        self.known[span_id] = True
        return True

    def attributes(self, kind: Kind, outcome: Outcome, timing: Timing, start: Moment, error: str = "") -> Attributes:
        key = (kind, outcome, timing if start.is_timed else Timing.UNKNOWN, error)
        template = self._templates.get(key)
        if template is None:
            template = self._templates[key] = base_attributes(*key)
            if self.session_id:
                template[names.CONVERSATION_ID] = template[names.SESSION_ID] = self.session_id
        return template | {names.CLAIMED_ROUND: start.claim} if start.claim else template.copy()

    def report(self, rule: Rule, at: Moment, message: str) -> None:
        self.out.report(rule, at.location, message)
