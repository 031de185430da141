"""This stub gives type checkers the names that `__init__.py` imports on first use."""

from otel_bridge.instrument.call import Call
from otel_bridge.instrument.callbacks import Calls
from otel_bridge.instrument.configuration import configure
from otel_bridge.instrument.decorators import agent, agent_round, function, model_call, step, tool
from otel_bridge.instrument.exporter import DurableSpanExporter

__all__ = [
    "Call",
    "Calls",
    "DurableSpanExporter",
    "agent",
    "agent_round",
    "configure",
    "function",
    "model_call",
    "step",
    "tool",
]
__version__: str
