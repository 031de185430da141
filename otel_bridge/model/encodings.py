"""Tells the Unicode encoding of a file from its first bytes."""

import codecs

_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Our files begin with ASCII, so without a mark the zero bytes give the encoding away.
_ZEROS = {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}


def detect_encoding(head: bytes) -> tuple[str, bytes]:
    """The codec, and the byte-order mark that the file begins with."""
    if head.startswith(b'{"'):  # as nearly all do
        return "utf-8", b""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding, mark
    return _ZEROS.get("".join("x" if byte else "0" for byte in head[:4]), "utf-8"), b""
