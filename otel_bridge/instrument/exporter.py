"""This span exporter for the standard SDK writes to the archive, and to the outbox, from where a thread delivers.

The host may call it from a signal handler, or be interrupted by one. So each public method only hands its work to
`run_shielded`, and the private ones never run where a handler can.
"""

import logging
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from opentelemetry import context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter, SpanExportResult

from otel_bridge.assembly.assembler import Options
from otel_bridge.delivery.database import OutboxError
from otel_bridge.delivery.listening import is_listening
from otel_bridge.delivery.protobuf import EncodedSpan, spans_in
from otel_bridge.delivery.transport import import_transport
from otel_bridge.faults.guard import Guard
from otel_bridge.faults.rate_limit import OnceAMinute
from otel_bridge.faults.shield import WAIT_SECONDS, mark_own_thread, run_shielded
from otel_bridge.faults.signals import let_signals_through_the_sdk
from otel_bridge.instrument.archiving import ProgramArchive
from otel_bridge.instrument.level_choice import chosen_level
from otel_bridge.instrument.runs import count_span_of_other_tracer
from otel_bridge.instrument.scrubbing import Scrubber
from otel_bridge.pipeline.configuration import options_from, policy_from
from otel_bridge.pipeline.destination import Destination
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import Settings, load_settings
from otel_bridge.settings.standard import is_sdk_disabled, variable_warnings

# A healthy backend needs less time at exit, and what is left is safe on disk.
_EXIT_TIMEOUT_SECONDS = 3.0
# While the disk fails, as many spans stay in memory as the SDK's own queue holds.
_BACKLOG_LIMIT = 2048
# The program waits for each write. A process that holds the outbox for this long has been suspended.
_LOCK_TIMEOUT_SECONDS = 3.0
# After a failed write, the disk is left alone for several times as long as the attempt took, and at least a second.
# The program then spends no more than a sixth of its time waiting for it.
_PAUSE_FACTOR = 5
_MIN_PAUSE_SECONDS = 1.0

# Instrumentations look for this key by its name.
_SUPPRESS_INSTRUMENTATION = "suppress_instrumentation"

_log = logging.getLogger("otel_bridge")

_STORING = Guard("storing a span")
_ARCHIVING = Guard("archiving a span")
_COUNTING = Guard("adding up tokens and cost")
_FLUSHING = Guard("delivering spans")


