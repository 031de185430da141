"""A cache break is a model call that pays again for context which the call before it had cached."""

from enum import StrEnum
from typing import Any

import msgspec
from msgspec.structs import astuple, replace

from otel_bridge.assembly.assembler import Options
from otel_bridge.assembly.builder.operations import ModelCall
from otel_bridge.model import names
from otel_bridge.model.span import Attributes, Timing
from otel_bridge.model.times import HOUR, MILLISECOND, SECOND
from otel_bridge.model.usage import COST_DIGITS, CostSource, Usage

_SHORT_LIFETIME = 300 * SECOND  # Anthropic's default, and the least that OpenAI promises.
# The end of a context is often written anew, as when old reasoning is dropped. Less than this is no break.
_FEWEST_LOST_TOKENS = 5000
_SMALLEST_LOST_SHARE = 0.1
# A context that has shrunk below this share was rewound or cut, so it is not the one that was cached.
_SMALLEST_SAME_CONTEXT = 0.8
_UNTIMED = Timing.UNKNOWN  # Python 3.11 is slow to find a member of an enum.
_AGENTS_OWN_FIGURES = (CostSource.AGENT, CostSource.AGENT_ESTIMATE)


class BreakCause(StrEnum):
    """This is the likely cause of a cache break."""

    IDLE = "idle"
    MODEL_CHANGE = "model_change"
    UNKNOWN = "unknown"


class _LastCall(msgspec.Struct, gc=False):
    """This is what the last call of a conversation left in the cache. Journals on users' disks hold it."""

    model: str
    start_ns: int  # This is 0 if it is not known.
    context_tokens: int
    cached_tokens: int
    lifetime_ns: int


class CacheWatch:
    """Compares each model call of one conversation with the call before it."""

    def __init__(self) -> None:
        self._last: _LastCall | None = None
        self._compacted_ns: int | None = None

    def note_compaction(self, time_ns: int) -> None:
        """Let the first call after this time start afresh. The call before the compaction may still be to come."""
        self._compacted_ns = time_ns

    def save(self) -> list[Any] | None:
        """Return what `restore` needs to go on after a restart."""
        if self._last is None or self._compacted_ns is not None:
            return None
        return list(astuple(self._last))

    def restore(self, saved: list[Any] | None) -> None:
        self._last = None if saved is None else _LastCall(*saved)

    def observe(self, call: ModelCall, usage: Usage, options: Options, attributes: Attributes) -> None:
        """Take the next call, and add the attributes of a break if it is one."""
        if call.purpose or usage.is_sum or not usage.input:
            return  # This request is not a step of the conversation.

        if self._compacted_ns is not None and call.end_ns > self._compacted_ns:
            self._last = None
            self._compacted_ns = None

        last = self._last
        lifetime_ns = _SHORT_LIFETIME if last is None else last.lifetime_ns
        if usage.cache_write:
            lifetime_ns = HOUR if usage.cache_write_1h else _SHORT_LIFETIME
        start_ns = 0 if call.timing is _UNTIMED else call.start_ns
        model = call.response_model or call.request_model
        this = _LastCall(model, start_ns, usage.input, usage.cache_read + usage.cache_write, lifetime_ns)
        self._last = this
        if last is None or last.cached_tokens - usage.cache_read < _FEWEST_LOST_TOKENS:
            return

        lost_tokens = min(last.cached_tokens, usage.input) - usage.cache_read
        if lost_tokens < _FEWEST_LOST_TOKENS or lost_tokens < last.cached_tokens * _SMALLEST_LOST_SHARE:
            return
        if usage.input < last.context_tokens * _SMALLEST_SAME_CONTEXT:
            return

        attributes[names.CACHE_LOST_TOKENS] = lost_tokens
        attributes[names.CACHE_BREAK_CAUSE] = _cause(last, this)
        if last.start_ns and this.start_ns > last.start_ns:
            attributes[names.CACHE_IDLE_MS] = (this.start_ns - last.start_ns) // MILLISECOND
        extra_cost = _extra_cost(call, usage, lost_tokens, options)
        if extra_cost is not None:
            attributes[names.CACHE_EXTRA_COST] = extra_cost


def _cause(last: _LastCall, this: _LastCall) -> BreakCause:
    if last.start_ns and this.start_ns - last.start_ns > last.lifetime_ns:
        return BreakCause.IDLE
    if this.model != last.model:
        return BreakCause.MODEL_CHANGE
    return BreakCause.UNKNOWN


def _extra_cost(call: ModelCall, usage: Usage, lost_tokens: int, options: Options) -> float | None:
    """Return how much less the call would have cost with the lost tokens read from the cache."""
    if call.cost is None or call.cost.source in _AGENTS_OWN_FIGURES:
        return None
    written = max(usage.cache_write - lost_tokens, 0)
    unbroken = replace(
        usage,
        cache_read=usage.cache_read + lost_tokens,
        cache_write=written,
        cache_write_1h=min(usage.cache_write_1h, written),
    )
    cost = replace(call, cost=None, stated_cost=None).find_cost(unbroken, options)
    return None if cost is None else round(call.cost.usd - cost.usd, COST_DIGITS)
