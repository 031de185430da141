"""Secrets in nested data are masked here, where a key can show that the whole value under it is one."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from otel_bridge.model.limits import MAX_NESTING
from otel_bridge.privacy.secrets import MASK, holds_a_secret, mask_arguments
from otel_bridge.privacy.truncation import CUT

# Lists of variables, headers and parameters give each as an object, with one field for its name and one for its value.
_NAME_FIELDS_BY_VALUE_FIELD = {"value": ("name", "key"), "Value": ("Name", "Key"), "ParameterValue": ("ParameterKey",)}


def mask_tree(value: Any, mask_text: Callable[[str], str], mask_key: Callable[[str], str], depth: int = 0) -> Any:
    """Return a copy of `value` that has only what JSON can hold, and no value under a key that names a secret.

    Every other text passes `mask_text`, and every key passes `mask_key`.
    """
    if isinstance(value, str):
        return mask_text(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if depth >= MAX_NESTING:
        return CUT
    if isinstance(value, Mapping):
        masked = {}
        for key, item in value.items():
            is_secret = holds_a_secret(_name_of(str(key), value), item)
            masked[mask_key(str(key))] = MASK if is_secret else mask_tree(item, mask_text, mask_key, depth + 1)
        return masked
    if isinstance(value, list | tuple):
        return [mask_tree(item, mask_text, mask_key, depth + 1) for item in mask_arguments(value)]
    return mask_text(str(value))


def mask_secret_fields(value: Any) -> Any:
    """Mask only the values whose keys name a secret. The result must still pass a content policy."""
    return mask_tree(value, mask_text=str, mask_key=str)


def _name_of(key: str, fields: Mapping[Any, Any]) -> str:
    """Return the name of the value under `key`, which is `DB_PASSWORD` in `{"name": "DB_PASSWORD", "value": ...}`."""
    for name_field in _NAME_FIELDS_BY_VALUE_FIELD.get(key, ()):
        if isinstance(name := fields.get(name_field), str):
            return name
    return key
