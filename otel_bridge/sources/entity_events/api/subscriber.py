"""Feeds a running bus's events to the assembler, and its spans to the application's TracerProvider."""

import asyncio
import atexit
import json
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakKeyDictionary

from opentelemetry import context
from opentelemetry.context import Context

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.faults.guard import Guard
from otel_bridge.instrument.configuration import current_policy, current_tracer
from otel_bridge.instrument.replay import Replay, Replayer
from otel_bridge.instrument.snapshot import fields_of, snapshot
from otel_bridge.model import names
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Span
from otel_bridge.model.times import SECOND
from otel_bridge.pipeline.pipeline import CallbackSink, Pipeline
from otel_bridge.privacy.level import Level
from otel_bridge.sources.entity_events.api.notes import Registries
from otel_bridge.sources.entity_events.assembly.assembler import EntityAssembler
from otel_bridge.sources.entity_events.assembly.events import NOTES, Event, Role, parse_event

_PLACE = Location("the event bus", 0)
_TICK_SECONDS = 0.5  # half of the assembler's grace for stragglers
_FOR_EVER_SECONDS = 10**10  # in place of infinity
_TRACES_REMEMBERED = 200  # for events that come after their trace went out
_READING = Guard("reading an entity event")
_LOOKING_UP = Guard("looking up an entity or a function in the registries")
_RECORDING = Guard("recording an entity event")
_EMITTING = Guard("making spans from entity events")


@dataclass(slots=True)
class _Delivery:
    """The task that handed events over. One that serves a queue keeps the context of whoever happened to start it."""

    context: Context
    events: int = 0


