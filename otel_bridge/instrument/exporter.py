"""This span exporter for the standard SDK writes to the outbox, from where a background thread delivers."""

import logging
import time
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
from otel_bridge.pipeline.configuration import policy_from
from otel_bridge.pipeline.destination import Destination
from otel_bridge.settings.load import Settings, load_settings

# A healthy backend needs less time at exit, and what is left is safe on disk.
_EXIT_TIMEOUT_MILLIS = 3000
# While the disk fails, as many spans stay in memory as the SDK's own queue holds.
_BACKLOG_LIMIT = 2048
# The program waits for each write. A process that holds the outbox for this long has been suspended.
_LOCK_TIMEOUT_SECONDS = 3.0
# After a failed write, the disk is left alone for several times as long as the attempt took, and at least a second.
# The program then spends no more than a sixth of its time waiting for it.
_PAUSE_FACTOR = 5
_MIN_PAUSE_SECONDS = 1.0

_log = logging.getLogger("otel_bridge")


class OutboxExporter(SpanExporter):
    """This exporter takes any program's SDK spans, masks their secrets, and stores them for a destination."""

    def __init__(self, settings: Settings) -> None:
        self._warn = OnceAMinute(_log.warning)
        self._scrubber = Scrubber(policy_from(settings))
        self._destination = Destination(
            settings,
            warn=self._warn,
            prepare_thread=_suppress_instrumentation,
            busy_seconds=_LOCK_TIMEOUT_SECONDS,
            backlog_limit=_BACKLOG_LIMIT,
            deduplicate=False,
        )
        self._paused_until: float | None = None
        self._is_shut_down = False
        self._destination.sender.wake()  # An earlier run may have left spans.

    def processor(self) -> SpanProcessor:
        """Return a processor that hands over each span as it ends.

        A BatchSpanProcessor would drop spans in a burst, and lose them in a crash.
        """
        return _FlushingSpanProcessor(self)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        encoded = self._encode(spans)
        if self._store(encoded) and len(encoded) == len(spans):
            return SpanExportResult.SUCCESS
        return SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Deliver what waits, and return whether nothing waits any more. Give up at once if the backend is down."""
        self._paused_until = None
        is_stored = self._store([])
        sender = self._destination.sender
        try:
            if self._is_shut_down:
                return is_stored and not self._destination.outbox.has_waiting()
            if sender.problem:
                # An old failure must not count as the result of this attempt.
                sender.problem = ""
                sender.try_again_now()
            is_drained = sender.drain(timeout_millis / 1000, stall_timeout=0)
        except (OutboxError, RuntimeError):
            return False
        return is_stored and is_drained

    def shutdown(self) -> None:
        if self._is_shut_down:
            return
        if not self.force_flush(_EXIT_TIMEOUT_MILLIS):
            self._destination.drop_backlog()
            self._tell_what_waits()
        self._is_shut_down = True
        with suppress(RuntimeError):  # No thread can start while the interpreter exits.
            self._destination.close()

    def _encode(self, spans: Sequence[ReadableSpan]) -> list[EncodedSpan]:
        try:
            request = encode_spans([self._scrubber.scrub(span) for span in spans])
            return spans_in(request.SerializeToString())
        except Exception as error:
            if len(spans) == 1:
                self._destination.count_dropped(1, f"could not be encoded ({type(error).__name__})")
                return []

        # One bad span must not cost the others.
        encoded = []
        for span in spans:
            encoded += self._encode([span])
        return encoded

    def _store(self, spans: list[EncodedSpan]) -> bool:
        """Return whether these spans, and all that were kept in memory, are now on disk."""
        started = time.monotonic()
        if self._paused_until is not None and started < self._paused_until:
            self._destination.backlog.keep(spans)
            return False

        try:
            return self._destination.store(spans)
        except OutboxError as error:
            now = time.monotonic()
            self._paused_until = now + max(_MIN_PAUSE_SECONDS, (now - started) * _PAUSE_FACTOR)
            self._warn(f"otel_bridge keeps up to {_BACKLOG_LIMIT:,} spans in memory: {error}")
            return False
        except RuntimeError:
            return True  # They are stored, but the thread that delivers could not start.

    def _tell_what_waits(self) -> None:
        outbox = self._destination.outbox
        with suppress(OutboxError):
            if waiting := outbox.balance().waiting:
                message = "%d spans wait on disk for %s. The next run or `otel-bridge flush` delivers them."
                _log.warning(message, waiting, outbox.destination)


class DurableSpanExporter(OutboxExporter):
    """A span is on disk when `export` returns, and stays there until the backend has accepted it.

    Attach it with `provider.add_span_processor(DurableSpanExporter().processor())`. Without an `endpoint`, that and
    all other settings come from the environment and config.toml. Secrets are masked in every span.
    """

    def __init__(self, endpoint: str | None = None) -> None:
        super().__init__(load_settings(endpoint=endpoint))


class _FlushingSpanProcessor(SimpleSpanProcessor):
    """This processor passes `force_flush` on to its exporter, which the SDK's own does not."""

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self.span_exporter.force_flush(timeout_millis)


def _suppress_instrumentation() -> None:
    """Keep this thread from being traced, or an instrumented urllib or gRPC would make a span of each delivery."""
    # Instrumentations look for this key by its name.
    context.attach(context.set_value("suppress_instrumentation", True))
