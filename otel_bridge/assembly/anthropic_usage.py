"""This module reads the token counts of Anthropic's Messages API, and the terms on which they are billed."""

from typing import Annotated, Any

import msgspec

from otel_bridge.assembly.fields import count, mapping, objects, text
from otel_bridge.model.usage import Usage

# A larger count is damage, and would overflow sums.
_Count = Annotated[int, msgspec.Meta(ge=0, lt=10**12)] | None
_ADVISOR = "advisor_message"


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
    inference_geo: str | None = None
    iterations: "list[UsageIteration] | None" = None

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
        usage.is_fast = self.speed == "fast"
        usage.is_regional = self.inference_geo == "us"
        return usage

    def advisor_usage(self) -> list[tuple[str, Usage]]:
        """Return the model and the counts of each advisor that was consulted. The response's own counts omit them."""
        consulted = []
        for iteration in self.iterations or ():
            if iteration.type == _ADVISOR:
                usage = iteration.to_usage(is_final=True)
                usage.is_regional = self.inference_geo == "us"
                consulted.append((iteration.model or "", usage))
        return consulted


class UsageIteration(ApiUsage, gc=False):
    """This is one of the passes through a model that the API made for a single response."""

    type: str | None = None
    model: str | None = None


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
    usage.inference_geo = text(fields, "inference_geo") or usage.inference_geo
    if iterations := objects(fields, "iterations"):
        usage.iterations = [_read_iteration(each) for each in iterations]
    return usage


def _read_iteration(fields: dict[str, Any]) -> UsageIteration:
    iteration = UsageIteration(type=text(fields, "type"), model=text(fields, "model"))
    merge_usage(iteration, fields | {"iterations": None})
    return iteration


def _keep_largest(counts: ApiUsage | UsageDetails, fields: dict[str, Any], keys: tuple[str, ...]) -> None:
    """Keep the larger of each count. A stream reports running totals, so that is the later one."""
    for key in keys:
        if key in fields:
            setattr(counts, key, max(getattr(counts, key) or 0, count(fields, key)))
