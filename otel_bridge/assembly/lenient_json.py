"""JSON as other programs write it: half surrogate pairs, NaN, bytes that are no UTF-8, fields of a new type."""

import codecs
import json
import re
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

# What msgspec raises for input that it cannot take.
REJECTED = (msgspec.DecodeError, UnicodeError, RecursionError)

_STEP = re.compile(r"\.(\w+)|\[(\d+)\]")
WINDOWS_BYTES = "otel_bridge.cp1252"
_MAX_MISFITS = 20

codecs.register_error(
    WINDOWS_BYTES,
    lambda error: (error.object[error.start : error.end].decode("cp1252", "replace"), error.end),  # type: ignore[union-attr]
)
DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)


def to_text(data: bytes) -> str:
    """UTF-8, with stray bytes taken as the Windows code page that most likely wrote them."""
    return data.decode("utf-8", WINDOWS_BYTES)


def to_json(value: object) -> bytes:
    """JSON that msgspec accepts. JavaScript writes half a surrogate pair when it slices an emoji."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def load(data: bytes | msgspec.Raw) -> Any:
    """The value in `data`, or None."""
    try:
        return msgspec.json.decode(data)
    except REJECTED:
        try:
            return msgspec.json.decode(to_json(DECODER.decode(to_text(bytes(data)))))
        except (ValueError, *REJECTED):
            return None


def fit(value: Any, decoder: msgspec.json.Decoder[T]) -> tuple[T, list[str]]:
    """Decode `value` as a typed record, leaving out the fields that have another type. Returns their paths too."""
    misfits: list[str] = []
    while True:
        try:
            return decoder.decode(to_json(value)), misfits
        except msgspec.ValidationError as error:
            path = str(error).partition(" - at `$")[2].rstrip("`")
            steps = [name or int(index) for name, index in _STEP.findall(path)]
            if not steps or len(misfits) == _MAX_MISFITS:
                raise
            holder = value
            try:
                for step in steps[:-1]:
                    holder = holder[step]
                del holder[steps[-1]]
            except (LookupError, TypeError):
                raise error from None
            misfits.append(path.lstrip("."))
