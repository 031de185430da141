"""This Pydantic AI agent has its own instrumentation. With the second argument `decorated`, its tool has ours too."""

import sys

from pydantic_ai import Agent, ModelRetry
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

import otel_bridge

API, STYLE = sys.argv[1:]

otel_bridge.configure("shop")
Agent.instrument_all()


def forecast(city: str) -> str:
    if city != "Porto":
        raise ModelRetry("no such city")
    return "19"


model = AnthropicModel("claude-sonnet-4-5", provider=AnthropicProvider(base_url=API, api_key="dummy"))
agent = Agent(model, name="travel")
agent.tool_plain(sequential=True)(otel_bridge.tool(forecast) if STYLE == "decorated" else forecast)
agent.run_sync("How warm is Porto?")
