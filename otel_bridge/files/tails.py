"""This reads files of JSON lines while they grow, and reads each record once, also after a file has been replaced.

Before it goes on in a file, it checks that the bytes before its position are those that it read. If they are not, the
file is another: it was deleted and written anew, restored, or copied in another form. Reading then goes on after the
last known record that the new file has, or else from its start. A record may so come twice, but is never skipped.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO, NamedTuple, TypeVar
from zlib import crc32

import msgspec
from msgspec import field

from otel_bridge.assembly.assembler import Output
from otel_bridge.files.opening import BUFFER
from otel_bridge.files.records import RecordReader
from otel_bridge.model import ids
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_RECORD_BYTES

T = TypeVar("T")

_CHECKED_BYTES = 1024  # The end of a line has its time or its id within this many.
_KNOWN_RECORDS = 16  # A copy may lack the last few records of its original.


class Growth(NamedTuple):
    """Says how long a file was when it was looked at."""

    name: str
    path: str
    size: int
    inode: int = 0


class _Tail(msgspec.Struct):
    """Says how far one file has been read."""

    offset: int = 0  # of the first line that has not been read
    lines: int = 0  # before that offset
    checked_size: int = 0  # This many bytes before the offset have the checksum.
    checksum: int = 0
    known_records: deque[int] = field(default_factory=lambda: deque(maxlen=_KNOWN_RECORDS))  # digests of the latest
    seen: Growth | None = None

    def step_over(self, line: bytes) -> None:
        checked = line[-_CHECKED_BYTES:]
        self.offset += len(line)
        self.lines += line.endswith(b"\n")
        self.checked_size = len(checked)
        self.checksum = crc32(checked)

    def is_in(self, file: IO[bytes]) -> bool:
        """Say whether the file has, before the offset, what was read there."""
        file.seek(max(self.offset - self.checked_size, 0))
        return crc32(file.read(self.checked_size)) == self.checksum

    def has_seen(self, growth: Growth) -> bool:
        return growth.size == self.offset if self.seen is None else growth == self.seen


class Tails:
    """Keeps a position in each file of a session. A file goes by a name of the caller's, so it may be moved."""

    def __init__(self, saved: Mapping[str, Sequence[int]] | None = None) -> None:
        self._tails = {name: _restored(numbers) for name, numbers in (saved or {}).items()}

    def save(self) -> dict[str, list[int]]:
        """Return the positions, in the form that the constructor takes."""
        return {
            name: [tail.offset, tail.lines, tail.checked_size, tail.checksum, *tail.known_records]
            for name, tail in self._tails.items()
        }

    def has_read(self, name: str) -> bool:
        return name in self._tails

    def position_in(self, path: str) -> tuple[int, int] | None:
        """Return the offset in a file that goes by its path, and the lines before it, or None if it was replaced."""
        tail = self._tails.get(path, _Tail())
        try:
            with open(path, "rb") as file:
                return (tail.offset, tail.lines) if tail.is_in(file) else None
        except OSError:
            return None

    def move_past(self, path: str, line: int) -> bool:
        """Move on to the end of a line in a file that goes by its path. Return False if that line has no end yet."""
        tail = self._tails.setdefault(path, _Tail())
        with suppress(OSError), open(path, "rb") as file:
            # Counting the ends of lines in blocks is much quicker than reading the lines.
            file.seek(tail.offset)
            while (block := file.read(BUFFER)) and tail.lines + (count := block.count(b"\n")) < line:
                tail.offset += len(block)
                tail.lines += count
            lines = _whole_lines(file, tail.offset, os.fstat(file.fileno()).st_size)
            while tail.lines < line and (next_line := next(lines, None)):
                tail.step_over(next_line)
            # The last line may have begun in an earlier block.
            tail.checked_size = min(tail.offset, _CHECKED_BYTES)
            file.seek(tail.offset - tail.checked_size)
            tail.checksum = crc32(file.read(tail.checked_size))
        return tail.lines >= line

    def look(self, files: Iterable[tuple[str, str]]) -> list[Growth]:
        """Measure the files, which are pairs of a name and a path, in their order. Return those that have changed."""
        grown = []
        for name, path in files:
            try:
                status = os.stat(path)
            except (OSError, ValueError):
                continue
            growth = Growth(name, path, status.st_size, status.st_ino)
            is_unchanged = self._tails[name].has_seen(growth) if name in self._tails else growth.size == 0
            if not is_unchanged:
                grown.append(growth)
        return grown

    def records(
        self,
        growth: Growth,
        decoder: msgspec.json.Decoder[T],
        out: Output,
        identify: Callable[[T], str | None] = lambda record: None,
    ) -> Iterator[tuple[T, int]]:
        """Yield the new records with their line numbers. A last line without its end is left for the next time.

        `identify` returns what only this record has, in any copy of the file, or None if it has no such thing.
        """
        tail = self._tails.setdefault(growth.name, _Tail())
        tail.seen = growth
        reader = RecordReader(growth.path, decoder, out)
        try:
            with open(growth.path, "rb") as file:
                if not tail.is_in(file):
                    tail = _place_in_replacement(tail, file, growth, decoder, identify)
                    self._tails[growth.name] = tail
                for line in _whole_lines(file, tail.offset, growth.size):
                    tail.step_over(line)
                    if not line.endswith(b"\n"):
                        out.report(Rule.OVER_LIMIT, Location(growth.path, tail.lines + 1), "the line is too long")
                        continue
                    for record in reader.decode(line, tail.lines):
                        if identity := identify(record):
                            tail.known_records.append(_digest(identity))
                        yield record, tail.lines
        except OSError as error:
            out.report(Rule.DAMAGED, Location(growth.path, 0), f"cannot be read: {error.strerror}")


def _restored(numbers: Sequence[int]) -> _Tail:
    offset, lines, *rest = map(int, numbers)
    if not rest:
        # Journals of format 1 have only the position, which is known to follow the end of a line.
        line_end = b"\n" if offset else b""
        return _Tail(offset, lines, len(line_end), crc32(line_end))
    checked_size, checksum, *known_records = rest
    return _Tail(offset, lines, checked_size, checksum, deque(known_records, _KNOWN_RECORDS))


def _whole_lines(file: IO[bytes], offset: int, size: int) -> Iterator[bytes]:
    """Yield the finished lines that begin between two offsets. A line that is too long comes in pieces."""
    file.seek(offset)
    while offset < size:
        line = file.readline(MAX_RECORD_BYTES)
        if not line.endswith(b"\n") and len(line) < MAX_RECORD_BYTES:
            return
        offset += len(line)
        yield line


def _place_in_replacement(
    old: _Tail, file: IO[bytes], growth: Growth, decoder: msgspec.json.Decoder[T], identify: Callable[[T], str | None]
) -> _Tail:
    """Return the position after the last known record in a file that has taken the place of another."""
    place = _Tail(known_records=old.known_records, seen=growth)
    sought = set(old.known_records)
    passed = _Tail()
    reader = RecordReader(growth.path, decoder, Output())
    for line in _whole_lines(file, 0, growth.size):
        if not sought:
            break
        passed.step_over(line)
        digests = {_digest(identify(record) or "") for record in reader.decode(line, passed.lines)}
        if digests & sought:
            sought -= digests
            place = _Tail(passed.offset, passed.lines, passed.checked_size, passed.checksum, old.known_records, growth)
    return place


def _digest(identity: str) -> int:
    return int.from_bytes(ids.span_id(identity), signed=True)
