"""This module reads JSON objects that do not stand one on a line: in an array, indented, or glued together."""

import re
from collections.abc import Iterator
from json import JSONDecodeError
from typing import IO, NamedTuple

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.lenient_json import DECODER
from otel_bridge.files.opening import BUFFER
from otel_bridge.model.findings import Rule
from otel_bridge.model.limits import MAX_RECORD_BYTES

TOO_LONG = f"the record is over {MAX_RECORD_BYTES >> 20} MB and was left out"
TOO_DEEP = "the record nests too deeply and was left out"

# Objects are separated by white space and the punctuation of arrays. claude-mpm logs each as `["name", {...}]`.
_SEPARATORS = re.compile(r'(?:\[\s*"[\w.:-]+"\s*,|[\s,\[\]])*+')
# This is how the error handler `surrogateescape` marks a byte that it could not decode.
_BAD_BYTE = re.compile("[\udc80-\udcff]")


class Problem(NamedTuple):
    """A problem says what was wrong with a part of the text."""

    rule: Rule
    message: str


class DocumentReader:
    """The reader holds only the text of the object that it is parsing, so a document may have any size."""

    def __init__(self, source: IO[str], first_line: int = 1) -> None:
        self._source = source
        self._text = ""
        self._position = 0  # all of the text before this has been parsed
        self._line = first_line  # the line of that position
        self._indent = 0  # of the last object that began a line

    def objects(self) -> Iterator[tuple[Record | Problem, int]]:
        """Yield each object and each problem with its line. After damage, go on at the next line with an object."""
        while True:
            start = self._end_of_separators()
            if start == len(self._text):
                if self._read_more():
                    continue
                return
            try:
                record, end = self._parse(start)
            except (ValueError, RecursionError) as error:
                may_be_incomplete = self._may_be_incomplete(error)
                is_too_long = may_be_incomplete and len(self._text) - start > MAX_RECORD_BYTES
                if may_be_incomplete and not is_too_long and self._read_more():
                    continue
                yield self._skip_damage(start, error, is_too_long)
            else:
                line = self._begin_object(start)
                if bad_byte := _BAD_BYTE.search(self._text, start, end):
                    self._move_to(bad_byte.start())
                    message = "a byte that is not UTF-8 was read as U+FFFD. Save the file as UTF-8 to keep its text"
                    yield Problem(Rule.DAMAGED, message), self._line
                self._move_to(end)
                yield record, line

    def _end_of_separators(self) -> int:
        separators = _SEPARATORS.match(self._text, self._position)
        return separators.end() if separators else self._position

    def _parse(self, start: int) -> tuple[Record, int]:
        if not self._text.startswith("{", start):
            raise JSONDecodeError("Expecting an object", self._text, start)
        return DECODER.raw_decode(self._text, start)

    def _may_be_incomplete(self, error: Exception) -> bool:
        """Tell whether the error lies in the last line that was read, so that more text could make it go away."""
        return isinstance(error, JSONDecodeError) and self._text.find("\n", error.pos) < 0

    def _begin_object(self, start: int) -> int:
        """Move to `start`, note how far an object there is indented, and return its line."""
        newline = self._text.rfind("\n", self._position, start)
        if newline >= 0 and self._text.startswith("{", start):
            self._indent = start - newline - 1
        self._move_to(start)
        return self._line

    def _skip_damage(self, start: int, error: Exception, is_too_long: bool) -> tuple[Problem, int]:
        """Move past the damaged object at `start`, and describe what was left out."""
        first_line = self._begin_object(start)
        last_line = self._skip_to_next_object()
        if is_too_long:
            return Problem(Rule.OVER_LIMIT, TOO_LONG), first_line
        if isinstance(error, RecursionError):
            return Problem(Rule.OVER_LIMIT, TOO_DEEP), first_line
        cause = error.msg.lower().removesuffix(" starting at") if isinstance(error, JSONDecodeError) else error
        extent = "the end of the line" if last_line == first_line else f"line {last_line}"
        message = f"not a whole JSON object ({cause}), so it was left out, up to {extent}. Correct or remove that text"
        return Problem(Rule.DAMAGED, message), first_line

    def _skip_to_next_object(self) -> int:
        """Move to the end of the line before the next object, and return that line."""
        # An object that is indented further is a part of the damaged one.
        next_object = re.compile(rf"\n[ \t]{{0,{self._indent}}}\{{")
        while True:
            if found := next_object.search(self._text, self._position):
                self._move_to(found.start())
                return self._line
            # The end of the text may be the beginning of a match.
            self._move_to(max(self._position, len(self._text) - self._indent - 1))
            if not self._read_more():
                self._move_to(len(self._text.rstrip()))
                return self._line

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Add to the text, and tell whether there was any more."""
        # Doubling the text keeps the repeated attempts at one long object linear in its size.
        more = self._source.read(max(BUFFER, len(self._text) - self._position))
        if not more:
            return False
        self._text = self._text[self._position :] + more
        self._position = 0
        return True
