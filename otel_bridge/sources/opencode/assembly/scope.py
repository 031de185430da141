"""The conversations of one family share these things."""

from otel_bridge.assembly.builder import SpanBuilder
from otel_bridge.sources.opencode.assembly.subagents import Speaker, Subagents
from otel_bridge.sources.opencode.assembly.waits import Waits


class Scope:
    """Holds the builder, and all that reaches from one session of the family into another."""

    def __init__(self, builder: SpanBuilder, *, has_plugin: bool) -> None:
        self.builder = builder
        self.speakers: dict[str, Speaker] = {}  # by the id of the session
        self.subagents = Subagents()
        self.waits = Waits(has_plugin=has_plugin)
        self.traceparent = ""  # that OpenCode was started with
        self.traceparent_since_ms = 0
