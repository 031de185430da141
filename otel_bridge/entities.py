"""Live spans from the Abstractions framework, and from event buses shaped like it. Imports nothing of the framework."""

from otel_bridge.sources.entity_events.api.subscriber import Subscriber, subscribe

__all__ = ["Subscriber", "subscribe"]
