"""A snapshot is a copy of one of the host's values that JSON can hold, made without running the host's code.

A `repr` may query a database and iterating may use up a stream, so an object of an unknown class is only named.
"""

import dataclasses
from collections import deque
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import PurePath
from types import MappingProxyType, SimpleNamespace
from typing import Any
from uuid import UUID

from otel_bridge.faults.signals import reraise_if_from_signal
from otel_bridge.privacy.truncation import CUT

# No more values than these fit in an attribute.
_MAX_VALUES = 10_000
# Each level takes four frames of the host's stack, of which Python allows 1,000 in all.
_MAX_DEPTH = 20
# This is far past what an attribute keeps, so a secret that is cut in two here never shows.
_MAX_STRING_CHARS = 1_000_000
_MAX_TOTAL_CHARS = 2 * _MAX_STRING_CHARS
# Python refuses to print numbers that are much larger.
_MAX_INTEGER_BITS = 4096


def snapshot(value: object) -> Any:
    """Return a copy of `value` that is bounded in size, and that later changes to the original do not reach."""
    return _Copier().copy(value)


def fields_of(value: object) -> dict[str, Any] | None:
    """Return the fields of a dataclass, a pydantic model or a namespace, and None for anything else.

    A field that the class keeps out of its own `repr` is left out.
    """
    value_type = type(value)
    if dataclasses.is_dataclass(value_type):
        shown_names = [field.name for field in dataclasses.fields(value_type) if field.repr]
        return {name: getattr(value, name, None) for name in shown_names}

    model_fields = getattr(value_type, "model_fields", None)
    if isinstance(model_fields, dict):
        fields = vars(value) | (getattr(value, "model_extra", None) or {})
        return {name: item for name, item in fields.items() if getattr(model_fields.get(name), "repr", True)}

    if issubclass(value_type, SimpleNamespace):
        return dict(vars(value))
    return None


class _Copier:
    """A copier makes one snapshot, and counts down how many more values and characters it may hold."""

    def __init__(self) -> None:
        self._values_left = _MAX_VALUES
        self._chars_left = _MAX_TOTAL_CHARS
        self._enclosing_ids: list[int] = []  # These reveal a container that holds itself.

    def copy(self, value: Any) -> Any:
        # Every test is on the type, because `isinstance` asks the object for its class and would wake a lazy proxy.
        value_type = type(value)
        self._values_left -= 1
        try:
            return self._copy_value(value, value_type)
        except Exception as error:  # Another thread may be changing a dict, or a subclass's method may fail.
            reraise_if_from_signal(error)
            return f"<{value_type.__name__}>"

    def _copy_value(self, value: Any, value_type: type) -> Any:
        if value is None or value_type is bool or value_type is float:
            return value

        if issubclass(value_type, Enum):
            return self.copy(value.value)

        if issubclass(value_type, str):
            if self._chars_left <= 0:
                return CUT
            self._chars_left -= min(len(value), _MAX_STRING_CHARS)
            return str.__str__(value)[:_MAX_STRING_CHARS]  # `str(value)` would run a subclass's own `__str__`.

        if issubclass(value_type, int):
            return int(value) if value.bit_length() <= _MAX_INTEGER_BITS else "<int>"

        if self._values_left <= 0 or len(self._enclosing_ids) >= _MAX_DEPTH or id(value) in self._enclosing_ids:
            return CUT

        self._enclosing_ids.append(id(value))
        try:
            return self._copy_object(value, value_type)
        finally:
            self._enclosing_ids.pop()

    def _copy_object(self, value: Any, value_type: type) -> Any:
        if issubclass(value_type, dict | MappingProxyType):
            return self._copy_mapping(value)
        if issubclass(value_type, list | tuple | set | frozenset | deque):
            if hasattr(value_type, "_fields"):  # It is a named tuple.
                return self._copy_mapping(value._asdict())
            return self._copy_collection(value)
        if issubclass(value_type, float):
            return float(value)
        if issubclass(value_type, date | time):
            return value.isoformat()
        if issubclass(value_type, UUID | PurePath | Decimal | timedelta | complex | range):
            return str(value)
        if issubclass(value_type, bytes | bytearray):
            return f"<{len(value):,} bytes>"
        if issubclass(value_type, type):
            return value.__name__

        fields = fields_of(value)
        if fields is None:
            return f"<{value_type.__name__}>"
        return self._copy_mapping(fields)

    def _copy_collection(self, collection: Any) -> list[Any]:
        copied = [self.copy(item) for item in islice(collection, self._values_left)]
        if len(copied) != len(collection):
            copied.append(CUT)
        return copied

    def _copy_mapping(self, mapping: Any) -> dict[str, Any]:
        copied = {}
        for key, item in islice(mapping.items(), self._values_left):
            name = str(self.copy(key))
            copied[name] = self.copy(item)

        if len(copied) != len(mapping):
            copied[CUT] = None
        return copied
