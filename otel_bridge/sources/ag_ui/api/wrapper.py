"""Traces an iterator of events."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from typing import Any, TypeVar, overload

from opentelemetry import context

from otel_bridge.faults.guard import Guard
from otel_bridge.sources.ag_ui.api.objects import as_record
from otel_bridge.sources.ag_ui.api.provider import InProcess
from otel_bridge.sources.ag_ui.api.tap import CANCELLED, Stopwatch, Tap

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
    in_process = InProcess(agent, record, stall_ms)
    around = context.get_current()

    def start() -> Tap | None:
        with _STARTING:
            if in_process.is_on():
                caller = {"traceparent": traceparent} if traceparent else {}
                fields = as_record(request)  # now, since the agent may add to its messages
                return in_process.tap(Stopwatch(), lambda: fields, caller, around)
        return None

    if isinstance(events, AsyncIterable):
        return _trace_async(aiter(events), start)
    return _trace_sync(iter(events), start)


def _trace_sync(events: Iterator[EventT], start: Callable[[], Tap | None]) -> Iterator[EventT]:
    tap = start()
    ending = None
    try:
        for event in events:
            if tap is not None:
                _show(tap, event)
            yield event
    except BaseException as error:
        ending = error
        raise
    finally:
        _close(tap, ending)
        if ending is not None and (close := getattr(events, "close", None)) is not None:
            close()


async def _trace_async(events: AsyncIterator[EventT], start: Callable[[], Tap | None]) -> AsyncIterator[EventT]:
    tap = start()
    ending = None
    try:
        async for event in events:
            if tap is not None:
                _show(tap, event)
            yield event
    except BaseException as error:
        ending = error
        raise
    finally:
        _close(tap, ending)
        if ending is not None and (close := getattr(events, "aclose", None)) is not None:
            await close()


def _show(tap: Tap, event: Any) -> None:
    with _READING:
        now_ns = tap.now_ns()
        if isinstance(event, str | bytes):
            tap.feed_bytes(event.encode(errors="replace") if isinstance(event, str) else event, now_ns)
        elif (record := as_record(event)) is not None:
            tap.feed(record, now_ns)


def _close(tap: Tap | None, ending: BaseException | None) -> None:
    if tap is None:
        return
    if isinstance(ending, Exception):
        tap.close(error=ending)
    else:
        tap.close("" if ending is None else CANCELLED)
