"""The subscriber feeds a running bus's events to the assembler, and its spans to the application's TracerProvider.

The work is split between two threads, so that the agent waits as little as possible:

- On the agent's thread, an event is copied, gets its notes while the registries still match it, is written to the
  record if there is one, and goes into the inbox.
- A background thread empties the inbox into the assembler twice a second, and sends the spans of the finished trees.

Both halves run inside guards, so that a fault here never reaches the agent.
"""

import asyncio
import atexit
import json
import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakKeyDictionary

from opentelemetry import context
from opentelemetry.context import Context

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.faults.guard import Guard
from otel_bridge.faults.locks import ForkSafeLock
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
from otel_bridge.sources.entity_events.assembly.events import NOTES, EntityEvent, EventRole, parse_event

_LOCATION = Location("the event bus", 0)
_TICK_SECONDS = 0.5  # This is half of the time for which the assembler waits for late events.
_LONGEST_MAX_AGE = 10**10  # `max_age` may be infinite, which no integer holds. These seconds are three centuries.
_TRACES_REMEMBERED = 200  # A late event joins its trace if that is one of these. Real ones are milliseconds late.
_LOOP_TURNS_AT_EXIT = 10  # An event takes a few turns of the event loop to pass through the bus.

_READING = Guard("reading an entity event")
_LOOKING_UP = Guard("looking up an entity or a function in the registries")
_RECORDING = Guard("recording an entity event")
_EMITTING = Guard("making spans from entity events")


@dataclass(slots=True)
class _Publisher:
    """This is the task that handed some events over, with the context that was current in it.

    A task that hands over a single event was started for it, and so has the caller's context. One that hands over
    several serves a queue, and has the context of whoever happened to start it.
    """

    context: Context
    events: int = 0


