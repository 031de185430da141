"""This module turns the pydantic objects of ag-ui-protocol into plain records, without importing that package."""

from enum import Enum
from typing import Any

from otel_bridge.assembly.assembler import Record

# The protocol's own objects nest five deep: request, message, call, function and part.
_MAX_DEPTH = 8


def as_record(event: object) -> Record | None:
    """Return the fields of an event or a request, or None for a value that has none.

    The record may share dicts with the host's value, so it must never be changed.
    """
    if type(event) is dict and type(event.get("type")) is str:
        return event

    if isinstance(event, dict):
        fields = event
    elif hasattr(event, "__dict__"):
        extra_fields = getattr(event, "model_extra", None)
        fields = vars(event) | extra_fields if extra_fields else vars(event)
    else:
        return None

    record = {}
    for name, value in fields.items():
        if type(value) is str:  # This runs for every streamed event, so the usual case makes no call.
            record[name] = value
        elif value is not None:
            record[name] = _as_plain_value(value, 0)
    return record


def _as_plain_value(value: Any, depth: int) -> Any:
    """Replace enums by their values, and models by dicts with the names that their fields have on the wire."""
    if isinstance(value, Enum):
        return value.value
    if type(value) is dict or depth == _MAX_DEPTH:
        return value
    if type(value) is list:
        return [_as_plain_value(item, depth + 1) for item in value]

    model_fields = getattr(type(value), "model_fields", None)
    if type(model_fields) is not dict:
        return value

    fields = vars(value) | (value.model_extra or {})
    record = {}
    for name, item in fields.items():
        if item is not None:
            alias = getattr(model_fields.get(name), "alias", None)
            record[alias or name] = _as_plain_value(item, depth + 1)
    return record
