"""This benchmark measures the tracing of AG-UI streams: time for each event, memory in long use, and the proxy."""

import asyncio
import gc
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from typing import Any
from unittest.mock import patch

import psutil
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from benchmarks.figure import Figure
from benchmarks.measuring import OURS, backend
from otel_bridge.ag_ui import trace_events
from otel_bridge.instrument import configuration
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level

TEXT_EVENTS = 5000
ROUNDS = 9
LONG_STREAM = 1_000_000
RUNS = 10_000
STREAMS = 200
PIECES = 50
SECONDS_BETWEEN_PIECES = 0.1
FLAT_MB = 5  # a leak of 10 bytes an event, or of 1 kB a run, is more

Event = dict[str, Any]


def one_run(name: str, messages: int, pieces: int, calls: bool = False) -> Iterator[Event]:
    """Yield the events of a run with these many messages, each in `pieces` chunks and perhaps after a tool call."""
    yield {"type": "RUN_STARTED", "threadId": name, "runId": name}
    for number in range(messages):
        key = f"{name}-{number}"
        if calls:
            yield {"type": "TOOL_CALL_START", "toolCallId": key, "toolCallName": "search"}
            yield {"type": "TOOL_CALL_END", "toolCallId": key}
            yield {"type": "TOOL_CALL_RESULT", "toolCallId": key, "messageId": f"{key}-result", "content": "found"}
        yield {"type": "TEXT_MESSAGE_START", "messageId": key, "role": "assistant"}
        for _ in range(pieces):
            yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": key, "delta": "word "}
        yield {"type": "TEXT_MESSAGE_END", "messageId": key}
    yield {"type": "RUN_FINISHED", "threadId": name, "runId": name}


def run() -> Iterator[Figure]:
    provider = TracerProvider(shutdown_on_exit=False)
    # A process can set its provider only once, and other benchmarks run in this one.
    with (
        patch.object(trace, "get_tracer_provider", lambda: provider),
        patch.object(configuration, "_policy", ContentPolicy(Level.NONE)),
    ):
        yield from _time_for_each_event()
    for what in ("stream", "runs"):  # each in a process of its own, whose heap has no holes to fill
        done = subprocess.run([sys.executable, "-m", __spec__.name, what], capture_output=True, check=True)
        first, second = json.loads(done.stdout)
        over = f"a stream of {LONG_STREAM:,} events" if what == "stream" else f"{RUNS:,} runs"
        note = f"{first:.1f} MB in the first half, while its bounded tables fill"
        yield Figure(f"AG-UI wrapper: memory added in the second half of {over}", second, "MB", FLAT_MB, note)
    yield from asyncio.run(_through_the_proxy())


def _time_for_each_event() -> Iterator[Figure]:
    events = list(one_run("run", 1, TEXT_EVENTS))
    forms: dict[str, list[Any]] = {"dicts": events}
    try:
        from ag_ui.core import Event as AnyEvent
        from pydantic import TypeAdapter

        forms["ag-ui-protocol objects"] = list(map(TypeAdapter(AnyEvent).validate_python, events))
    except ImportError:
        pass
    for form, items in forms.items():
        for kind, consume in (("sync", _consume), ("async", _consume_async)):
            traced = _best(consume, items, trace_events)
            bare = _best(consume, items, lambda source: source)
            yield Figure(f"AG-UI wrapper: time added to a text event ({form}, {kind})", traced - bare, "µs", 20)


def _best(consume: Callable[..., None], items: list[Any], wrap: Callable[[Any], Any]) -> float:
    """Return the best CPU time of a text event in microseconds, with the run's spans shared out among the events."""
    best = float("inf")
    for _ in range(ROUNDS):
        began = time.thread_time()
        consume(items, wrap)
        best = min(best, time.thread_time() - began)
    return best / TEXT_EVENTS * 1e6


def _consume(items: Iterable[Any], wrap: Callable[[Any], Any]) -> None:
    for _ in wrap(items):
        pass


def _consume_async(items: Iterable[Any], wrap: Callable[[Any], Any]) -> None:
    async def source() -> AsyncIterator[Any]:
        for item in items:
            yield item

    async def consume() -> None:
        async for _ in wrap(source()):
            pass

    asyncio.run(consume())


