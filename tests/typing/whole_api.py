"""This program uses every public name. It is given to the type checkers, and never run."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, assert_type

from claude_agent_sdk import ClaudeAgentOptions
from fastapi import FastAPI
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import Span

import otel_bridge
from otel_bridge.ag_ui import TracingMiddleware, trace_events
from otel_bridge.claude_code import (
    Message,
    Round,
    Subagent,
    Tokens,
    ToolCall,
    current_round,
    traced_hook,
    traced_sdk_hooks,
)
from otel_bridge.entities import Subscriber, subscribe


@otel_bridge.tool
def forecast(city: str) -> int:
    return len(city)


@otel_bridge.step("plan")
async def plan(question: str) -> list[str]:
    return question.split()


@otel_bridge.model_call("gpt-4o", provider="openai")
def stream(prompt: str) -> Iterator[str]:
    yield prompt


class Writer:
    @otel_bridge.agent("writer")
    def write(self, topic: str) -> str:
        return topic

    @otel_bridge.function
    def count(self) -> int:
        return 1


async def decorators_and_blocks() -> None:
    otel_bridge.configure("shop", endpoint="http://localhost:4318", content="summary", mask=["id-[0-9]+"])
    TracerProvider().add_span_processor(otel_bridge.DurableSpanExporter().processor())

    assert_type(forecast("Porto"), int)
    assert_type(await plan(question="Where?"), list[str])
    assert_type(stream("Hello"), Iterator[str])
    assert_type(Writer().write("Porto"), str)
    assert_type(Writer().count(), int)
    # Both checkers report this comment if the mistake that it excuses goes unnoticed.
    forecast(1)  # type: ignore[arg-type]

    async with otel_bridge.agent_round("travel", session="s1", prompt="Where?") as call:
        assert_type(call, otel_bridge.Call)
        assert_type(call.span, Span)
        call.set_result("Porto")
        call.set_error(ValueError())
    with otel_bridge.model_call("gpt-4o") as call:
        call.set_usage({"prompt_tokens": 1})
        call.set_usage(input_tokens=1, output_tokens=1, cache_read_tokens=0, cache_write_tokens=0, reasoning_tokens=0)


def callbacks() -> None:
    calls = otel_bridge.Calls(max_age=lambda name: None if name == "approval" else 60)
    calls.start("travel", id=1, kind="round", session="s1", prompt="Where?", attributes={"shop.tenant": "acme"})
    calls.start("gpt-4o", id=2, parent_id=1, kind="model", provider="openai")
    calls.finish(id=2, usage={"input_tokens": 1}, time="2026-01-01T00:00:00Z")
    calls.close()


async def ag_ui(events: Iterator[dict[str, Any]], later_events: AsyncIterator[dict[str, Any]]) -> None:
    FastAPI().add_middleware(TracingMiddleware, agent="travel")
    for event in trace_events(events, agent="travel"):
        assert_type(event, dict[str, Any])
    async for event in trace_events(later_events, stall_ms=200):
        assert_type(event, dict[str, Any])


@traced_hook
def hook() -> None:
    work = current_round({"session_id": "s1"}, new_only=True)
    assert_type(work, Round)
    assert_type(work.messages, Sequence[Message])
    assert_type(work.tool_calls, Sequence[ToolCall])
    assert_type(work.subagents, Sequence[Subagent])
    assert_type(work.tokens, Tokens)
    ClaudeAgentOptions(hooks=traced_sdk_hooks({}))


def entities(bus: Any) -> None:
    subscriber = subscribe(bus)
    assert_type(subscriber, Subscriber)
    subscriber.feed({"id": "a"})
    subscriber.close()
