"""This module parses server-sent events that carry JSON, for live responses and for saved files alike."""

from collections.abc import Iterator
from typing import NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.lenient_json import load
from otel_bridge.model.encodings import decode_text
from otel_bridge.model.limits import MAX_RECORD_BYTES

_DATA = b"data:"
_END_OF_STREAM = b"[DONE]"  # the last event of servers that follow OpenAI's API


class ServerSentEvent(NamedTuple):
    """This is the data of one event, with the line on which it begins."""

    line: int
    data: bytes
    record: Record | None  # None if the data is not a JSON object
    is_too_long: bool = False  # if so, the data was not kept


class EventStreamParser:
    """The parser takes a stream in chunks that may be cut anywhere, and gives each event as soon as it is whole.

    It does not depend on the blank line after an event, since some servers and most tools that save a stream leave it
    out. A line that holds a bare JSON object is an event too, so a response in JSON Lines needs no other parser.
    Comments and the fields `event`, `id` and `retry` are ignored.
    """

    def __init__(self) -> None:
        self._line_number = 1
        self._line = bytearray()  # the start of a line whose end has not arrived
        self._data = bytearray()  # the data so far of an event that has several lines
        self._data_line_number = 0
        self._is_skipping_line = False
        self._ended_in_return = False

    def feed(self, chunk: bytes) -> Iterator[ServerSentEvent]:
        """Yield the events that this chunk completes."""
        if not chunk:
            return
        # A CRLF that was cut in two is still one line ending.
        if self._ended_in_return:
            chunk = chunk.removeprefix(b"\n")
        self._ended_in_return = chunk.endswith(b"\r")
        for piece in chunk.splitlines(keepends=True):
            if len(self._line) + len(self._data) + len(piece) > MAX_RECORD_BYTES and not self._is_skipping_line:
                yield self._drop_event()
            if piece.endswith((b"\n", b"\r")):
                yield from self._end_line(piece)
            elif not self._is_skipping_line:
                self._line += piece

    def close(self) -> Iterator[ServerSentEvent]:
        """Yield the last event, if the stream ended without a blank line."""
        yield from self._end_line(b"")
        if self._data:
            yield self._take_event()

    def _end_line(self, last_piece: bytes) -> list[ServerSentEvent]:
        line = last_piece
        if self._line:
            line = bytes(self._line) + last_piece
            self._line.clear()
        events = [] if self._is_skipping_line else self._read_line(line.strip())
        self._is_skipping_line = False
        self._line_number += 1
        return events

    def _read_line(self, line: bytes) -> list[ServerSentEvent]:
        if not line:
            return [self._take_event()] if self._data else []
        if not line[:1].isascii():
            # The standard allows a byte-order mark at the start of a stream.
            line = decode_text(line).encode()
        is_bare_object = line.startswith(b"{")
        if not (is_bare_object or line.startswith(_DATA)):
            return []
        events = []
        if self._data and (is_bare_object or self._begins_next_event(line)):
            events.append(self._take_event())
        data = line.removeprefix(_DATA).lstrip()
        if self._data:
            self._data += data
        elif data != _END_OF_STREAM:
            record = _object_in(data)
            if record is not None or is_bare_object:
                events.append(ServerSentEvent(self._line_number, data, record))
            else:
                self._data += data
                self._data_line_number = self._line_number
        return events

    def _begins_next_event(self, line: bytes) -> bool:
        """Tell whether a line of data cannot be the continuation of the JSON before it."""
        looks_like_start = line.startswith((b"data: {", b"data:{", b"data: " + _END_OF_STREAM))
        return looks_like_start and not self._data.endswith((b",", b"[", b":"))

    def _take_event(self) -> ServerSentEvent:
        data = bytes(self._data)
        self._data.clear()
        return ServerSentEvent(self._data_line_number, data, _object_in(data))

    def _drop_event(self) -> ServerSentEvent:
        line_number = self._data_line_number if self._data else self._line_number
        self._line.clear()
        self._data.clear()
        self._is_skipping_line = True
        return ServerSentEvent(line_number, b"", None, is_too_long=True)


def _object_in(data: bytes) -> Record | None:
    if not data.endswith(b"}"):
        return None
    value = load(data)
    return value if type(value) is dict else None
