"""The proxy's spans go to the outbox and the archive. A thread stores them, so that no stream waits for the disk."""

import os
import threading
from collections.abc import Callable
from typing import Self

from otel_bridge.archive.policy import assembly_level
from otel_bridge.archive.sink import ArchiveSink, LiveArchive
from otel_bridge.delivery.database import OutboxError
from otel_bridge.faults.guard import Guard
from otel_bridge.model.prices import LibraryQuery, ask_library
from otel_bridge.model.span import Span
from otel_bridge.pipeline.configuration import options_from
from otel_bridge.pipeline.destination import UNWRITABLE, Destination, OutboxSink
from otel_bridge.pipeline.pipeline import CallbackSink
from otel_bridge.settings.load import Settings
from otel_bridge.sources.ag_ui.api.stream_tracer import RequestClock, StreamSetup, StreamTracer
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry

# A disk that is full or locked is tried again this often. That is soon enough, and keeps the thread from spinning.
_RETRY_SECONDS = 1.0

_STORING = Guard("storing spans")


class OutboxTracing:
    """This makes the tracers of the proxy's streams, and runs the storing thread for the length of a `with` block.

    The event loop puts finished spans into the destination's backlog, and the thread moves them to the outbox.
    """

    def __init__(
        self,
        settings: Settings,
        destination: Destination,
        agent: str,
        recording_folder: str | None,
        warn: Callable[[str], None],
    ) -> None:
        self._destination = destination
        self._warn = warn
        self._outbox_sink = OutboxSink(settings, destination)
        policy = self._outbox_sink.policy
        self._archive = LiveArchive(settings.state, warn)
        archive_sink = ArchiveSink(settings, self._archive, os.getcwd())
        # The outbox's sink comes last, since it wakes the thread for both.
        self._sinks = (
            CallbackSink(archive_sink.policy, archive_sink.write_later),
            CallbackSink(policy, self._hand_to_thread),
        )
        options = options_from(settings, assembly_level(settings))
        self._setup = StreamSetup(options, policy, ThreadRegistry(), agent, recording_folder)
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._store_until_stopped, name="otel-bridge-proxy", daemon=True)

    def __enter__(self) -> Self:
        ask_library(LibraryQuery("gpt-4o"))  # This loads the library, which would hold up the stream of a new model.
        self._destination.sender.wake()  # An earlier run may have left spans in the outbox.
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._wake.set()
        self._thread.join()
        self._archive.close()
        if not self._store_backlog():
            lost_count = len(self._destination.backlog)
            self._destination.drop_backlog()
            self._store_backlog()  # This writes the count if it can, so that the command's last report has it.
            self._warn(f"{lost_count:,} spans are lost, since {UNWRITABLE}")

    def make_tracer(
        self, clock: RequestClock, read_request: Callable[[], object], trace_headers: dict[str, str]
    ) -> StreamTracer:
        """Return the tracer for one response. All of them write to the same sinks."""
        traceparent = trace_headers.get("traceparent", "")
        return StreamTracer(self._setup, lambda stream: self._sinks, clock, read_request, traceparent)

    def _hand_to_thread(self, spans: list[Span]) -> None:
        try:
            self._outbox_sink.write_later(spans)
        except Exception:
            self._destination.count_dropped(len(spans), "they could not be encoded")
            raise
        finally:
            self._wake.set()

    def _store_until_stopped(self) -> None:
        while not self._stopping.is_set():
            self._wake.wait()
            self._wake.clear()
            is_stored = self._store_backlog()
            with _STORING:
                self._archive.store()
            if not is_stored:
                self._stopping.wait(_RETRY_SECONDS)
                self._wake.set()

    def _store_backlog(self) -> bool:
        """Move the backlog to the outbox. Return False if the disk fails, in which case the spans stay in memory."""
        with _STORING:
            try:
                self._destination.store()
            except OutboxError as error:
                self._warn(f"keeping up to {self._destination.backlog.limit:,} spans in memory: {error}")
                return False
        return True
