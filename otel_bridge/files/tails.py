"""This reads files of JSON lines while they grow, and never reads a byte twice."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import msgspec

from otel_bridge.assembly.assembler import Output
from otel_bridge.files.records import RecordReader
from otel_bridge.model.findings import Location, Rule
from otel_bridge.model.limits import MAX_RECORD_BYTES

T = TypeVar("T")


class Growth(NamedTuple):
    """Says how long a file was when it was looked at."""

    name: str
    path: str
    size: int


@dataclass(slots=True)
class _Tail:
    """Says how far one file has been read."""

    offset: int = 0  # of the first line that has not been read
    lines: int = 0  # before that offset
    seen_size: int = 0  # more than the offset while the last line is unfinished


class Tails:
    """Keeps a position in each file of a session. A file goes by a name of the caller's, so it may be moved."""

    def __init__(self, saved: Mapping[str, Sequence[int]] | None = None) -> None:
        self._tails: dict[str, _Tail] = {}
        for name, (offset, lines) in (saved or {}).items():
            self._tails[name] = _Tail(int(offset), int(lines), seen_size=int(offset))

    def save(self) -> dict[str, list[int]]:
        """Return the positions, in the form that the constructor takes."""
        return {name: [tail.offset, tail.lines] for name, tail in self._tails.items()}

    def has_read(self, name: str) -> bool:
        return name in self._tails

    def look(self, files: Iterable[tuple[str, str]]) -> list[Growth]:
        """Measure the files, which are pairs of a name and a path, in their order. Return those that have changed."""
        grown = []
        for name, path in files:
            try:
                size = os.stat(path).st_size
            except (OSError, ValueError):
                continue
            seen_size = self._tails[name].seen_size if name in self._tails else 0
            if size != seen_size:
                grown.append(Growth(name, path, size))
        return grown

    def records(self, growth: Growth, decoder: msgspec.json.Decoder[T], out: Output) -> Iterator[tuple[T, int]]:
        """Yield the new records with their line numbers. A last line without its end is left for the next time."""
        tail = self._tails.setdefault(growth.name, _Tail())
        if growth.size < tail.offset:
            # The file was rewritten.
            tail.offset = 0
            tail.lines = 0
        tail.seen_size = growth.size
        reader = RecordReader(growth.path, decoder, out)
        try:
            with open(growth.path, "rb") as file:
                file.seek(tail.offset)
                while tail.offset < growth.size:
                    line = file.readline(MAX_RECORD_BYTES)
                    if line.endswith(b"\n"):
                        tail.offset += len(line)
                        tail.lines += 1
                        for record in reader.decode(line, tail.lines):
                            yield record, tail.lines
                    elif len(line) == MAX_RECORD_BYTES:
                        tail.offset += len(line)
                        out.report(Rule.OVER_LIMIT, Location(growth.path, tail.lines + 1), "the line is too long")
                    else:
                        return
        except OSError as error:
            out.report(Rule.DAMAGED, Location(growth.path, 0), f"cannot be read: {error.strerror}")
