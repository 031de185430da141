"""A span that was seen both live and in a file becomes one span here.

Live tracing knows more: measured times, waits, wrapped hooks, and when a process was killed. So its span wins, unless
it gave up on work that the file shows to have ended, or the file was read by a newer assembler. Even then, its measured
times stay, and so does every span that only it has.
"""

from msgspec.structs import replace

from otel_bridge.model import names
from otel_bridge.model.span import Outcome, Span, Timing


def merge_span(from_file: Span, live: Span, *, file_is_newer: bool) -> Span:
    """Return the span that stands for both."""
    # Only live tracing has seen the session's own variables.
    from_file = replace(from_file, resource=live.resource)
    if live.outcome == Outcome.UNFINISHED and from_file.outcome != Outcome.UNFINISHED:
        return from_file
    if not file_is_newer:
        return _completed(live, from_file)

    merged = _completed(from_file, live)
    if live.attributes.get(names.TIMING) == Timing.MEASURED:
        merged.start_ns = live.start_ns
        merged.end_ns = live.end_ns
        merged.attributes[names.TIMING] = Timing.MEASURED
    return merged


def _completed(winner: Span, other: Span) -> Span:
    """Return a copy of the winner with the attributes that only the other has, apart from those of a failure."""
    attributes = other.attributes | winner.attributes
    if not winner.failed:
        attributes.pop(names.ERROR_TYPE, None)
    if names.MATCH not in winner.attributes:
        attributes.pop(names.MATCH, None)
    error = winner.error or (other.error if winner.failed else "")
    return replace(winner, attributes=attributes, error=error, directory=winner.directory or other.directory)
