"""Ids derived from a source's own ids, so that reading the same work twice gives the same spans.

The record of what was sent is keyed on these ids. Changing how one is derived would send users' history again.
"""

import re
from hashlib import blake2b

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(?:-.*)?")


def trace_id(*parts: str) -> bytes:
    return blake2b("\0".join(parts).encode(errors="replace"), digest_size=16).digest()


def span_id(*parts: str) -> bytes:
    return blake2b("\0".join(parts).encode(errors="replace"), digest_size=8).digest()


def parse_traceparent(header: object) -> tuple[bytes, bytes] | None:
    """The trace id and span id in a W3C `traceparent`, or None if it is not a valid one."""
    match = _TRACEPARENT.fullmatch(header.strip()) if isinstance(header, str) else None
    if match is None:
        return None
    trace = bytes.fromhex(match[1])
    span = bytes.fromhex(match[2])
    return (trace, span) if any(trace) and any(span) else None


def format_traceparent(trace: bytes, span: bytes) -> str:
    return f"00-{trace.hex()}-{span.hex()}-01"
