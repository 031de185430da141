"""Secrets in nested data are masked here, where a key can show that the whole value under it is one."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from otel_bridge.model.limits import MAX_NESTING
from otel_bridge.privacy.secrets import MASK, names_a_secret
from otel_bridge.privacy.truncation import CUT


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
            is_secret = item and names_a_secret(str(key))
            masked[mask_key(str(key))] = MASK if is_secret else mask_tree(item, mask_text, mask_key, depth + 1)
        return masked
    if isinstance(value, list | tuple):
        return [mask_tree(item, mask_text, mask_key, depth + 1) for item in value]
    return mask_text(str(value))


def mask_secret_fields(value: Any) -> Any:
    """Mask only the values whose keys name a secret. The result must still pass a content policy."""
    return mask_tree(value, mask_text=str, mask_key=str)