class Subscriber:
    """Makes spans from entity events. `subscribe` attaches one to a bus; with any other bus, call `feed`."""

    def __init__(
        self,
        *,
        functions: Any = None,
        entities: Any = None,
        record: str | os.PathLike[str] | None = None,
        max_age: float = 300,
    ) -> None:
        self._registries = Registries(functions, entities)
        self._record = None if record is None else _open_for_appending(record)
        self._max_age_ns = int(min(max_age, _FOR_EVER_SECONDS) * SECOND)
        self._out = Output()
        self._assembler = self._new_assembler()
        self._lock = threading.RLock()
        self._inbox: list[Record] = []  # the assembler's work is done off the agent's thread
        self._tasks: WeakKeyDictionary[object, _Delivery] = WeakKeyDictionary()
        self._deliveries: dict[str, _Delivery] = {}  # by the id of a start event that is still held
        self._replayer: Replayer | None = None
        self._replays: Recent[bytes, Replay] = Recent(_TRACES_REMEMBERED)
        self._emitting = threading.RLock()
        self._closed = threading.Event()
        self._pid = 0
        self._unsubscribe: Callable[[], object] = lambda: None

    def feed(self, event: object) -> None:
        """Take an event, as an object or a dict. Its call goes under the span that is current here. Never raises."""
        self._take(event, _Delivery(context.get_current(), 1))

    def close(self) -> None:
        """Stop, and end every open call. This also happens at exit."""
        with _EMITTING:
            if not self._closed.is_set():
                self._closed.set()
                atexit.unregister(self.close)
                try:
                    if self._pid == os.getpid():  # a forked child leaves the parent's events to the parent
                        self._emit(final=True)
                finally:
                    with self._lock:
                        if self._record is not None:
                            os.close(self._record)
                            self._record = None
                    self._unsubscribe()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for _turn in range(10):  # the bus delivers the last events only when the loop gets a turn
            await asyncio.sleep(0)
        self.close()

    def _attach(self, bus: Any) -> None:
        subscription = bus.subscribe(self._handle, pattern=".*")
        self._unsubscribe = lambda: bus.unsubscribe(subscription)

    async def _handle(self, event: object) -> None:
        """Async, since the bus runs a plain function in a thread pool, and loses events when the loop closes."""
        with _READING:
            delivery = self._tasks.setdefault(asyncio.current_task(), _Delivery(context.get_current()))
            delivery.events += 1
            self._take(event, delivery)

    def _take(self, given: object, delivery: _Delivery) -> None:
        with _READING:
            is_traced = current_tracer() is not None
            if self._closed.is_set() or not (is_traced or self._record is not None):
                return
            fields = given if isinstance(given, Mapping) else fields_of(given) or vars(given)
            record = {str(key): snapshot(value) for key, value in fields.items()}
            event = parse_event(record, _PLACE, None)
            if isinstance(event, str):
                raise BridgeError(event)
            with _LOOKING_UP:
                if notes := self._registries.notes_on(event):
                    record[NOTES] = notes
            self._write(record)
            if is_traced:
                self._hold(record, event, delivery)

    def _write(self, record: Record) -> None:
        if self._record is not None:
            with _RECORDING:
                line = json.dumps(current_policy().masked_tree(record), ensure_ascii=False).encode() + b"\n"
                with self._lock:
                    while line and self._record is not None:
                        line = line[os.write(self._record, line) :]

    def _hold(self, record: Record, event: Event, delivery: _Delivery) -> None:
        with self._lock:
            if self._pid != os.getpid():
                self._pid, self._inbox, self._assembler = os.getpid(), [], self._new_assembler()
                atexit.register(self.close)  # only now, so that it runs before the provider shuts down
                threading.Thread(target=self._keep_emitting, name="otel-bridge-entities", daemon=True).start()
            self._inbox.append(record)
            if event.role is not Role.END:
                self._deliveries[event.id] = delivery

    def _new_assembler(self) -> EntityAssembler:
        return EntityAssembler(self._out, Options(Level.FULL), self._max_age_ns)

    def _keep_emitting(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            with _EMITTING:
                self._emit(final=False)

    def _emit(self, *, final: bool) -> None:
        with self._emitting:
            with self._lock:
                records = self._inbox
                self._inbox = []
            for record in records:
                self._assembler.feed(record, _PLACE)
            if final:
                self._assembler.close()
            elif not self._assembler.advance(time.time_ns()) and not self._out.spans:
                with self._lock:
                    if not self._inbox:
                        self._deliveries.clear()  # those of duplicates
            traces: dict[bytes, list[Span]] = defaultdict(list)
            for span in self._out.take().spans:
                traces[span.trace_id].append(span)
            for trace_id, spans in traces.items():
                self._replay(trace_id, spans)

    def _replay(self, trace_id: bytes, spans: list[Span]) -> None:
        policy = current_policy()
        if self._replayer is None or self._replayer.policy is not policy:
            self._replayer = Replayer(policy)
        deliveries = [self._deliveries.pop(str(span.attributes[names.EVENT_ID]), None) for span in spans[::-1]]
        parent = next((each.context for each in deliveries if each is not None and each.events == 1), None)
        replay = self._replays[trace_id] = self._replays.get(trace_id) or self._replayer.begin(parent)
        # The replay gets the parents first, so that no span has to wait.
        sink = CallbackSink(policy, lambda allowed: replay.write(reversed(allowed)))
        Pipeline(sink).submit(Output(spans), _PLACE)
        replay.close()


def subscribe(
    bus: Any,
    *,
    functions: Any = None,
    entities: Any = None,
    record: str | os.PathLike[str] | None = None,
    max_age: float = 300,
) -> Subscriber:
    """Trace every call on `bus` through the application's TracerProvider, until the subscriber is closed.

    `functions` and `entities` are the framework's CallableRegistry and EntityRegistry, which know what events lack.
    `record` is a file to append the events to, with those additions. A call that has no end is given up after
    `max_age` seconds without an event.
    """
    subscriber = Subscriber(functions=functions, entities=entities, record=record, max_age=max_age)
    subscriber._attach(bus)
    return subscriber


def _open_for_appending(path: str | os.PathLike[str]) -> int:
    try:
        return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)
    except OSError as error:
        raise BridgeError(f"cannot record entity events in {os.fspath(path)}: {error.strerror}") from error
