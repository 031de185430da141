"""Live spans from the Abstractions framework, and from event buses shaped like it. Imports nothing of the framework."""

import os
from typing import Any

from otel_bridge.instrument.entity_subscriber import Subscriber

__all__ = ["Subscriber", "subscribe"]


def subscribe(
    bus: Any,
    *,
    functions: Any = None,
    entities: Any = None,
    record: str | os.PathLike[str] | None = None,
    max_age: float = 300,
) -> Subscriber:
    """Trace every call on `bus` through the application's TracerProvider, until the subscriber is closed.

    `functions` and `entities` are the framework's CallableRegistry and EntityRegistry, which know what events lack.
    `record` is a file to append the events to, with those additions. A call that has no end is given up after
    `max_age` seconds without an event.
    """
    subscriber = Subscriber(functions=functions, entities=entities, record=record, max_age=max_age)
    subscriber._attach(bus)
    return subscriber
