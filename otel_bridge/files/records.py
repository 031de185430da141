"""This module reads the JSON objects in a file: one on a line, in a document, or as server-sent events.

A line that cannot be read is reported with its number, and skipped.
"""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import IO, Any, Generic, TypeVar

import msgspec

from otel_bridge.assembly.assembler import Output, Record
from otel_bridge.assembly.event_stream import EventStreamParser, ServerSentEvent
from otel_bridge.assembly.lenient_json import REJECTED, fit
from otel_bridge.files.documents import TOO_DEEP, TOO_LONG, DocumentReader, Problem
from otel_bridge.files.opening import BUFFER, HEAD_BUFFER, open_utf8
from otel_bridge.model.encodings import decode_text
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_RECORD_BYTES

T = TypeVar("T")

ANY_OBJECT = msgspec.json.Decoder(dict[str, Any])
# A document begins with an array, or with a bracket that stands alone on its line.
_DOCUMENT = re.compile(rb"\s*(?:\[\s*[{\[\]]|[{\[][ \t]*[\r\n])")
# A stream begins with a field or a comment, or with the status line that `curl -i` prints.
_EVENT_STREAM = re.compile(rb"\s*(?:(?:data|event|id|retry)?:|HTTP/\d)")


class RecordReader(Generic[T]):
    """The reader decodes the records of one file, and reports to `out` whatever it has to leave out."""

    def __init__(self, path: str, decoder: msgspec.json.Decoder[T], out: Output, label: str = "") -> None:
        self._path = path
        self._label = label or path
        self._decoder = decoder
        self._out = out

    def records(self, offset: int = 0, buffer: int = BUFFER, first_line: int = 1) -> Iterator[tuple[T, int]]:
        """Yield each record with its line.

        With an `offset`, reading begins at the first line that starts there or later, as number `first_line`.
        """
        try:
            with open_utf8(self._path, buffer) as stream:
                head = stream.peek(1)
                if offset:
                    stream.seek(offset - 1)
                    _skip_rest_of_line(stream)
                elif _DOCUMENT.match(head):
                    yield from self._from_text(io.TextIOWrapper(stream, "utf-8", "surrogateescape"), 1)
                    return
                elif _EVENT_STREAM.match(head):
                    yield from self._from_event_stream(stream)
                    return
                # This loop repeats `decode`, since a call or a generator more would slow every line of a history.
                decode = self._decoder.decode
                out = self._out
                for number, line in enumerate(iter(partial(stream.readline, MAX_RECORD_BYTES), b""), first_line):
                    out.bytes_read += len(line)
                    try:
                        if not line.isascii():
                            line.decode()
                        record = decode(line)
                    except REJECTED:
                        if len(line) == MAX_RECORD_BYTES and not line.endswith(b"\n"):
                            _skip_rest_of_line(stream)
                            self._report(Rule.OVER_LIMIT, number, TOO_LONG)
                        else:
                            yield from self._from_rejected_line(line, number)
                    else:
                        yield record, number
        except (OSError, EOFError, zlib.error) as error:
            self._report(Rule.DAMAGED, 0, f"cannot be read to its end: {getattr(error, 'strerror', None) or error}")

    def decode(self, data: bytes, number: int) -> list[T]:
        """Return the records in one line, which is usually exactly one."""
        try:
            # msgspec does not notice a bad byte in a field that it leaves undecoded.
            if not data.isascii():
                data.decode()
            return [self._decoder.decode(data)]
        except REJECTED:
            return [record for record, _ in self._from_rejected_line(data, number)]

    def _from_rejected_line(self, line: bytes, number: int) -> Iterator[tuple[T, int]]:
        """Read a line that msgspec refused as a small document."""
        try:
            text = decode_text(line, "surrogateescape")
        except UnicodeDecodeError:
            self._report(Rule.DAMAGED, number, "the line holds binary data and was left out. Correct or remove it")
        else:
            yield from self._from_text(io.StringIO(text), number)

    def _from_text(self, source: IO[str], first_line: int) -> Iterator[tuple[T, int]]:
        for found, number in DocumentReader(source, first_line).objects():
            if isinstance(found, Problem):
                self._report(found.rule, number, found.message)
                continue
            try:
                record, misfits = fit(found, self._decoder)
            except RecursionError:
                self._report(Rule.OVER_LIMIT, number, TOO_DEEP)
            except (ValueError, *REJECTED) as error:
                self._report(Rule.DAMAGED, number, f"the record was left out: {error}")
            else:
                for path in misfits:
                    self._out.skipped[f"field {path.partition('[')[0]} of an unexpected type"] += 1
                yield record, number

    def _from_event_stream(self, stream: io.BufferedReader) -> Iterator[tuple[T, int]]:
        for event in _server_sent_events(stream):
            if event.is_too_long:
                self._report(Rule.OVER_LIMIT, event.line, TOO_LONG)
                continue
            for record in self.decode(event.data, event.line):
                yield record, event.line

    def _report(self, rule: Rule, number: int, message: str) -> None:
        self._out.report(rule, Location(self._label, number), message)


class _TooDamagedError(Exception):
    """So much of a file's head is damaged that it is not worth reading on."""


class _HeadReader(RecordReader[Record]):
    """This reader reports nothing, and gives up after a number of problems."""

    def __init__(self, path: str, max_problems: int) -> None:
        super().__init__(path, ANY_OBJECT, Output())
        self._problems_left = max_problems

    def _report(self, rule: Rule, number: int, message: str) -> None:
        if not self._problems_left:
            raise _TooDamagedError
        self._problems_left -= 1


def first_records(path: str, limit: int) -> Iterator[Record]:
    """Yield up to `limit` records from the start of a file, reading no further than the caller asks.

    The search also ends after `limit` bad lines, so a large file without JSON costs no more than a small one.
    """
    with suppress(_TooDamagedError):
        for record, _ in islice(_HeadReader(path, limit).records(buffer=HEAD_BUFFER), limit):
            yield record


def _server_sent_events(stream: io.BufferedReader) -> Iterator[ServerSentEvent]:
    parser = EventStreamParser()
    while chunk := stream.read1(BUFFER):
        yield from parser.feed(chunk)
    yield from parser.close()


def _skip_rest_of_line(stream: io.BufferedReader) -> None:
    while piece := stream.readline(BUFFER):
        if piece.endswith(b"\n"):
            return
