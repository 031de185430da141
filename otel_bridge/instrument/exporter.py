"""A span exporter for the standard SDK that writes to the outbox, from where a background thread delivers."""

import logging
import os
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from opentelemetry import context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

from otel_bridge.delivery.database import OutboxError
from otel_bridge.delivery.protobuf import EncodedSpan, spans_in
from otel_bridge.faults.rate_limit import OnceAMinute
from otel_bridge.instrument.scrubbing import Scrubber
from otel_bridge.pipeline.dispatch import UNWRITABLE, Dispatch
from otel_bridge.settings.load import Settings, load_settings

_SECONDS_AT_EXIT = 3.0  # a healthy backend needs less, and what is left is safe on disk
_MOST_IN_MEMORY = 2048  # while the disk fails; as many as the SDK's own queue holds
_SECONDS_BETWEEN_TRIES = 1.0
# The program waits for each write. A process that holds the outbox this long has been suspended, so spans then wait in
# memory, for several times as long as the attempt took.
_SECONDS_FOR_A_LOCK = 3.0
_PAUSE_FACTOR = 5
_log = logging.getLogger("otel_bridge")


class OutboxExporter(SpanExporter):
    def __init__(self, settings: Settings) -> None:
        self._dispatch = Dispatch(settings, prepare_thread=_suppress_instrumentation, busy_seconds=_SECONDS_FOR_A_LOCK)
        self._warn = OnceAMinute(_log.warning)
        self._scrubber = Scrubber(self._dispatch.policy)
        self._unstored: deque[EncodedSpan] = deque()
        self._pid = os.getpid()
        self._next_try = float("-inf")
        self._is_shut_down = False
        self._dispatch.sender.wake()  # an earlier run may have left spans

    def processor(self) -> SpanProcessor:
        """Hands over each span as it ends. A BatchSpanProcessor drops spans in a burst, and loses them in a crash."""
        return _Unqueued(self)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        encoded = self._encode(spans)
        is_stored = self._store(encoded)
        return SpanExportResult.SUCCESS if is_stored and len(encoded) == len(spans) else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Returns whether nothing waits any more. Gives up at once if the backend is down."""
        self._next_try = float("-inf")
        is_stored = self._store([])
        sender = self._dispatch.sender
        with suppress(OutboxError, RuntimeError):
            if self._is_shut_down:
                return is_stored and not self._dispatch.outbox.has_waiting()
            if sender.problem:
                sender.problem = ""
                sender.try_again_now()
            return sender.drain(timeout_millis / 1000, stall_timeout=0) and is_stored
        return False

    def shutdown(self) -> None:
        if self._is_shut_down:
            return
        dispatch = self._dispatch
        if not self.force_flush(int(_SECONDS_AT_EXIT * 1000)):
            self._drop(len(self._take_unstored()), UNWRITABLE)
            with suppress(OutboxError):
                if waiting := dispatch.outbox.balance().waiting:
                    message = "%d spans wait on disk for %s. The next run or `otel-bridge flush` delivers them."
                    _log.warning(message, waiting, dispatch.outbox.destination)
        self._is_shut_down = True
        with suppress(RuntimeError):  # no thread can start while the interpreter exits
            dispatch.close()

    def _encode(self, spans: Sequence[ReadableSpan]) -> list[EncodedSpan]:
        try:
            return spans_in(encode_spans([self._scrubber.scrub(span) for span in spans]).SerializeToString())
        except Exception as error:  # one bad span must not cost the others
            if len(spans) > 1:
                return [encoded for span in spans for encoded in self._encode([span])]
            self._drop(1, f"could not be encoded ({type(error).__name__})")
            return []

    def _store(self, spans: list[EncodedSpan]) -> bool:
        if (began := time.monotonic()) >= self._next_try:
            spans = self._take_unstored() + spans
            try:
                if not self._dispatch.store(spans, remember=False):
                    self._warn("otel_bridge is dropping spans: the outbox is at its cap (max_disk_mb).")
                    return False
                return True
            except OutboxError as error:
                now = time.monotonic()
                self._next_try = now + max(_SECONDS_BETWEEN_TRIES, (now - began) * _PAUSE_FACTOR)
                self._warn(f"otel_bridge keeps up to {_MOST_IN_MEMORY:,} spans in memory: {error}")
            except RuntimeError:  # they are stored, but the thread that delivers could not start
                return True
        room = max(_MOST_IN_MEMORY - len(self._unstored), 0)
        self._unstored.extend(spans[:room])
        self._drop(len(spans[room:]), UNWRITABLE)
        return False

    def _take_unstored(self) -> list[EncodedSpan]:
        if self._pid != os.getpid():  # those from before a fork are the parent's to store
            self._pid = os.getpid()
            self._unstored = deque()
        taken = []
        with suppress(IndexError):
            while self._unstored:
                taken.append(self._unstored.popleft())
        return taken

    def _drop(self, count: int, reason: str) -> None:
        if count:
            self._dispatch.count_dropped_later(count, reason)
            self._warn(f"otel_bridge is dropping spans: {reason}.")


class DurableSpanExporter(OutboxExporter):
    """A span is on disk when `export` returns, and stays there until the backend has accepted it.

    Attach it with `provider.add_span_processor(DurableSpanExporter().processor())`. Without an `endpoint`, that and
    all other settings come from the environment and config.toml. Secrets are masked in every span.
    """

    def __init__(self, endpoint: str | None = None) -> None:
        super().__init__(load_settings(endpoint=endpoint))


class _Unqueued(SimpleSpanProcessor):
    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """The SDK's own does not ask the exporter."""
        return self.span_exporter.force_flush(timeout_millis)


def _suppress_instrumentation() -> None:
    """Where urllib or gRPC is instrumented, each delivery would make a span to deliver, without end."""
    context.attach(context.set_value("suppress_instrumentation", True))  # the key that instrumentations look for
