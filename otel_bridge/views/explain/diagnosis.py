"""A diagnosis is one finding of `explain`: its evidence, its cost, and what to do about it."""

from collections.abc import Sequence
from enum import StrEnum

import msgspec

from otel_bridge.model.span import Span


class ExplainRule(StrEnum):
    """Programs read these names in the JSON, so they must never change."""

    CACHE_BREAK = "cache_break"
    LARGE_RESULT = "large_result"
    REPEATED_CALL = "repeated_call"
    FAILURE_LOOP = "failure_loop"
    SLOW_CALL = "slow_call"
    SLOW_HOOK = "slow_hook"
    LONG_WAIT = "long_wait"
    BLOCKED_STOP = "blocked_stop"
    API_RETRIES = "api_retries"


class SpanAddress(msgspec.Struct, frozen=True):
    """These ids find a span in `show` or in a backend."""

    trace_id: bytes
    span_id: bytes


class Diagnosis(msgspec.Struct, frozen=True):
    """Describes one cause of lost time or money. A figure is None where it is not known."""

    rule: ExplainRule
    evidence: str  # This is one or two sentences. It may quote the user's text.
    advice: str
    spans: Sequence[SpanAddress]  # The one to look at first comes first.
    time_ms: float | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    time_is_estimate: bool = False
    cost_is_estimate: bool = False


def address_of(span: Span) -> SpanAddress:
    return SpanAddress(span.trace_id, span.span_id)
