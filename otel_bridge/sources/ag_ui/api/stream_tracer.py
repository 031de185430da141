"""A stream tracer follows one live stream: it stamps each event, records it, and makes spans. It never raises."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from otel_bridge.assembly.assembler import Options, Output, Record
from otel_bridge.faults.guard import Guard
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.model.ids import parse_traceparent
from otel_bridge.pipeline.pipeline import Pipeline, Sink
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.sources.ag_ui.api.recorder import StreamRecorder
from otel_bridge.sources.ag_ui.assembly.events import abort_event, camel_fields, is_event
from otel_bridge.sources.ag_ui.assembly.request import is_request
from otel_bridge.sources.ag_ui.assembly.stream import ResponseStream
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry
from otel_bridge.sources.ag_ui.assembly.timestamps import TICK
from otel_bridge.sources.ag_ui.assembly.tree import StreamOrigin
from otel_bridge.sources.ag_ui.assembly.wire import ENCODINGS, WireReader

# These reasons for a stream's breaking off become the `error.type` of its run.
CLIENT_DISCONNECTED = "client_disconnected"
CANCELLED = "cancelled"

_LOCATION = Location("a live AG-UI stream", 0)
# A stream that begins with this many other items is not AG-UI. A file is given as many when it is recognised.
_MAX_FOREIGN_ITEMS = 50

_READING = Guard("reading an AG-UI event")
_RECORDING = Guard("recording an AG-UI stream")
_SUBMITTING = Guard("making spans from an AG-UI stream")


@dataclass(frozen=True, slots=True)
class StreamSetup:
    """This holds what the streams of one server have in common."""

    options: Options
    recording_policy: ContentPolicy
    threads: ThreadRegistry
    agent: str = ""
    recording_folder: str | os.PathLike[str] | None = None


class RequestClock:
    """This clock starts when a request arrives. It does not jump when the system's clock is set."""

    def __init__(self) -> None:
        self.started_ns = time.time_ns() // TICK * TICK
        self._counter_at_start = time.perf_counter_ns()

    def now_ns(self) -> int:
        """Return the time in whole ticks, which a recording keeps exactly. It is always later than the start."""
        ticks = (time.perf_counter_ns() - self._counter_at_start) // TICK
        return self.started_ns + (ticks or 1) * TICK


