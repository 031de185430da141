"""The objects of ag-ui-protocol as plain records. That package is never imported."""

from enum import Enum
from typing import Any

from otel_bridge.assembly.assembler import Record

_DEEPEST = 8  # the protocol's own objects nest five deep: request, message, call, function, part


def as_record(event: object) -> Record | None:
    """A shallow view. The host's dicts and lists are shared with it, and never changed."""
    if isinstance(event, dict):
        if type(event.get("type")) is str and type(event) is dict:
            return event
        fields = event
    elif hasattr(event, "__dict__"):
        extra = getattr(event, "model_extra", None)
        fields = vars(event) | extra if extra else vars(event)
    else:
        return None
    return {
        key: value if type(value) is str else _plain(value, 0) for key, value in fields.items() if value is not None
    }


def _plain(value: Any, depth: int) -> Any:
    if isinstance(value, Enum):
        return value.value
    if type(value) is dict or depth == _DEEPEST:
        return value
    if type(value) is list:
        return [_plain(item, depth + 1) for item in value]
    declared = getattr(type(value), "model_fields", None)
    if type(declared) is not dict:
        return value
    fields = vars(value) | (value.model_extra or {})
    return {
        getattr(declared.get(name), "alias", None) or name: _plain(item, depth + 1)
        for name, item in fields.items()
        if item is not None
    }
