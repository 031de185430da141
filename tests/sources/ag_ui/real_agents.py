"""A server with a real Pydantic AI agent and a real LangGraph agent. Only the models are scripted.

python -m tests.ag_ui.real_agents PORT FOLDER untraced|middleware|wrapper

It writes the bytes of each response to FOLDER/RUN_ID, as the framework made them.
"""

import asyncio
import json
import sys
from pathlib import Path

import uvicorn
from ag_ui.core import RunAgentInput
from ag_ui.encoder import EventEncoder
from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI, Request
from fastapi.responses import StreamingResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt
from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter

import otel_bridge
from otel_bridge.ag_ui import TracingMiddleware, trace_events

WORDS = ("It ", "is ", "sunny ", "☀.")
TOOL_SECONDS = 0.3


def tool_for(prompt):
    return "delete_file" if "Delete" in prompt else "forecast"


async def forecast(name: str) -> str:
    """The weather in a city."""
    await asyncio.sleep(TOOL_SECONDS)
    return "sunny"


async def pydantic_model(messages, info):
    await asyncio.sleep(0.02)
    last = messages[-1].parts[-1]
    if last.part_kind == "user-prompt":
        yield {0: DeltaToolCall(tool_for(last.content), '{"name":', tool_call_id="call_1")}
        await asyncio.sleep(0.02)
        yield {0: DeltaToolCall(json_args='"Porto"}')}
    else:
        for word in WORDS:
            await asyncio.sleep(0.02)
            yield word


pydantic_agent = Agent(FunctionModel(stream_function=pydantic_model), output_type=[str, DeferredToolRequests])
pydantic_agent.tool_plain(forecast)
pydantic_agent.tool_plain(name="delete_file", requires_approval=True)(forecast)


class LangChainModel(BaseChatModel):
    model: str = "scripted"

    @property
    def _llm_type(self):
        return "scripted"

    def _generate(self, *_, **__):
        raise AssertionError("the adapter streams")

    async def _astream(self, messages, *_, **__):
        if messages[-1].type == "human":
            first = {"name": tool_for(messages[-1].content), "args": "", "id": "call_1", "index": 0}
            calls = (first, {"name": None, "args": '{"name":"Porto"}', "id": None, "index": 0})
            chunks = [AIMessageChunk("", tool_call_chunks=[call]) for call in calls]
        else:
            chunks = [AIMessageChunk(word) for word in WORDS]
        usage = {"input_tokens": 100, "output_tokens": 7, "total_tokens": 107}
        for chunk in (*chunks, AIMessageChunk("", usage_metadata=usage)):
            await asyncio.sleep(0.02)
            yield ChatGenerationChunk(message=chunk)


async def delete_file(name: str) -> str:
    """Delete a file, if a person agrees."""
    return await forecast(name) if interrupt({"question": f"Delete {name}?"})["approved"] else "kept"


async def think(state):
    return {"messages": [await LangChainModel().ainvoke(state["messages"])]}


graph = StateGraph(MessagesState)
graph.add_node("think", think)
graph.add_node("tools", ToolNode([tool(forecast), tool(delete_file)]))
graph.add_edge(START, "think")
graph.add_conditional_edges("think", tools_condition)
graph.add_edge("tools", "think")
langgraph_agent = LangGraphAgent(name="weather", graph=graph.compile(MemorySaver(), name="weather"))


def make_app(way):
    app = FastAPI()

    def wrapped(events, run_input, request):
        traced = trace_events(events, request=run_input, traceparent=request.headers.get("traceparent"))
        return StreamingResponse((EventEncoder().encode(each) async for each in traced), media_type="text/event-stream")

    @app.post("/pydantic")
    async def run_pydantic(request: Request):
        if way != "wrapper":
            return await AGUIAdapter.dispatch_request(request, agent=pydantic_agent)
        adapter = await AGUIAdapter.from_request(request, agent=pydantic_agent)
        return wrapped(adapter.run_stream(), adapter.run_input, request)

    if way != "wrapper":
        add_langgraph_fastapi_endpoint(app, langgraph_agent, "/langgraph")
    else:

        @app.post("/langgraph")
        async def run_langgraph(run_input: RunAgentInput, request: Request):
            return wrapped(langgraph_agent.clone().run(run_input), run_input, request)

    return app


def copying(app, folder):
    async def copy(scope, receive, send):
        request = bytearray()

        async def receiving():
            message = await receive()
            request.extend(message.get("body", b""))
            return message

        async def sending(message):
            with (folder / json.loads(request)["runId"]).open("ab") as file:
                file.write(message.get("body", b""))
            await send(message)

        await (app(scope, receiving, sending) if scope["type"] == "http" else app(scope, receive, send))

    return copy


if __name__ == "__main__":
    port, folder, way = sys.argv[1:]
    server = copying(make_app(way), Path(folder))
    if way != "untraced":
        otel_bridge.configure(service_name="ag-ui")
    uvicorn.run(TracingMiddleware(server) if way == "middleware" else server, port=int(port), log_level="warning")
