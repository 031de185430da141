"""The way out for a program that runs on: spans in, and the outbox and a background sender do the rest."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from otel_bridge.delivery.background import LONGEST_PAUSE, BackgroundSender
from otel_bridge.delivery.database import BUSY_SECONDS, OutboxError
from otel_bridge.delivery.otlp import Resources
from otel_bridge.delivery.outbox import Outbox, OutboxFull
from otel_bridge.delivery.protobuf import EncodedSpan, Encoder
from otel_bridge.model.span import Span
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.settings.load import Settings

UNWRITABLE = "the outbox could not be written"  # a reason for dropping spans


class Dispatch:
    def __init__(
        self,
        settings: Settings,
        longest_pause: float = LONGEST_PAUSE,
        *,
        prepare_thread: Callable[[], None] = lambda: None,
        busy_seconds: float = BUSY_SECONDS,
    ) -> None:
        self.policy = ContentPolicy(settings.content, settings.mask, cache_write_name=settings.cache_write_name)
        self.outbox = Outbox(settings.state, settings.endpoint.name, settings.max_disk_mb, busy_seconds)
        self.sender = BackgroundSender(self.outbox, settings.endpoint, longest_pause, prepare_thread)
        self._encoder = Encoder(Resources(settings.service_name, settings.resource_attributes))
        self._uncounted: Counter[str] = Counter()

    def submit(self, spans: Iterable[Span]) -> None:
        """Apply the content policy and store what is new. At the disk cap, spans are dropped and counted.

        Raises OutboxError if the disk fails. Nothing is stored then, and the same spans may be submitted again.
        """
        self.store([self._encoder.encode(self.policy.apply(span)) for span in spans])

    def store(self, spans: Sequence[EncodedSpan], *, remember: bool = True) -> bool:
        """Returns False if the spans were dropped at the disk cap."""
        try:
            if self.outbox.add(spans, deduplicate=remember):
                self.sender.wake()
        except OutboxFull as error:
            self.count_dropped(len(spans), str(error))
            self.sender.wake()
            return False
        self._write_counts()
        return True

    def count_dropped(self, spans: int, reason: str) -> None:
        """For spans that the caller cannot offer again. On a full disk, the count is written once there is room."""
        self.count_dropped_later(spans, reason)
        self._write_counts()

    def count_dropped_later(self, spans: int, reason: str) -> None:
        """Does not wait for the disk. The count is written with the next spans, or at the close."""
        self._uncounted[reason] += spans

    def close(self, timeout: float = 0) -> None:
        """Try for up to `timeout` seconds to deliver. What is left stays in the outbox."""
        with suppress(OutboxError):
            self.sender.drain(timeout, stall_timeout=0)
        self.sender.stop()
        self._write_counts()
        self.outbox.close()

    def _write_counts(self) -> None:
        for reason in list(self._uncounted):
            spans = self._uncounted.pop(reason, 0)
            try:
                self.outbox.count_dropped(spans, reason)
            except OutboxError:
                self._uncounted[reason] += spans