class OutboxExporter(SpanExporter):
    """This exporter takes any program's SDK spans, masks their secrets, and stores them for a destination."""

    def __init__(self, settings: Settings) -> None:
        self._warn = OnceAMinute(_log.warning)
        self._scrubber = Scrubber(policy_from(settings))
        self._options = options_from(settings, Level.NONE)
        self._level = settings.content if settings.content_is_chosen else None
        self._destination = Destination(
            settings,
            warn=self._warn,
            prepare_thread=_prepare_sender_thread,
            busy_seconds=_LOCK_TIMEOUT_SECONDS,
            backlog_limit=_BACKLOG_LIMIT,
            deduplicate=False,
        )
        self._archive = ProgramArchive(settings, OnceAMinute(_log.warning))
        self._paused_until: float | None = None
        self._is_shut_down = False
        self._is_held = bool(settings.endpoint.problem)
        # With the archive, a user who has named no endpoint may well have no backend, and that is no fault.
        is_optional = settings.archive_days and not settings.endpoint_is_chosen and not self._is_held
        self._optional_endpoint = settings.endpoint if is_optional else None
        # This process has spans to see off. A forked child has none until it has ended one.
        self._sending_pid: int | None = None

        let_signals_through_the_sdk()
        import_transport(settings.endpoint)
        if not is_sdk_disabled(os.environ):
            self._sending_pid = os.getpid()
            self._destination.sender.wake()  # An earlier run may have left spans.

    def processor(self) -> SpanProcessor:
        """Return a processor that hands over each span as it ends.

        A BatchSpanProcessor would drop spans in a burst, and lose them in a crash.
        """
        return _FlushingSpanProcessor(self, self._options)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        with _STORING:
            if run_shielded(lambda: self._export(spans)):
                return SpanExportResult.SUCCESS
        return SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Deliver what waits now, and return whether that is done. Give up at once if the backend is down."""
        timeout = timeout_millis / 1000
        with _FLUSHING:
            return bool(run_shielded(lambda: self._flush(timeout), min(timeout + WAIT_SECONDS, threading.TIMEOUT_MAX)))
        return False

    def shutdown(self) -> None:
        with _FLUSHING:
            run_shielded(self._shut_down)

    def _export(self, spans: Sequence[ReadableSpan]) -> bool:
        self._sending_pid = os.getpid()
        # An instrumented sqlite3 would make a span of each write.
        token = context.attach(context.set_value(_SUPPRESS_INSTRUMENTATION, True))
        try:
            scrubbed, encoded = self._encode(spans)
            is_stored = self._store(encoded)
            with _ARCHIVING:
                self._archive.add(scrubbed)
            return is_stored and len(encoded) == len(spans)
        finally:
            context.detach(token)

    def _flush(self, timeout: float) -> bool:
        if self._sending_pid != os.getpid():
            return True

        is_stored = self._store_backlog()
        sender = self._destination.sender
        try:
            if self._is_shut_down:
                return is_stored and not self._destination.outbox.has_waiting()
            if sender.problem:
                # An old failure must not count as the result of this attempt.
                sender.problem = ""
                sender.try_again_now()
            # The other workers of a server may keep the outbox from ever being empty.
            is_drained = sender.drain(timeout, stall_timeout=0, up_to=self._destination.outbox.newest_batch_id())
        except (OutboxError, RuntimeError):
            return False
        return is_stored and is_drained

    def _store_backlog(self) -> bool:
        """Write what waits in memory, even during a pause. Return whether the outbox has all of it."""
        self._paused_until = None
        is_stored = self._store([])
        self._archive.flush()
        return is_stored

    def _shut_down(self) -> None:
        if self._is_shut_down or self._sending_pid != os.getpid():
            return

        deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
        if self._optional_endpoint is not None and not is_listening(self._optional_endpoint):
            self._store_backlog()
            self._destination.drop_backlog()
        elif self._flush(_EXIT_TIMEOUT_SECONDS):
            # A request with another process's spans may be under way. Cut off, it would be sent twice.
            self._destination.sender.stop(max(deadline - time.monotonic(), 0))
        else:
            self._destination.drop_backlog()
            self._tell_what_waits()
        self._is_shut_down = True
        self._archive.close()
        with suppress(RuntimeError):  # No thread can start while the interpreter exits.
            self._destination.close()

    def _encode(self, spans: Sequence[ReadableSpan]) -> tuple[list[ReadableSpan], list[EncodedSpan]]:
        """Return the spans that can be sent, scrubbed, and their encoded form."""
        try:
            scrubbed = [self._scrubber.scrub(span, chosen_level() or self._level) for span in spans]
            return scrubbed, spans_in(encode_spans(scrubbed).SerializeToString())
        except Exception as error:
            if len(spans) == 1:
                self._destination.count_dropped(1, f"could not be encoded ({type(error).__name__})")
                return [], []

        # One bad span must not cost the others.
        scrubbed = []
        encoded = []
        for span in spans:
            its_scrubbed, its_encoded = self._encode([span])
            scrubbed += its_scrubbed
            encoded += its_encoded
        return scrubbed, encoded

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
                remedy = "The next run or `otel-bridge flush` delivers them."
                if self._is_held:
                    remedy = f"Correct that variable, then run `otel-bridge flush --from {outbox.destination}`."
                _log.warning("%d spans wait on disk for %s. %s", waiting, outbox.destination, remedy)


class DurableSpanExporter(OutboxExporter):
    """A span is on disk when `export` returns, and stays there until the backend has accepted it.

    Attach it with `provider.add_span_processor(DurableSpanExporter().processor())`. Without an `endpoint`, that and
    all other settings come from the environment and config.toml. Secrets are masked in every span.
    """

    def __init__(self, endpoint: str | None = None) -> None:
        for warning in variable_warnings(os.environ):
            _log.warning(warning)
        super().__init__(load_settings(endpoint=endpoint))


class _FlushingSpanProcessor(SimpleSpanProcessor):
    """Unlike the SDK's own, this processor passes `force_flush` on, and lets a signal handler's exception through.

    It also counts the model calls of other tracers towards the round that they end in.
    """

    def __init__(self, exporter: SpanExporter, options: Options) -> None:
        super().__init__(exporter)
        self._options = options
        self._has_shut_down = False

    def on_end(self, span: ReadableSpan) -> None:
        if self._has_shut_down:
            super().on_end(span)  # It warns that the span comes too late.
        elif span.context.trace_flags.sampled:
            try:
                self.span_exporter.export((span,))
            finally:
                with _COUNTING:
                    count_span_of_other_tracer(span, self._options)

    def shutdown(self) -> None:
        self._has_shut_down = True
        super().shutdown()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self.span_exporter.force_flush(timeout_millis)


def _prepare_sender_thread() -> None:
    """Keep this thread from being traced, or an instrumented urllib or gRPC would make a span of each delivery."""
    context.attach(context.set_value(_SUPPRESS_INSTRUMENTATION, True))
    mark_own_thread()
