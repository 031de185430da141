"""This module puts off compiling a regular expression until it is used.

Compiling all those that recognise secrets and shell commands takes up to 40 ms, and most runs need few of them.
"""

import re
import sys
from collections.abc import Iterator


class LazyPattern:
    """This regular expression is compiled when it is first used."""

    def __init__(self, source: str, flags: int = 0) -> None:
        self._source = source
        self._flags = flags
        self._pattern: re.Pattern[str] | None = None

    def match(self, text: str, start: int = 0, end: int = sys.maxsize) -> re.Match[str] | None:
        return self._compiled.match(text, start, end)

    def fullmatch(self, text: str) -> re.Match[str] | None:
        return self._compiled.fullmatch(text)

    def search(self, text: str, start: int = 0, end: int = sys.maxsize) -> re.Match[str] | None:
        return self._compiled.search(text, start, end)

    def finditer(self, text: str) -> Iterator[re.Match[str]]:
        return self._compiled.finditer(text)

    @property
    def _compiled(self) -> re.Pattern[str]:
        # `cached_property` holds a lock in Python 3.11, which a fork of the traced program could inherit.
        if self._pattern is None:
            self._pattern = re.compile(self._source, self._flags)
        return self._pattern
