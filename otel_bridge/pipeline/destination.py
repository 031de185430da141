"""A long-running program sends spans through a destination: they go to the outbox, and a thread delivers them."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from otel_bridge.delivery.background import LONGEST_PAUSE, BackgroundSender
from otel_bridge.delivery.database import BUSY_SECONDS, OutboxError
from otel_bridge.delivery.otlp import Resources
from otel_bridge.delivery.outbox import Outbox, OutboxFull
from otel_bridge.delivery.protobuf import EncodedSpan, Encoder
from otel_bridge.model.span import Span
from otel_bridge.pipeline.backlog import Backlog
from otel_bridge.pipeline.configuration import policy_from
from otel_bridge.settings.load import Settings

# This is the reason under which spans are counted when they are dropped from the backlog.
UNWRITABLE = "the outbox could not be written"
# These are the spans of some thousand rounds.
_BACKLOG_LIMIT = 20_000


class Destination:
    """A destination joins one backend's outbox, its background sender, and a backlog for when the disk fails.

    Threads may share it, and so may sessions whose content settings differ. Every span that it drops is counted in
    the outbox's balance.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        warn: Callable[[str], None] = lambda message: None,
        longest_pause: float = LONGEST_PAUSE,
        prepare_thread: Callable[[], None] = lambda: None,
        busy_seconds: float = BUSY_SECONDS,
        backlog_limit: int = _BACKLOG_LIMIT,
        deduplicate: bool = True,
    ) -> None:
        """`warn` is told of every loss. Spans with random ids never come twice, and need no `deduplicate`."""
        endpoint = settings.endpoint
        self.outbox = Outbox(settings.state, endpoint.name, settings.max_disk_mb, busy_seconds, warn, endpoint.account)
        self.sender = BackgroundSender(self.outbox, endpoint, longest_pause, prepare_thread)
        self.backlog: Backlog[EncodedSpan] = Backlog(backlog_limit, lambda count: self.count_dropped(count, UNWRITABLE))
        self._warn = warn
        self._deduplicate = deduplicate
        self._unwritten_drops: Counter[str] = Counter()

    def store(self, spans: Sequence[EncodedSpan] = ()) -> bool:
        """Store the backlog and these spans. Return False if they were dropped, because the outbox is at its cap.

        If the disk fails, the spans join the backlog and OutboxError is raised.
        """
        is_stored = True

        def write(batch: list[EncodedSpan]) -> None:
            nonlocal is_stored
            try:
                self.outbox.add(batch, deduplicate=self._deduplicate)
            except OutboxFull as error:
                self.count_dropped(len(batch), str(error))
                is_stored = False
            self.sender.wake()

        self.backlog.store(spans, write)
        self._write_drops()
        return is_stored

    def count_dropped(self, count: int, reason: str) -> None:
        """Count spans as lost without waiting for the disk. The count is written by the next `store` or by `close`."""
        if count:
            self._unwritten_drops[reason] += count
            self._warn(f"otel_bridge is dropping spans: {reason}.")

    def drop_backlog(self) -> None:
        """Count the spans that are still in memory as lost, since the program is about to end."""
        self.count_dropped(len(self.backlog.take()), UNWRITABLE)

    def close(self, timeout: float = 0) -> None:
        """Try for up to `timeout` seconds to deliver. What is left stays in the outbox.

        The backlog is left alone, since a program with a journal makes those spans again. Any other program calls
        `drop_backlog` first.
        """
        with suppress(OutboxError):
            self.sender.drain(timeout, stall_timeout=0)
        self.sender.stop()
        self._write_drops()
        self.outbox.close()

    def _write_drops(self) -> None:
        for reason in list(self._unwritten_drops):
            count = self._unwritten_drops.pop(reason, 0)
            try:
                self.outbox.count_dropped(count, reason)
            except OutboxError:
                self._unwritten_drops[reason] += count


class OutboxSink:
    """This sink encodes spans with the resource attributes of its settings, and stores them for a destination."""

    def __init__(self, settings: Settings, destination: Destination) -> None:
        self.policy = policy_from(settings)
        self._destination = destination
        self._encoder = Encoder(Resources(settings.service_name, settings.resource_attributes))

    def write(self, spans: list[Span]) -> None:
        """Store the spans. If the disk fails, keep them in the backlog and raise OutboxError."""
        self._destination.store(self._encode(spans))

    def write_later(self, spans: list[Span]) -> None:
        """Put the spans into the backlog without touching the disk. Another thread then calls `Destination.store`.

        An event loop uses it as `CallbackSink(sink.policy, sink.write_later)`.
        """
        self._destination.backlog.keep(self._encode(spans))

    def _encode(self, spans: list[Span]) -> list[EncodedSpan]:
        return list(map(self._encoder.encode, spans))
