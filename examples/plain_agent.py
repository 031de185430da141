"""This agent in plain Python is traced with decorators. Its model is scripted, so it needs no API key.

Run it with:

    python examples/plain_agent.py
    otel-bridge show
"""

import asyncio

from opentelemetry import trace

import otel_bridge

FORECASTS = {"Porto": 19, "Ghent": 11}


@otel_bridge.function
def to_fahrenheit(celsius: float) -> float:
    return celsius * 9 / 5 + 32


@otel_bridge.tool
async def forecast(city: str) -> float:
    await asyncio.sleep(0.05)
    if city not in FORECASTS:
        raise LookupError(f"no forecast for {city}")
    return to_fahrenheit(FORECASTS[city])


@otel_bridge.step
async def plan(question: str) -> list[str]:
    """Stand in for the model, which would choose the tool calls."""
    async with otel_bridge.model_call("claude-sonnet-4-5") as call:
        await asyncio.sleep(0.02)
        call.set_usage(input_tokens=1000, output_tokens=50)  # With a real client, pass its response.
    return [word.strip(",?") for word in question.split()[1:] if word.istitle()]


@otel_bridge.agent("writer")
async def write_answer(temperatures: dict[str, float]) -> str:
    await asyncio.sleep(0.02)
    warmest = max(temperatures, key=lambda city: temperatures[city])
    return f"{warmest} is the warmest."


async def main() -> None:
    question = "Where is it warmest: Porto, Ghent or Atlantis?"
    async with otel_bridge.agent_round("travel", session="demo", prompt=question) as call:
        cities = await plan(question)
        results = await asyncio.gather(*map(forecast, cities), return_exceptions=True)
        known = {city: result for city, result in zip(cities, results, strict=True) if isinstance(result, float)}
        answer = await write_answer(known)
        call.set_result(answer)
    print(answer)
    print("trace", trace.format_trace_id(call.span.get_span_context().trace_id))


if __name__ == "__main__":
    otel_bridge.configure("plain-agent", content="summary")
    asyncio.run(main())
