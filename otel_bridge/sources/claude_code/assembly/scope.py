"""What all parts of one session share."""

from dataclasses import dataclass, field

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.model import names
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Attributes, Kind, Outcome, Timing, base_attributes
from otel_bridge.sources.claude_code.assembly.hook_times import HookTimes

SERVICE = "claude-code"
PROVIDER = "anthropic"


@dataclass(slots=True)
class Scope:
    session_id: str
    out: Output
    options: Options
    owners: Recent[bytes, str]  # span id to the session that first had it; shared with the session's forks
    hooks: HookTimes = field(default_factory=HookTimes)
    location: Location = field(default_factory=lambda: Location("", 0))  # of the row being read
    untimed: bool = False  # a row of this round had no time
    is_playing_hooks: bool = False  # which repeat what the transcript has
    _templates: dict[tuple[Kind, Outcome, Timing, str], Attributes] = field(default_factory=dict)

    def attributes(self, kind: Kind, outcome: Outcome, timing: Timing, error_type: str = "") -> Attributes:
        key = (kind, outcome, Timing.UNKNOWN if self.untimed else timing, error_type)
        template = self._templates.get(key)
        if template is None:
            template = self._templates[key] = base_attributes(*key)
            template[names.CONVERSATION_ID] = template[names.SESSION_ID] = self.session_id
        return template.copy()

    def is_new(self, span_id: bytes, what: str = "") -> bool:
        """Claim an id. A fork's copy of a row is expected; a repeat within one session is reported as `what`."""
        owner = self.owners.claim(span_id, self.session_id)
        if what and owner == self.session_id and not self.is_playing_hooks:
            self.report(Rule.DUPLICATE, f"{what} was recorded before")
        return owner is None

    def report(self, rule: Rule, message: str, location: Location | None = None) -> None:
        self.out.report(rule, location or self.location, message)
