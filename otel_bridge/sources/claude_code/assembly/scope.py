"""The scope holds what all parts of one session's assembler share."""

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.builder import SpanBuilder
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.recent import Recent
from otel_bridge.sources.claude_code.assembly.costs.statements import FamilyStatements
from otel_bridge.sources.claude_code.assembly.hook_call_ids import HookCallIds
from otel_bridge.sources.claude_code.assembly.hook_times import HookTimes
from otel_bridge.sources.claude_code.assembly.plans import AcceptedPlans
from otel_bridge.sources.claude_code.assembly.repeated_ids import RepeatedIds
from otel_bridge.sources.claude_common import SERVICE


class SessionScope:
    """This is the session's span builder, the times that its hooks gave, and the place of the row being read."""

    def __init__(
        self,
        session_id: str,
        out: Output,
        options: Options,
        owners: Recent[bytes, str] | None,
        statements: FamilyStatements | None,
    ) -> None:
        self.session_id = session_id
        self.out = out
        self.options = options
        self.builder = SpanBuilder(SERVICE, session_id, out, options, owners)
        self.statements = {} if statements is None else statements
        self.hooks = HookTimes()
        self.plans = AcceptedPlans()
        self.permission_mode = ""  # This is the one that the latest prompt names.
        self.hook_call_ids = HookCallIds()
        self.repeated_ids = RepeatedIds(self.builder)
        self.location = Location("", 0)
        self.is_playing_hooks = False  # Rows made from hook events are expected to repeat the transcript.

    def id_key(self, uuid: str | None, time_ns: int) -> str:
        """Return the text from which the ids of a row's span are derived."""
        return uuid or f"{self.session_id} {time_ns}"

    def report(self, rule: Rule, message: str, location: Location | None = None) -> None:
        """Report a finding, by default at the row being read."""
        self.out.report(rule, location or self.location, message)

    def report_repeat(self, span_id: bytes, what: str) -> None:
        """Report work whose id was taken, unless it is a fork's copy or a hook event, which are expected to repeat."""
        if self.builder.has_claimed(span_id) and not self.is_playing_hooks:
            self.report(Rule.DUPLICATE, f"{what} was recorded before")
