"""This module gives a model call the usage that Anthropic's Messages API states."""

from otel_bridge.assembly.anthropic_usage import ApiUsage
from otel_bridge.assembly.builder import ModelCall
from otel_bridge.model import ids
from otel_bridge.model.span import Timing


def add_usage(call: ModelCall, usage: ApiUsage, *, is_final: bool) -> None:
    """Give a call its counts, and an inner call for each advisor. The API does not say when those ran."""
    call.usage = usage.to_usage(is_final=is_final)
    if not usage.iterations:
        return
    call.inner_calls = [
        ModelCall(
            ids.span_id("advisor", call.span_id.hex(), str(index)),
            call.start_ns,
            call.start_ns,
            Timing.UNKNOWN,
            provider=call.provider,
            request_model=model,
            usage=counts,
            purpose="advisor",
        )
        for index, (model, counts) in enumerate(usage.advisor_usage())
    ]
