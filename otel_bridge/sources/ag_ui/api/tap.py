"""Watches one live stream: stamps each event, records it, and makes spans. Nothing here raises."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.faults.guard import Guard
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.model.ids import parse_traceparent
from otel_bridge.model.span import Span
from otel_bridge.pipeline.trace_limit import TraceLimit
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.sources.ag_ui.api.recorder import Recorder
from otel_bridge.sources.ag_ui.assembly.events import abort_event, camel_fields, is_event
from otel_bridge.sources.ag_ui.assembly.request import is_request
from otel_bridge.sources.ag_ui.assembly.run import RunAssembler
from otel_bridge.sources.ag_ui.assembly.stream import ResponseStream
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry
from otel_bridge.sources.ag_ui.assembly.timestamps import TICK
from otel_bridge.sources.ag_ui.assembly.tree import StreamOrigin
from otel_bridge.sources.ag_ui.assembly.wire import ENCODINGS, WireReader

CLIENT_LEFT = "client_disconnected"
CANCELLED = "cancelled"
_PLACE = Location("a live AG-UI stream", 0)
_MOST_FOREIGN = 50  # events before the first of ours, as when a file is recognised
_READING = Guard("reading an AG-UI event")
_RECORDING = Guard("recording an AG-UI stream")
_EMITTING = Guard("making spans from an AG-UI stream")


class Sink(Protocol):
    def __call__(self, spans: list[Span], run: RunAssembler | None) -> None:
        """Take finished spans. `run` is the one that is under way."""


@dataclass(frozen=True, slots=True)
class Setup:
    """What the streams of one server have in common."""

    options: Options
    policy: ContentPolicy
    threads: ThreadRegistry
    agent: str = ""
    record: str | os.PathLike[str] | None = None


class Stopwatch:
    """Starts at the request. It does not jump when the system's clock is set."""

    def __init__(self) -> None:
        self.started_ns = time.time_ns() // TICK * TICK
        self._zero = time.perf_counter_ns()

    def now_ns(self) -> int:
        return self.started_ns + ((time.perf_counter_ns() - self._zero) // TICK or 1) * TICK


class Tap:
    def __init__(
        self, setup: Setup, sink: Sink | None, watch: Stopwatch, request: Callable[[], object], traceparent: str = ""
    ) -> None:
        """`request` is called at the first event. Without a `sink`, the stream is only recorded."""
        self.now_ns = watch.now_ns
        self._setup = setup
        self._sink = sink
        self._request = request
        self._out = Output()
        parent = parse_traceparent(traceparent)
        origin = StreamOrigin(agent=setup.agent, parent=parent, is_live=True, requested_ns=watch.started_ns)
        self._stream = ResponseStream(self._out, setup.options, setup.threads, origin)
        self._limit = TraceLimit()
        self._recorder: Recorder | None = None
        self._wire: WireReader | None = None
        self._has_begun = False
        self._foreign = 0

    def expect_encoding(self, encoding: str) -> None:
        if encoding in ENCODINGS:
            self._wire = WireReader(encoding)
        else:
            self.give_up("its Content-Encoding is neither gzip nor deflate")

    def give_up(self, reason: str) -> None:
        self._foreign = _MOST_FOREIGN
        with _READING:
            if self._has_ag_ui_request():
                raise BridgeError(f"a response is not traced, since {reason}")

    def feed_bytes(self, chunk: bytes, time_ns: int) -> None:
        if self._foreign < _MOST_FOREIGN:
            with _READING:
                self._wire = self._wire or WireReader()
                for record in self._wire.feed(chunk):
                    self.feed(record, time_ns)

    def feed(self, record: Record, time_ns: int) -> None:
        with _READING:
            if not self._has_begun:
                if self._foreign >= _MOST_FOREIGN or not is_event(record):
                    self._foreign += 1
                    return
                self._begin()
            if self._recorder is not None:
                self._record(record, time_ns)
            if self._sink is not None:
                self._stream.take(record, time_ns, True, _PLACE)
        out = self._out
        if out.spans or out.findings or out.skipped:
            self._emit()

    def close(self, reason: str = "", *, error: BaseException | None = None, status: int = 0) -> None:
        """`reason` says why the stream broke off, should it lack an end. An `error` or a `status` fails its run."""
        now_ns = self.now_ns()
        with _READING:
            for record in self._wire.close() if self._wire else ():
                self.feed(record, now_ns)
        with _READING:
            if self._has_begun or (not self._foreign and self._has_ag_ui_request()):
                self._end(_why(reason, error, status), now_ns)
        with _RECORDING:
            if self._recorder is not None:
                self._recorder.close()
        with _EMITTING:
            self._stream.close()
        self._emit()
        with _READING:
            if self._has_begun and self._wire and self._wire.unreadable:
                raise BridgeError(f"{self._wire.unreadable:,} events of a stream were damaged or too large")

    def _has_ag_ui_request(self) -> bool:
        fields = camel_fields(self._request())
        return is_request(fields) and "threadId" in fields and "runId" in fields

    def _begin(self) -> None:
        self._has_begun = True
        request = self._request()
        origin = replace(
            self._stream.origin, request=request if type(request) is dict and is_request(request) else None
        )
        self._stream.origin = origin
        if self._setup.record is not None:
            with _RECORDING:
                self._recorder = Recorder(self._setup.record, self._setup.policy, origin)

    def _record(self, record: Record, time_ns: int) -> None:
        # a recorder that fails is not tried again
        recorder = self._recorder
        self._recorder = None
        with _RECORDING:
            if recorder is not None:
                recorder.add(record, time_ns)
                self._recorder = recorder

    def _end(self, why: Record, now_ns: int) -> None:
        has_ended = self._recorder.has_ended if self._sink is None and self._recorder else not self._stream.is_open
        if not (self._has_begun and has_ended):
            self.feed(why, now_ns)

    def _emit(self) -> None:
        with _EMITTING:
            out = self._out.take()
            if out.spans and self._sink is not None:
                self._sink(self._limit.filter(out.spans, out, _PLACE), self._stream.run)
            for finding in out.findings:
                if finding.costs_data:
                    raise BridgeError(finding.message)


def _why(reason: str, error: BaseException | None, status: int) -> Record:
    while isinstance(error, BaseExceptionGroup):  # a task group's wrapping
        error = error.exceptions[0]
    if error is not None:
        return abort_event(type(error).__name__, failed=True, message=str(error), status=status)
    return abort_event(reason or str(status or ""), failed=bool(status), status=status)
