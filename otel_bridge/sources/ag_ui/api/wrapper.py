"""`trace_events` traces an iterator of AG-UI events, and yields each one unchanged."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import Any, TypeVar, overload

from opentelemetry import context

from otel_bridge.faults.guard import Guard
from otel_bridge.sources.ag_ui.api.objects import as_record
from otel_bridge.sources.ag_ui.api.provider import ProviderTracing
from otel_bridge.sources.ag_ui.api.stream_tracer import CANCELLED, RequestClock, StreamTracer

EventT = TypeVar("EventT")

_STARTING = Guard("starting to trace an AG-UI stream")
_READING = Guard("reading an AG-UI event")


@overload
def trace_events(
    events: AsyncIterable[EventT],
    *,
    request: object = None,
    agent: str | None = None,
    traceparent: str | None = None,
    record: str | os.PathLike[str] | None = None,
    stall_ms: float | None = None,
) -> AsyncIterator[EventT]: ...


@overload
def trace_events(
    events: Iterable[EventT],
    *,
    request: object = None,
    agent: str | None = None,
    traceparent: str | None = None,
    record: str | os.PathLike[str] | None = None,
    stall_ms: float | None = None,
) -> Iterator[EventT]: ...


def trace_events(
    events: AsyncIterable[EventT] | Iterable[EventT],
    *,
    request: object = None,
    agent: str | None = None,
    traceparent: str | None = None,
    record: str | os.PathLike[str] | None = None,
    stall_ms: float | None = None,
) -> AsyncIterator[EventT] | Iterator[EventT]:
    """Yield the same events, and make a trace of each run among them through the application's TracerProvider.

    Events may be dicts, objects of ag-ui-protocol, or server-sent events as text or bytes. `request` is the run's
    RunAgentInput, which holds the prompt and a person's answers. `record` is a folder to write the stream to.
    The run goes under `traceparent`, or else under the span that is current here. Closing the result closes `events`.
    """
    tracing = ProviderTracing(agent, record, stall_ms)
    host_context = context.get_current()

    def start_tracer() -> StreamTracer | None:
        """Make the tracer when the first event is asked for, which is when the agent begins to work."""
        with _STARTING:
            if tracing.is_enabled():
                trace_headers = {"traceparent": traceparent} if traceparent else {}
                request_fields = as_record(request)  # The agent may add to the request's messages later.
                return tracing.make_tracer(RequestClock(), lambda: request_fields, trace_headers, host_context)
        return None

    if isinstance(events, AsyncIterable):
        return _trace_async(aiter(events), start_tracer)
    return _trace_sync(iter(events), start_tracer)


def _trace_sync(events: Iterator[EventT], start_tracer: Callable[[], StreamTracer | None]) -> Iterator[EventT]:
    tracer = start_tracer()
    exception = None
    try:
        for event in events:
            if tracer is not None:
                _feed(tracer, event)
            yield event
    except BaseException as error:
        exception = error
        raise
    finally:
        _close_tracer(tracer, exception)
        if exception is not None and hasattr(events, "close"):
            events.close()


async def _trace_async(
    events: AsyncIterator[EventT], start_tracer: Callable[[], StreamTracer | None]
) -> AsyncIterator[EventT]:
    tracer = start_tracer()
    exception = None
    try:
        async for event in events:
            if tracer is not None:
                _feed(tracer, event)
            yield event
    except BaseException as error:
        exception = error
        raise
    finally:
        _close_tracer(tracer, exception)
        if exception is not None and hasattr(events, "aclose"):
            await events.aclose()


def _feed(tracer: StreamTracer, event: Any) -> None:
    with _READING:
        now_ns = tracer.clock.now_ns()
        if isinstance(event, str):
            tracer.feed_bytes(event.encode(errors="replace"), now_ns)
        elif isinstance(event, bytes):
            tracer.feed_bytes(event, now_ns)
        else:
            record = as_record(event)
            if record is not None:
                tracer.feed(record, now_ns)


def _close_tracer(tracer: StreamTracer | None, exception: BaseException | None) -> None:
    if tracer is None:
        return

    if exception is None:
        tracer.close()
    elif isinstance(exception, Exception):
        tracer.close(error=exception)
    else:  # The consumer has closed the iterator, or its task was cancelled.
        tracer.close(CANCELLED)
