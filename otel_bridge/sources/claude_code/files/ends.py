"""The last rounds of a long transcript are found by reading ever longer ends of it."""

from collections.abc import Iterator

from otel_bridge.files.discovery import InputFile
from otel_bridge.sources.claude_code.files.layout import time_at

_FIRST_END_BYTES = 512 * 1024  # A round with one tool call has about 150 kB.
_GROWTH = 4  # All the ends that prove too short then cost a third of the one that is long enough.


def growing_ends(transcript: InputFile) -> Iterator[tuple[int, int]]:
    """Yield the offset of each end and the time of its first row. The last is (0, 0), for the whole file."""
    size = _FIRST_END_BYTES
    while size < transcript.size:
        offset = transcript.size - size
        if since_ns := time_at(transcript.path, None, offset):
            yield offset, since_ns
        size *= _GROWTH
    yield 0, 0
