"""These names trace an AG-UI agent from inside its server.

Nothing of the protocol's package or of any framework is imported.
"""

from otel_bridge.sources.ag_ui.api.middleware import TracingMiddleware
from otel_bridge.sources.ag_ui.api.wrapper import trace_events

__all__ = ["TracingMiddleware", "trace_events"]
