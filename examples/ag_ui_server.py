"""This AG-UI server has a scripted agent, and is traced by the middleware. It needs the `server` extra and no API key.

Run it with: python examples/ag_ui_server.py [--port 8000] [--record FOLDER] [--untraced]
"""

import argparse
import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any
from uuid import uuid4

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

import otel_bridge
from otel_bridge.ag_ui import TracingMiddleware

Event = dict[str, Any]


async def agent(request: Event) -> AsyncIterator[Event]:
    """Call one tool, and stall once in the answer."""
    ids = {"threadId": request.get("threadId"), "runId": request.get("runId")}
    call = {"toolCallId": uuid4().hex}
    message = {"messageId": uuid4().hex}
    yield {"type": "RUN_STARTED", **ids}

    yield {"type": "STEP_STARTED", "stepName": "look_up"}
    await asyncio.sleep(0.2)
    yield {"type": "TOOL_CALL_START", "toolCallName": "forecast", **call}
    for piece in ('{"city":', '"Porto"}'):
        await asyncio.sleep(0.03)
        yield {"type": "TOOL_CALL_ARGS", "delta": piece, **call}
    yield {"type": "TOOL_CALL_END", **call}
    await asyncio.sleep(0.4)
    yield {"type": "TOOL_CALL_RESULT", "messageId": uuid4().hex, "content": "17 °C, clear", **call}
    yield {"type": "STEP_FINISHED", "stepName": "look_up"}

    yield {"type": "STEP_STARTED", "stepName": "answer"}
    await asyncio.sleep(0.2)
    yield {"type": "TEXT_MESSAGE_START", "role": "assistant", **message}
    for word in ("It ", "is ", "17 °C ", "and ", "clear ", "in ", "Porto."):
        await asyncio.sleep(0.7 if word == "clear " else 0.03)
        yield {"type": "TEXT_MESSAGE_CONTENT", "delta": word, **message}
    yield {"type": "TEXT_MESSAGE_END", **message}
    yield {"type": "STEP_FINISHED", "stepName": "answer"}

    yield {"type": "RUN_FINISHED", **ids}


async def run_agent(request: Request) -> StreamingResponse:
    """Answer a request with the agent's events, as server-sent events."""
    events = agent(await request.json())
    return StreamingResponse(
        (f"data: {json.dumps(event)}\n\n" async for event in events), media_type="text/event-stream"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--record", metavar="FOLDER", help="also write each stream there")
    parser.add_argument("--untraced", action="store_true", help="leave the tracing to `otel-bridge proxy`")
    arguments = parser.parse_args()

    app = Starlette(routes=[Route("/", run_agent, methods=["POST"])])
    if not arguments.untraced:
        otel_bridge.configure(service_name="weather")
        app.add_middleware(TracingMiddleware, agent="weather", record=arguments.record)
    uvicorn.run(app, host="127.0.0.1", port=arguments.port)
