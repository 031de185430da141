"""These names make live spans from the Abstractions framework, and from event buses that are shaped like it.

Nothing of the framework is imported.
"""

from otel_bridge.sources.entity_events.api.subscriber import Subscriber, subscribe

__all__ = ["Subscriber", "subscribe"]
