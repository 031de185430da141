"""Turns the loose events of AI agents into OpenTelemetry spans."""

__version__ = "0.1.0"

# Imported on first use, since every start of the command pays for this file. __init__.pyi gives the types.
_HOMES = {
    "Call": "instrument.call",
    "Calls": "instrument.callbacks",
    "DurableSpanExporter": "instrument.exporter",
    "agent": "instrument.decorators",
    "agent_round": "instrument.decorators",
    "configure": "instrument.configuration",
    "function": "instrument.decorators",
    "step": "instrument.decorators",
    "tool": "instrument.decorators",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    found = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
