"""Copies of the host's values that JSON can hold, made without running the host's code.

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

from otel_bridge.privacy.content import CUT

_MOST_VALUES = 10_000  # no more than these fit in an attribute
_DEEPEST = 20
_MOST_CHARS = 1_000_000  # far past what is kept, so that no secret is cut in two where it shows
_LARGEST_BITS = 4096  # Python refuses to print much larger numbers


def snapshot(value: object) -> Any:
    return _Copier().copy(value)


def fields_of(value: object) -> dict[str, Any] | None:
    """Those of a dataclass, a pydantic model or a namespace, less any that it keeps out of its own `repr`."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(kind) if field.repr}
    if isinstance(declared := getattr(kind, "model_fields", None), dict):
        held = vars(value) | (getattr(value, "model_extra", None) or {})
        return {name: item for name, item in held.items() if getattr(declared.get(name), "repr", True)}
    return dict(vars(value)) if issubclass(kind, SimpleNamespace) else None


class _Copier:
    def __init__(self) -> None:
        self._values = _MOST_VALUES
        self._chars = 2 * _MOST_CHARS
        self._enclosing: list[int] = []

    def copy(self, value: Any) -> Any:
        kind = type(value)  # `isinstance` would wake a lazy proxy
        self._values -= 1
        try:
            return self._copy_value(value, kind)
        except Exception:  # such as a dict that another thread is changing, or a subclass with methods of its own
            return f"<{kind.__name__}>"

    def _copy_value(self, value: Any, kind: type) -> Any:
        if value is None or kind is bool or kind is float:
            return value
        if issubclass(kind, Enum):
            return self.copy(value.value)
        if issubclass(kind, str):
            if self._chars <= 0:
                return CUT
            self._chars -= min(len(value), _MOST_CHARS)
            return str.__str__(value)[:_MOST_CHARS]
        if issubclass(kind, int):
            return int(value) if value.bit_length() <= _LARGEST_BITS else "<int>"
        if self._values <= 0 or len(self._enclosing) >= _DEEPEST or id(value) in self._enclosing:
            return CUT
        self._enclosing.append(id(value))
        try:
            return self._copy_object(value, kind)
        finally:
            self._enclosing.pop()

    def _copy_object(self, value: Any, kind: type) -> Any:
        if issubclass(kind, dict | MappingProxyType):
            return self._copy_items(value)
        if issubclass(kind, list | tuple | set | frozenset | deque):
            if hasattr(kind, "_fields"):
                return self._copy_items(value._asdict())
            items = [self.copy(item) for item in islice(value, self._values)]
            return items if len(items) == len(value) else [*items, CUT]
        if issubclass(kind, float):
            return float(value)
        if issubclass(kind, date | time):
            return value.isoformat()
        if issubclass(kind, UUID | PurePath | Decimal | timedelta | complex | range):
            return str(value)
        if issubclass(kind, bytes | bytearray):
            return f"<{len(value):,} bytes>"
        if issubclass(kind, type):
            return value.__name__
        fields = fields_of(value)
        return f"<{kind.__name__}>" if fields is None else self._copy_items(fields)

    def _copy_items(self, mapping: Any) -> dict[str, Any]:
        items = {str(self.copy(key)): self.copy(item) for key, item in islice(mapping.items(), self._values)}
        return items if len(items) == len(mapping) else items | {CUT: None}