class StreamTracer:
    """A stream tracer takes the events of one response, as records or as bytes, until it is closed.

    It does nothing until the first AG-UI event, because a server's other streams pass it too.
    """

    def __init__(
        self,
        setup: StreamSetup,
        make_sinks: Callable[[ResponseStream], Sequence[Sink]] | None,
        clock: RequestClock,
        read_request: Callable[[], object],
        traceparent: str = "",
    ) -> None:
        """Prepare to trace a stream. Without `make_sinks`, the stream is only recorded.

        `read_request` returns the request's body. It is not called before the first event, since the body may be
        large and belong to no run.
        """
        self.clock = clock
        self._setup = setup
        self._read_request = read_request
        self._out = Output()
        parent = parse_traceparent(traceparent)
        origin = StreamOrigin(agent=setup.agent, parent=parent, is_live=True, requested_ns=clock.started_ns)
        self._stream = ResponseStream(self._out, setup.options, setup.threads, origin)
        self._pipeline = None if make_sinks is None else Pipeline(*make_sinks(self._stream))
        self._recorder: StreamRecorder | None = None
        self._wire_reader: WireReader | None = None
        self._has_begun = False
        self._is_ignored = False
        self._foreign_count = 0

    def expect_encoding(self, encoding: str) -> None:
        """Say which Content-Encoding the bytes will have."""
        if encoding in ENCODINGS:
            self._wire_reader = WireReader(encoding)
        else:
            self.ignore("its Content-Encoding is neither gzip nor deflate")

    def ignore(self, reason: str) -> None:
        """Let the stream pass untraced. If its request asks for an AG-UI run, log the reason."""
        self._is_ignored = True
        with _READING:
            if self._has_ag_ui_request():
                raise BridgeError(f"a response is not traced, since {reason}")

    def feed_bytes(self, chunk: bytes, time_ns: int) -> None:
        """Take the next piece of the response's body, which may be cut anywhere."""
        if self._is_ignored:
            return

        with _READING:
            if self._wire_reader is None:
                self._wire_reader = WireReader()
            for record in self._wire_reader.feed(chunk):
                self.feed(record, time_ns)

    def feed(self, record: Record, time_ns: int) -> None:
        """Take the next event."""
        with _READING:
            if not self._has_begun:
                if self._is_ignored or not is_event(record):
                    self._count_foreign_item()
                    return
                self._begin()

            if self._recorder is not None:
                self._record(self._recorder, record, time_ns)
            if self._pipeline is not None:
                self._stream.take(record, time_ns, True, _LOCATION)

        out = self._out
        if out.spans or out.findings or out.skipped:
            self._submit()

    def close(self, reason: str = "", *, error: BaseException | None = None, status: int = 0) -> None:
        """End the stream. If its run has no end, `reason` says why, and an `error` or an HTTP `status` fails it.

        Each step has a guard of its own, so that one that fails does not cost the others.
        """
        now_ns = self.clock.now_ns()
        if self._wire_reader is not None:
            with _READING:
                for record in self._wire_reader.close():
                    self.feed(record, now_ns)

        with _READING:
            if self._has_run_without_end():
                self.feed(_make_abort_event(reason, error, status), now_ns)

        if self._recorder is not None:
            with _RECORDING:
                self._recorder.close()

        with _SUBMITTING:
            self._stream.close()
        self._submit()

        with _READING:
            if self._has_begun and self._wire_reader is not None and self._wire_reader.unreadable:
                raise BridgeError(f"{self._wire_reader.unreadable:,} events of a stream were damaged or too large")

    def _count_foreign_item(self) -> None:
        self._foreign_count += 1
        if self._foreign_count >= _MAX_FOREIGN_ITEMS:
            self._is_ignored = True

    def _has_ag_ui_request(self) -> bool:
        fields = camel_fields(self._read_request())
        return is_request(fields) and "threadId" in fields and "runId" in fields

    def _has_run_without_end(self) -> bool:
        """Return whether a run is still open, or was asked for and got no event at all."""
        if not self._has_begun:
            return not self._is_ignored and self._foreign_count == 0 and self._has_ag_ui_request()
        if self._pipeline is None and self._recorder is not None:
            return not self._recorder.has_ended
        return self._stream.is_open

    def _begin(self) -> None:
        """Read the request and start the recording, now that the stream is known to be AG-UI."""
        self._has_begun = True
        request = self._read_request()
        if type(request) is dict and is_request(request):
            self._stream.origin = replace(self._stream.origin, request=request)

        folder = self._setup.recording_folder
        if folder is not None:
            with _RECORDING:
                self._recorder = StreamRecorder(folder, self._setup.recording_policy, self._stream.origin)

    def _record(self, recorder: StreamRecorder, record: Record, time_ns: int) -> None:
        with _RECORDING:
            try:
                recorder.add(record, time_ns)
            except BaseException:
                self._recorder = None  # A recording with a gap would mislead, so it ends here.
                raise

    def _submit(self) -> None:
        """Send the finished spans through the pipeline, and log the first finding that means a loss."""
        with _SUBMITTING:
            batch = self._out.take()
            if batch.spans and self._pipeline is not None:
                self._pipeline.submit(batch, _LOCATION)

            for finding in batch.findings:
                if finding.costs_data:
                    raise BridgeError(finding.message)


def _make_abort_event(reason: str, error: BaseException | None, status: int) -> Record:
    """Return the event that ends a run whose stream broke off."""
    while isinstance(error, BaseExceptionGroup):  # A task group wraps the error that says what went wrong.
        error = error.exceptions[0]

    if error is not None:
        return abort_event(type(error).__name__, failed=True, message=str(error), status=status)
    if status:
        return abort_event(reason or str(status), failed=True, status=status)
    return abort_event(reason, failed=False)