class Subscriber:
    """A subscriber makes spans from entity events.

    `subscribe` attaches one to a bus, and explains the keywords. With any other bus, call `feed` with each event.
    """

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
        self._max_age_ns = int(min(max_age, _LONGEST_MAX_AGE) * SECOND)
        self._closed = threading.Event()
        self._unsubscribe: Callable[[], object] = lambda: None
        self._publisher_of_task: WeakKeyDictionary[object, _Publisher] = WeakKeyDictionary()

        # This lock guards the record and what the two threads share. It is held only briefly.
        self._lock = ForkSafeLock()
        self._inbox: deque[Record] = deque()
        self._publisher_of_event: dict[str, _Publisher] = {}  # The key is the id of a start that is still held.
        self._thread_pid: int | None = None  # The background thread runs in this process, once it is started.

        # This lock guards the assembly and the sending, which `close` may do beside the background thread.
        # Its holder never takes the other, since `close` may come from a signal handler that has interrupted `feed`.
        self._emit_lock = ForkSafeLock()
        self._out = Output()
        self._assembler = self._new_assembler()
        self._replayer: Replayer | None = None
        self._replays: Recent[bytes, Replay] = Recent(_TRACES_REMEMBERED)

    def feed(self, event: object) -> None:
        """Take an event, as an object or a dict, and never raise. Its call goes under the span that is current."""
        self._take(event, _Publisher(context.get_current(), events=1))

    def close(self) -> None:
        """Stop, and end every open call. This also happens at exit."""
        with _EMITTING:
            if self._closed.is_set():
                return
            self._closed.set()
            atexit.unregister(self.close)
            try:
                if self._thread_pid == os.getpid():  # A forked child leaves the parent's events to the parent.
                    self._emit(final=True)
            finally:
                self._close_record()
                self._unsubscribe()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        # The bus delivers its last events only when the event loop gets to run.
        for _turn in range(_LOOP_TURNS_AT_EXIT):
            await asyncio.sleep(0)
        self.close()

    def _attach(self, bus: Any) -> None:
        subscription = bus.subscribe(self._handle, pattern=".*")
        self._unsubscribe = lambda: bus.unsubscribe(subscription)

    async def _handle(self, event: object) -> None:
        """Take an event from the bus.

        This is a coroutine because the bus runs a plain function in a thread pool, and then loses events when the
        event loop closes.
        """
        with _READING:
            publisher = self._publisher_of_task.setdefault(asyncio.current_task(), _Publisher(context.get_current()))
            publisher.events += 1
            self._take(event, publisher)

    def _take(self, given: object, publisher: _Publisher) -> None:
        with _READING:
            is_traced = current_tracer() is not None
            if self._closed.is_set() or (not is_traced and self._record is None):
                return

            record = _as_record(given)
            event = parse_event(record, _LOCATION, None)
            with _LOOKING_UP:
                if notes := self._registries.notes_on(event):
                    record[NOTES] = notes

            if self._record is not None:
                with _RECORDING:
                    self._append_to_record(record)
            if is_traced:
                self._put_in_inbox(record, event, publisher)

    def _append_to_record(self, record: Record) -> None:
        line = json.dumps(current_policy().masked_tree(record), ensure_ascii=False) + "\n"
        unwritten = line.encode()
        with self._lock.current:
            while unwritten and self._record is not None:
                written = os.write(self._record, unwritten)
                unwritten = unwritten[written:]

    def _close_record(self) -> None:
        with self._lock.current:
            if self._record is not None:
                os.close(self._record)
                self._record = None

    def _put_in_inbox(self, record: Record, event: EntityEvent, publisher: _Publisher) -> None:
        with self._lock.current:
            if self._thread_pid != os.getpid():
                self._start_thread()
            self._inbox.append(record)
            if event.role is not EventRole.END:
                self._publisher_of_event[event.id] = publisher

    def _start_thread(self) -> None:
        """Start the background thread. A forked child starts its own, without the events of its parent."""
        self._thread_pid = os.getpid()
        self._inbox = deque()
        self._out = Output()
        self._assembler = self._new_assembler()
        current_policy()  # This imports modules, and a fork must not find the background thread doing so.
        # Exit handlers run in reverse order. Registered this late, ours runs before the provider shuts down.
        atexit.register(self.close)
        threading.Thread(target=self._keep_emitting, name="otel-bridge-entities", daemon=True).start()

    def _new_assembler(self) -> EntityAssembler:
        return EntityAssembler(self._out, Options(Level.FULL), self._max_age_ns)

    def _keep_emitting(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            with _EMITTING:
                self._emit(final=False)

    def _emit(self, *, final: bool) -> None:
        """Assemble the events in the inbox, and send the spans that are finished. With `final`, all of them are."""
        with self._emit_lock.current:
            for _ in range(len(self._inbox)):
                self._assembler.feed(self._inbox.popleft(), _LOCATION)

            is_idle = False
            if final:
                self._assembler.close()
            else:
                still_held = self._assembler.advance(time.time_ns())
                is_idle = not still_held and not self._out.spans

            traces: dict[bytes, list[Span]] = defaultdict(list)
            for span in self._out.take().spans:
                traces[span.trace_id].append(span)
            for trace_id, spans in traces.items():
                self._send(trace_id, spans)

        if is_idle:
            self._forget_publishers()

    def _forget_publishers(self) -> None:
        """Drop the publishers that are left when nothing is open. They belong to repeats, which became no span."""
        with self._lock.current:
            if not self._inbox:
                self._publisher_of_event.clear()

    def _send(self, trace_id: bytes, spans: list[Span]) -> None:
        policy = current_policy()
        if self._replayer is None or self._replayer.policy is not policy:
            self._replayer = Replayer(policy)

        parent = self._take_callers_context(spans)
        replay = self._replays.get(trace_id) or self._replayer.begin(parent)
        self._replays[trace_id] = replay

        # The replay gets the parents first, so that no span has to wait.
        sink = CallbackSink(policy, lambda allowed: replay.write(reversed(allowed)))
        Pipeline(sink).submit(Output(spans), _LOCATION)
        replay.close()

    def _take_callers_context(self, spans: list[Span]) -> Context | None:
        """Forget the publishers of these spans, and return the context of the outermost one that knew the caller."""
        callers_context = None
        for span in spans:  # Children come before their parents, so the last one found is the outermost.
            publisher = self._publisher_of_event.pop(str(span.attributes[names.EVENT_ID]), None)
            if publisher is not None and publisher.events == 1:
                callers_context = publisher.context
        return callers_context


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


def _as_record(event: object) -> Record:
    """Copy an event into plain values, since the agent may change the objects in it afterwards."""
    fields = event if isinstance(event, Mapping) else (fields_of(event) or vars(event))
    return {str(key): snapshot(value) for key, value in fields.items()}


def _open_for_appending(path: str | os.PathLike[str]) -> int:
    """Open the record so that only its owner can read it, since it holds full content."""
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)  # Only Windows has a text mode.
    try:
        return os.open(path, flags, 0o600)
    except OSError as error:
        raise BridgeError(f"cannot record entity events in {os.fspath(path)}: {error.strerror}") from error
