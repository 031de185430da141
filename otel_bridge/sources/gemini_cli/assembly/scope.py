"""The scope holds what all parts of a session's assembler share."""

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.builder import SpanBuilder
from otel_bridge.model import ids
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.recent import Recent
from otel_bridge.model.times import SECOND
from otel_bridge.sources.gemini_cli.assembly import SERVICE
from otel_bridge.sources.gemini_cli.assembly.hook_times import HookTimes

SETTLE_TIME = 5 * SECOND  # The last records of a cancelled command have come 3.6 s after the first.

_MESSAGES_REMEMBERED = 100_000  # This is more than the longest real sessions have, by a factor of fifty.


class SessionScope:
    """Holds the builder of one session, what its hooks have told, and what is known of its CLI."""

    def __init__(self, session_id: str, out: Output, options: Options) -> None:
        self.builder = SpanBuilder(SERVICE, session_id, out, options)
        self.hooks = HookTimes()
        self.directory = ""
        # Older versions write a call only when it has ended. Until then, its response looks like a final answer.
        self.records_open_calls = False
        self._messages: Recent[tuple[str, str], bool] = Recent(_MESSAGES_REMEMBERED)

    def span_id(self, *keys: str) -> bytes:
        return ids.span_id(SERVICE, self.builder.session_id, *keys)

    def trace_id(self, *keys: str) -> bytes:
        return ids.trace_id(SERVICE, self.builder.session_id, *keys)

    def is_new_message(self, kind: str, message_id: str) -> bool:
        """Note a message, and say whether this is its first record."""
        return self._messages.claim((kind, message_id), True) is None

    def report(self, rule: Rule, location: Location, message: str) -> None:
        self.builder.out.report(rule, location, message)