def _memory_of_halves(what: str) -> list[float]:
    """Return the megabytes that each half of a long stream, or of many runs, adds to this process."""
    trace.set_tracer_provider(TracerProvider())
    configuration._policy = ContentPolicy(Level.NONE)
    marks = []

    def mark() -> None:
        gc.collect()
        marks.append(psutil.Process().memory_info().rss / 1e6)

    _consume(one_run("warm", 1, 10, calls=True), trace_events)
    mark()
    if what == "stream":
        # A message of 35 pieces has 40 events, with its start, its end and its tool call.
        events = one_run("long", LONG_STREAM // 40, 35, calls=True)
        for number, _ in enumerate(trace_events(events), 1):
            if number in (LONG_STREAM // 2, LONG_STREAM):
                mark()
    else:
        for number in range(1, RUNS + 1):
            _consume(one_run(f"run{number}", 2, 10, calls=True), trace_events)
            if number in (RUNS // 2, RUNS):
                mark()
    return [marks[1] - marks[0], marks[2] - marks[1]]


async def _through_the_proxy() -> list[Figure]:
    """Send many streams through the proxy at once.

    No stream gets its text until all are open. Each piece of text is the time at which it was sent.
    """
    all_open = asyncio.Barrier(STREAMS)
    delays = []

    async def agent(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        name = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
        position = await all_open.wait()
        # The streams are staggered, so that their events do not all come in one burst.
        await asyncio.sleep(position / STREAMS * SECONDS_BETWEEN_PIECES)
        for event in one_run(name, 1, PIECES):
            await asyncio.sleep(SECONDS_BETWEEN_PIECES)
            sent = {"delta": str(time.perf_counter())} if "delta" in event else {}
            writer.write(f"data: {json.dumps(event | sent)}\n\n".encode())
        writer.close()

    async def client(port: int, number: int) -> bool:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f"GET /{number} HTTP/1.0\r\n\r\n".encode())
        events = 0
        async for line in reader:
            if line.startswith(b"data: "):
                events += 1
                if sent := json.loads(line.removeprefix(b"data: ")).get("delta"):
                    delays.append(time.perf_counter() - float(sent))
        writer.close()
        return events == PIECES + 4  # the run and the message each have a start and an end

    async with await asyncio.start_server(agent, "127.0.0.1", 0, backlog=STREAMS) as upstream:
        with tempfile.TemporaryDirectory() as home, backend() as sink:
            flags = ["--upstream", f"http://127.0.0.1:{upstream.sockets[0].getsockname()[1]}", "--port", "0"]
            flags += ["--endpoint", sink.url]
            env = {"PATH": os.environ["PATH"], "HOME": home, "OTELBRIDGE_HOME": home}
            command = [*OURS, "proxy", *flags]
            with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as proxy:
                try:
                    port = int(re.findall(r":(\d+) ", proxy.stderr.readline())[0])
                    async with asyncio.timeout(60):
                        whole = await asyncio.gather(*(client(port, number) for number in range(STREAMS)))
                finally:
                    proxy.terminate()
                summary = re.search(r"Delivered (\d+) spans", proxy.stderr.read())
    delivered = int(summary[1]) if summary else 0
    delays.sort()
    at_once = f"{STREAMS} streams at once, each of {1 / SECONDS_BETWEEN_PIECES:.0f} events a second"
    p99 = f"p99 {delays[len(delays) * 99 // 100] * 1000:.1f} ms"
    return [
        Figure(f"AG-UI proxy: streams that were not whole, of {at_once}", STREAMS - sum(whole), "streams", 0),
        Figure("AG-UI proxy: spans of those streams that did not arrive", 2 * STREAMS - delivered, "spans", 0),
        Figure("AG-UI proxy: median time from server to client", delays[len(delays) // 2] * 1000, "ms", None, p99),
    ]


if __name__ == "__main__":
    # `run` starts this module again for each measurement of memory.
    print(json.dumps(_memory_of_halves(sys.argv[1])))
