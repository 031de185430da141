"""Ids are derived from a source's own ids, so that reading the same work twice gives the same spans.

The record of what was sent is keyed on these ids. Changing how one is derived would send users' history again.
"""

import re
from hashlib import blake2b

_SPAN_DIGEST = blake2b(digest_size=8)  # Copying it takes half as long as making another.
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(?:-.*)?")


def trace_id(*parts: str) -> bytes:
    """Derive a trace id from the texts that identify the trace."""
    return blake2b("\0".join(parts).encode(errors="replace"), digest_size=16).digest()


def span_id(*parts: str) -> bytes:
    """Derive a span id from the texts that identify the span."""
    digest = _SPAN_DIGEST.copy()
    digest.update("\0".join(parts).encode("utf-8", "replace"))
    return digest.digest()


def parse_traceparent(header: object) -> tuple[bytes, bytes] | None:
    """Return the trace id and the span id in a W3C `traceparent`, or None if it is not a valid one."""
    match = _TRACEPARENT.fullmatch(header.strip()) if isinstance(header, str) else None
    if match is None:
        return None
    trace = bytes.fromhex(match[1])
    span = bytes.fromhex(match[2])
    # The standard forbids ids that are all zeros.
    return (trace, span) if any(trace) and any(span) else None


def format_traceparent(trace: bytes, span: bytes) -> str:
    """Return the W3C `traceparent` of a sampled span."""
    return f"00-{trace.hex()}-{span.hex()}-01"
