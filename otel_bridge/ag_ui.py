"""Live traces of AG-UI agents, from inside their server. Imports nothing of the protocol or of any framework."""

from otel_bridge.sources.ag_ui.api.middleware import TracingMiddleware
from otel_bridge.sources.ag_ui.api.wrapper import trace_events

__all__ = ["TracingMiddleware", "trace_events"]
