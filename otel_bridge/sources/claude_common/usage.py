"""This module reads the token counts of Anthropic's Messages API."""

from typing import Annotated, Any

import msgspec

from otel_bridge.assembly.fields import count, mapping, text
from otel_bridge.model.usage import Usage

# A larger count is damage, and would overflow sums.
_Count = Annotated[int, msgspec.Meta(ge=0, lt=10**12)] | None


class UsageDetails(msgspec.Struct, gc=False):
    """This stands for each of the objects within `usage`, from which one count is read."""

    ephemeral_1h_input_tokens: _Count = None
    thinking_tokens: _Count = None
    web_search_requests: _Count = None


class ApiUsage(msgspec.Struct, gc=False):
    """This is the `usage` of a response. Its `input_tokens` leaves out what was read from or written to the cache."""

    input_tokens: _Count = None
    output_tokens: _Count = None
    cache_read_input_tokens: _Count = None
    cache_creation_input_tokens: _Count = None
    cache_creation: UsageDetails | None = None
    output_tokens_details: UsageDetails | None = None
    server_tool_use: UsageDetails | None = None
    speed: str | None = None

    @property
    def is_fast(self) -> bool:
        return self.speed == "fast"

    def to_usage(self, *, is_final: bool) -> Usage:
        """Convert to the conventions' counts. They are final once the response has a stop reason."""
        cache_read = self.cache_read_input_tokens or 0
        cache_write = self.cache_creation_input_tokens or 0
        all_input = (self.input_tokens or 0) + cache_read + cache_write
        usage = Usage(all_input, self.output_tokens or 0, cache_read, cache_write)
        if self.cache_creation is not None:
            usage.cache_write_1h = min(self.cache_creation.ephemeral_1h_input_tokens or 0, cache_write)
        if self.output_tokens_details is not None:
            usage.reasoning = self.output_tokens_details.thinking_tokens or 0
        if self.server_tool_use is not None:
            usage.web_searches = self.server_tool_use.web_search_requests or 0
        usage.output_is_lower_bound = not is_final
        return usage


_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_DETAILS = ("cache_creation", "output_tokens_details", "server_tool_use")


def merge_usage(earlier: ApiUsage | None, fields: dict[str, Any]) -> ApiUsage | None:
    """Return `earlier`, updated with the untyped `usage` of a stream event. It stays None until there are counts."""
    if fields.keys().isdisjoint(_COUNTS + _DETAILS):
        return earlier
    usage = earlier or ApiUsage()
    _keep_largest(usage, fields, _COUNTS)
    for key in _DETAILS:
        if detail_fields := mapping(fields, key):
            details = getattr(usage, key) or UsageDetails()
            _keep_largest(details, detail_fields, UsageDetails.__struct_fields__)
            setattr(usage, key, details)
    usage.speed = text(fields, "speed") or usage.speed
    return usage


def _keep_largest(counts: ApiUsage | UsageDetails, fields: dict[str, Any], keys: tuple[str, ...]) -> None:
    """Keep the larger of each count. A stream reports running totals, so that is the later one."""
    for key in keys:
        if key in fields:
            setattr(counts, key, max(getattr(counts, key) or 0, count(fields, key)))
