"""This agent is a plain loop on the Anthropic client. Its second argument says how the model is called."""

import sys

import anthropic

import otel_bridge

MODEL = "claude-sonnet-4-5"
API, STYLE = sys.argv[1:]

otel_bridge.configure("shop", content="summary")
client = anthropic.Anthropic(base_url=API, api_key="dummy")


@otel_bridge.tool
def forecast(city):
    if city != "Porto":
        raise LookupError("no such city")
    return "19"


def bare(messages):
    return client.messages.create(model=MODEL, max_tokens=99, messages=messages)


def streamed(messages):
    with (
        otel_bridge.model_call(MODEL) as call,
        client.messages.stream(model=MODEL, max_tokens=99, messages=messages) as stream,
    ):
        for event in stream:
            call.set_usage(event)
        return stream.get_final_message()


def result_of(block):
    result = {"type": "tool_result", "tool_use_id": block.id}
    try:
        return result | {"content": forecast(**block.input)}
    except LookupError as error:
        return result | {"content": str(error), "is_error": True}


ask = {"bare": bare, "decorated": otel_bridge.model_call(MODEL)(bare), "streamed": streamed}[STYLE]
messages = [{"role": "user", "content": "How warm is Porto?"}]
with otel_bridge.agent_round("travel", session="s1", prompt="How warm is Porto?"):
    while (response := ask(messages)).stop_reason == "tool_use":
        messages.append({"role": "assistant", "content": response.content})
        messages.append({"role": "user", "content": [result_of(block) for block in response.content]})
