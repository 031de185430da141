"""This module reads the AG-UI events in the body of an HTTP response while it arrives."""

import zlib
from collections.abc import Iterator

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.event_stream import EventStreamParser

_UNCOMPRESSED = ("", "identity")
ENCODINGS = (*_UNCOMPRESSED, "gzip", "x-gzip", "deflate")  # the values of Content-Encoding that can be read
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS  # zlib's code for "tell the two headers apart"
_INFLATED_AT_ONCE = 256 * 1024  # bounds memory, since a chunk can inflate to a thousand times its size


class WireReader:
    """The reader takes a body in chunks that may be cut anywhere and may be compressed, and gives its events."""

    def __init__(self, encoding: str = "") -> None:
        self.unreadable = 0  # how many events were damaged or too large
        self._inflater = None if encoding in _UNCOMPRESSED else zlib.decompressobj(_GZIP_OR_ZLIB)
        self._parser = EventStreamParser()

    def feed(self, chunk: bytes) -> Iterator[Record]:
        """Yield the events that this chunk completes."""
        if self._inflater is None:
            yield from self._parse(chunk)
            return
        try:
            while plain := self._inflater.decompress(chunk, _INFLATED_AT_ONCE):
                chunk = self._inflater.unconsumed_tail
                yield from self._parse(plain)
        except zlib.error:
            self.unreadable += 1

    def close(self) -> Iterator[Record]:
        """Yield the last event. Half an event is not counted: it only means that the stream broke off."""
        for event in self._parser.close():
            if event.record is not None:
                yield event.record

    def _parse(self, chunk: bytes) -> Iterator[Record]:
        for event in self._parser.feed(chunk):
            if event.record is not None:
                yield event.record
            elif event.is_too_long or event.data.startswith(b"{"):
                # Other data, such as a server's keep-alive text, was never an event.
                self.unreadable += 1
