"""A call site is what stays known of a tool call, so that a subagent or a wait can be put under it later."""

from dataclasses import dataclass

from otel_bridge.assembly.builder import AgentRun
from otel_bridge.model.span import Outcome

# A subagent or a reply is heard of within a few calls of the one that it belongs to.
SITES_REMEMBERED = 100


@dataclass(slots=True, eq=False)
class CallSite:
    """Describes a tool call that is running or has ended."""

    run: AgentRun
    span_id: bytes
    tool: str
    created_ms: int  # of its message, since some versions move the start of a running call
    start_ms: int
    end_ms: int = 0
    outcome: Outcome | None = None  # This is None while it runs.
    subagent_id: str = ""  # the session that the call says it has started
    prompt: str | None = None  # for that subagent
    is_background: bool = False
    has_subagent: bool = False
    heard_ms: int = 0  # Its subagent was at work until then.
    waits: int = 0
    has_inferred_wait: bool = False

    def was_running_at(self, time_ms: int) -> bool:
        return self.created_ms <= time_ms and (self.outcome is None or time_ms <= self.end_ms)
