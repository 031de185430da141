"""The JSON objects in a file: one on a line, in an array, indented, or as server-sent events.

Damage costs only the record that it hit, and is reported with its line.
"""

import codecs
import re
import zlib
from collections.abc import Iterator
from functools import partial
from io import BufferedReader
from itertools import repeat
from json import JSONDecodeError
from typing import Any, Generic, TypeVar

import msgspec

from otel_bridge.assembly.assembler import Output
from otel_bridge.assembly.lenient_json import DECODER, REJECTED, WINDOWS_BYTES, fit, to_text
from otel_bridge.files.opening import open_utf8
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_RECORD_BYTES

T = TypeVar("T")

ANY_OBJECT = msgspec.json.Decoder(dict[str, Any])
_DOCUMENT = re.compile(rb"\s*(?:\[\s*[{\[\]]|[{\[][ \t]*[\r\n])")
_EVENT_STREAM = re.compile(rb"\s*(?:(?:data|event|id|retry)?:|HTTP/\d)")
# Between records: what editors, `cat` of files with a byte-order mark, RFC 7464 and a crash (zeros) leave there, and
# the name in a Socket.IO frame, `["name", {...}]`.
_FILLER = re.compile(r'(?:(?:42)?\[\s*"[\w.:-]{1,64}"\s*,(?=\s*\{)|[\s,\[\]\ufeff\x1e\x00\x1a])*+')
# Where a whole record may begin after a torn one. An object after these characters is part of the torn one.
_GLUED_ON = re.compile(r'(?<![:,\[])(?<![:,\[] )\{"')
_MOST_RESTARTS = 20
_CHUNK = 64 * 1024  # a larger buffer is mapped anew for each file
_TOO_LONG = f"the record is over {MAX_RECORD_BYTES >> 20} MB and was left out"
_TOO_DEEP = "the record nests too deeply and was left out"


