"""otel_bridge turns the loose events of AI agents into OpenTelemetry spans."""

__version__ = "0.2.0"

# Each public name is imported on first use, because every start of the command runs this file.
# __init__.pyi gives type checkers the same names.
_MODULE_BY_NAME = {
    "Call": "instrument.call",
    "Calls": "instrument.callbacks",
    "DurableSpanExporter": "instrument.exporter",
    "agent": "instrument.decorators",
    "agent_round": "instrument.decorators",
    "configure": "instrument.configuration",
    "function": "instrument.decorators",
    "model_call": "instrument.decorators",
    "step": "instrument.decorators",
    "tool": "instrument.decorators",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> object:
    """Import a public name, and keep it so that later uses do not come here."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    from importlib import import_module

    module = import_module(f"{__name__}.{_MODULE_BY_NAME[name]}")
    value = getattr(module, name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULE_BY_NAME})
