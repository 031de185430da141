"""The events in a response as it arrives: server-sent events or JSON Lines, cut anywhere, perhaps compressed."""

import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator

from otel_bridge.assembly import lenient_json
from otel_bridge.assembly.assembler import Record
from otel_bridge.model.limits import MAX_RECORD_BYTES

ENCODINGS = ("", "identity", "gzip", "x-gzip", "deflate")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_INFLATED_AT_ONCE = 256 * 1024


class WireReader:
    def __init__(self, encoding: str = "") -> None:
        self.unreadable = 0  # events that were damaged or too large
        self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB) if encoding not in ("", "identity") else None
        self._line = bytearray()
        self._data = bytearray()  # of an event that has several lines
        self._is_too_long = False
        self._ended_in_return = False

    def feed(self, chunk: bytes) -> Iterator[Record]:
        if self._inflater is None:
            yield from self._split(chunk)
            return
        try:
            while plain := self._inflater.decompress(chunk, _INFLATED_AT_ONCE):
                chunk = self._inflater.unconsumed_tail
                yield from self._split(plain)
        except zlib.error:
            self.unreadable += 1

    def close(self) -> Iterator[Record]:
        """A last event counts also without the blank line after it. Half an event is only a stream that broke off."""
        unreadable = self.unreadable
        yield from self._split(b"\n\n\n")
        self.unreadable = unreadable

    def _split(self, chunk: bytes) -> Iterator[Record]:
        if not chunk:
            return
        if self._ended_in_return and chunk.startswith(b"\n"):
            chunk = chunk[1:]
        self._ended_in_return = chunk.endswith(b"\r")
        for line in chunk.splitlines(keepends=True):
            if len(self._line) + len(self._data) + len(line) > MAX_RECORD_BYTES:
                self.unreadable += not self._is_too_long
                self._is_too_long = True
                self._line.clear()
                self._data.clear()
            if not line.endswith((b"\n", b"\r")):
                self._line += line
                continue
            if self._line:
                line = bytes(self._line) + line
                self._line.clear()
            if self._is_too_long:
                self._is_too_long = False
            elif (record := self._read(line.removeprefix(BOM_UTF8).strip())) is not None:
                yield record

    def _read(self, line: bytes) -> Record | None:
        if not line:
            data = bytes(self._data)
            self._data.clear()
            record = _object_in(data)
            self.unreadable += record is None and data.startswith(b"{")
            return record
        if not line.startswith((b"data:", b"{")):
            return None
        data = line.removeprefix(b"data:").lstrip()
        # Without waiting for the blank line, which some servers leave out.
        if not self._data and data.endswith(b"}") and (record := _object_in(data)) is not None:
            return record
        if line.startswith(b"{"):
            self.unreadable += 1
        else:
            self._data += data
        return None


def _object_in(data: bytes) -> Record | None:
    value = lenient_json.load(data) if data else None
    return value if type(value) is dict else None