class RecordReader(Generic[T]):
    def __init__(self, path: str, decoder: msgspec.json.Decoder[T], out: Output, label: str = "") -> None:
        self._path = path
        self._label = label or path
        self._decoder = decoder
        self._out = out

    def records(self, offset: int = 0, buffer: int = _CHUNK) -> Iterator[tuple[T, int]]:
        """Each record with its line. An `offset` skips to the next line from there, and lines count from that one."""
        try:
            with open_utf8(self._path, buffer) as stream:
                head = stream.peek(1)
                if offset:
                    stream.seek(offset - 1)
                    _skip_line(stream)
                elif _DOCUMENT.match(head):
                    yield from self._from_document(stream)
                    return
                elif _EVENT_STREAM.match(head):
                    yield from self._from_events(stream)
                    return
                # Written out here, since a generator of its own would cost every line of a large history.
                decode = self._decoder.decode
                out = self._out
                for number, line in enumerate(iter(partial(stream.readline, MAX_RECORD_BYTES), b""), 1):
                    out.bytes_read += len(line)
                    try:
                        record = decode(line)
                    except REJECTED:
                        if self._fits(stream, line, number):
                            yield from zip(self._recover(to_text(line), number), repeat(number))
                    else:
                        yield record, number
        except (OSError, EOFError, zlib.error) as error:
            self._report(Rule.DAMAGED, 0, f"cannot be read to its end: {getattr(error, 'strerror', None) or error}")

    def decode(self, data: bytes, number: int) -> list[T]:
        """The records in one line."""
        try:
            return [self._decoder.decode(data)]
        except REJECTED:
            return list(self._recover(to_text(data), number))

    def _fits(self, stream: BufferedReader, line: bytes, number: int) -> bool:
        if len(line) < MAX_RECORD_BYTES or line.endswith(b"\n"):
            return True
        _skip_line(stream)
        self._report(Rule.OVER_LIMIT, number, _TOO_LONG)
        return False

    def _from_events(self, stream: BufferedReader) -> Iterator[tuple[T, int]]:
        data: list[bytes] = []
        first = size = 0
        for number, line in enumerate(iter(partial(stream.readline, MAX_RECORD_BYTES), b""), 1):
            if not self._fits(stream, line, number):
                continue
            for field in line.splitlines() if b"\r" in line else (line,):
                is_data = field.startswith(b"data:")
                # Tools that save a stream often drop its blank lines.
                if data and (not field.strip() or (is_data and self._starts_anew(data, field))):
                    yield from self._event(data, first, size)
                    data = []
                    size = 0
                if is_data:
                    first = first if data else number
                    size = size + len(field)
                    if size <= MAX_RECORD_BYTES:
                        data.append(field[5:])
        yield from self._event(data, first, size)

    @staticmethod
    def _starts_anew(data: list[bytes], field: bytes) -> bool:
        begins = field.startswith((b"data: {", b"data:{", b"data: [DONE]"))
        return begins and not data[-1].rstrip().endswith((b",", b"[", b":"))

    def _event(self, data: list[bytes], number: int, size: int) -> Iterator[tuple[T, int]]:
        if size > MAX_RECORD_BYTES:
            self._report(Rule.OVER_LIMIT, number, _TOO_LONG)
        elif (joined := b"".join(data).strip()) not in (b"", b"[DONE]"):
            yield from ((record, number) for record in self.decode(joined, number))

    def _from_document(self, stream: BufferedReader) -> Iterator[tuple[T, int]]:
        decoder = codecs.getincrementaldecoder("utf-8")(WINDOWS_BYTES)
        text = ""
        position = 0
        number = 1
        at_end = False
        restart: re.Pattern[str] | None = None  # how the next record begins, while skipping a damaged one
        indent = ""
        while True:
            if restart is not None:
                match = restart.search(text, position)
                start = match.end() - 2 if match else max(position, len(text) - 100)
                restart = None if match else restart
            else:
                start = _end_of_filler(text, position)
                if "\n" in text[position:start]:
                    indent = text[position:start].rpartition("\n")[2]
            number = number + text.count("\n", position, start)
            position = start
            if restart is None and position < len(text):
                try:
                    value, end = DECODER.raw_decode(text, position)
                except (ValueError, RecursionError) as error:
                    pending = len(text) - position
                    if at_end or pending > MAX_RECORD_BYTES or not _may_be_cut(error, text):
                        self._report_error(error, number, too_long=pending > MAX_RECORD_BYTES)
                        has_lines = text.find("\n", position, position + 1000) >= 0
                        restart = re.compile(rf'\n{re.escape(indent)}\{{[\s"]' if has_lines else r'\},\s?\{"')
                        position += 1
                        continue
                else:
                    yield from ((record, number) for record in self._typed(value, number))
                    number = number + text.count("\n", position, end)
                    position = end
                    continue
            if at_end:
                return
            data = stream.read(max(_CHUNK, len(text) - position))
            text = text[position:] + decoder.decode(data, final=not data)
            position = 0
            at_end = not data

    def _recover(self, text: str, number: int) -> Iterator[T]:
        position = restarts = 0
        while (position := _end_of_filler(text, position)) < len(text):
            try:
                value, position = DECODER.raw_decode(text, position)
                if not isinstance(value, dict):
                    raise ValueError("it is no object")
            except (ValueError, RecursionError) as error:
                if not restarts:
                    self._report_error(error, number)
                match = _GLUED_ON.search(text, position + 1)
                if match is None or restarts == _MOST_RESTARTS:
                    return
                position = match.start()
                restarts = restarts + 1
            else:
                if not restarts or text[position:].lstrip()[:1] in ("", "{"):
                    yield from self._typed(value, number)

    def _typed(self, value: Any, number: int) -> Iterator[T]:
        try:
            record, misfits = fit(value, self._decoder)
        except RecursionError:
            self._report(Rule.OVER_LIMIT, number, _TOO_DEEP)
        except (ValueError, *REJECTED) as error:
            self._report(Rule.DAMAGED, number, f"the record was left out: {error}")
        else:
            self._out.skipped.update(f"field {path.partition('[')[0]} of an unexpected type" for path in misfits)
            yield record

    def _report_error(self, error: Exception, number: int, *, too_long: bool = False) -> None:
        if too_long or isinstance(error, RecursionError):
            self._report(Rule.OVER_LIMIT, number, _TOO_LONG if too_long else _TOO_DEEP)
        else:
            cause = error.msg.lower().removesuffix(" starting at") if isinstance(error, JSONDecodeError) else error
            self._report(Rule.DAMAGED, number, f"not a whole JSON object ({cause}), so it was left out")

    def _report(self, rule: Rule, number: int, message: str) -> None:
        self._out.report(rule, Location(self._label, number), message)


def _skip_line(stream: BufferedReader) -> None:
    while (rest := stream.readline(_CHUNK)) and not rest.endswith(b"\n"):
        pass


def _end_of_filler(text: str, position: int) -> int:
    match = _FILLER.match(text, position)
    return match.end() if match else position


def _may_be_cut(error: Exception, text: str) -> bool:
    """Whether the rest of the file could make the record whole."""
    return isinstance(error, JSONDecodeError) and (error.msg.startswith("Unterminated") or error.pos > len(text) - 20)
