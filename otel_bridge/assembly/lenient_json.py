"""This module reads the JSON that msgspec refuses: half surrogate pairs, NaN, and fields of a new type."""

import json
from functools import cache
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

import msgspec

from otel_bridge.model.encodings import decode_text

T = TypeVar("T")

# What msgspec raises for input that it cannot take.
REJECTED = (msgspec.DecodeError, UnicodeError, RecursionError)

# Python writes NaN and Infinity, which become None here. Shell scripts leave control characters in strings.
DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)

# msgspec evaluates the annotations of a class on every call.
_fields_of = cache(msgspec.structs.fields)


def to_json(value: object) -> bytes:
    """Encode `value` as JSON that msgspec accepts.

    JavaScript writes half a surrogate pair when it slices an emoji. Such a half becomes U+FFFD.
    """
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def load(data: bytes | msgspec.Raw) -> Any:
    """Return the JSON value in `data`, or None if there is none."""
    try:
        return msgspec.json.decode(data)
    except REJECTED:
        return _load_leniently(bytes(data))


def _load_leniently(data: bytes) -> Any:
    try:
        value = DECODER.decode(decode_text(data))
        return msgspec.json.decode(to_json(value))
    except (ValueError, *REJECTED):
        return None


def fit(value: Any, decoder: msgspec.json.Decoder[T]) -> tuple[T, list[str]]:
    """Convert `value` to the decoder's type, and return it with the paths of the fields that did not fit.

    Agents change their formats, and one field of a new type must not cost a whole record. Such fields are removed
    from `value`. This raises `msgspec.ValidationError` if what remains still does not fit.
    """
    try:
        return decoder.decode(to_json(value)), []
    except msgspec.ValidationError:
        misfits = _remove_misfits(value, decoder.type, "", decoder.strict)
        return decoder.decode(to_json(value)), misfits


def _remove_misfits(holder: Any, annotation: Any, path: str, strict: bool) -> list[str]:
    """Remove the innermost parts of an object or a list that have the wrong type, and return their paths."""
    misfits = []
    unusable = []
    for key, part_type in _typed_parts(holder, annotation):
        if _fits(holder[key], part_type, strict):
            continue
        part_path = f"{path}[{key}]" if isinstance(key, int) else f"{path}.{key}".removeprefix(".")
        misfits += _remove_misfits(holder[key], part_type, part_path, strict)
        if not _fits(holder[key], part_type, strict):
            misfits.append(part_path)
            unusable.append(key)
    # Going backwards keeps the other indexes of a list valid.
    for key in reversed(unusable):
        del holder[key]
    return misfits


def _typed_parts(holder: Any, annotation: Any) -> list[tuple[str | int, Any]]:
    """List the keys or indexes of `holder` for which `annotation` states a type, each with that type."""
    is_union = get_origin(annotation) in (Union, UnionType)
    options = get_args(annotation) if is_union else [annotation]
    for option in options:
        if isinstance(holder, list) and get_origin(option) is list:
            return [(index, get_args(option)[0]) for index in range(len(holder))]
        if isinstance(holder, dict) and isinstance(option, type) and issubclass(option, msgspec.Struct):
            return [(field.encode_name, field.type) for field in _fields_of(option) if field.encode_name in holder]
    return []


def _fits(value: Any, annotation: Any, strict: bool) -> bool:
    try:
        msgspec.json.decode(to_json(value), type=annotation, strict=strict)
    except msgspec.ValidationError:
        return False
    return True
