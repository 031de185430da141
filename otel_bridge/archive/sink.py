"""Live tracing writes to the archive through this sink of the pipeline."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from otel_bridge.archive.chunks import Chunk, encode_chunks
from otel_bridge.archive.database import BUSY_SECONDS, ArchiveBusy, ArchiveError, ArchiveFile
from otel_bridge.archive.policy import archive_policy, masked_resource
from otel_bridge.archive.terms import Terms, terms_of
from otel_bridge.archive.tidying import tidy
from otel_bridge.archive.writing import ArchiveWriter
from otel_bridge.model.span import Span
from otel_bridge.pipeline.backlog import Backlog
from otel_bridge.settings.load import ArchiveLimits, Settings

_BACKLOG_LIMIT = 10_000  # These are chunks, which mostly hold a span or two of about 400 bytes each.
_TIDY_SECONDS = 3600.0
_TIDY_BYTES = 4 * 1024 * 1024  # The file passes its cap by no more than this.
# After a failed write, the file is left alone for several times as long as the attempt took, and at least a second.
_PAUSE_FACTOR = 5
_MIN_PAUSE_SECONDS = 1.0


class LiveArchive:
    """A process appends the chunks of all its sessions here. No method raises, since the archive is a convenience.

    Chunks that cannot be stored wait in memory for a later call. `warn` is told of all that is not merely a lock.
    """

    def __init__(self, state: Path, warn: Callable[[str], None], busy_seconds: float = BUSY_SECONDS) -> None:
        self._writer = ArchiveWriter(ArchiveFile(state, busy_seconds))
        self._warn = warn
        self._backlog: Backlog[tuple[Chunk, Terms]] = Backlog(_BACKLOG_LIMIT, self._tell_of_loss)
        self._superseded: list[bytes] = []
        self._limits: ArchiveLimits | None = None  # of the session that was heard from last
        self._problem = "it is not written quickly enough"
        self._paused_until = 0.0
        self._tidy_at = 0.0
        self._bytes_since_tidying = 0

    def keep(self, chunks: Sequence[tuple[Chunk, Terms]], limits: ArchiveLimits) -> None:
        """Keep chunks for the next `store`, without touching the disk."""
        self._limits = limits
        self._backlog.keep(chunks)

    def rule_out(self, span_ids: Sequence[bytes]) -> None:
        """Have the next `store` note spans that a history file would give for work which has a live span already."""
        if len(self._superseded) < _BACKLOG_LIMIT:
            self._superseded += span_ids

    def store(self) -> bool:
        """Store the chunks that are kept, and tidy now and then. Return whether none is left in memory."""
        started = time.monotonic()
        if (self._backlog or self._superseded) and started >= self._paused_until:
            try:
                if self._superseded:
                    self._writer.rule_out(self._superseded)
                    self._superseded = []
                self._backlog.store((), self._append)
                self._tidy_if_due()
            except ArchiveError as error:
                now = time.monotonic()
                self._paused_until = now + max(_MIN_PAUSE_SECONDS, (now - started) * _PAUSE_FACTOR)
                self._problem = str(error)
                if not isinstance(error, ArchiveBusy):
                    self._warn(f"otel_bridge cannot add to its archive: {error}.")
        return not self._backlog

    def flush(self) -> bool:
        """Do as `store` does, but also during a pause, and with the usual time limit for a lock."""
        if not self._backlog and not self._superseded:
            return True
        self._paused_until = 0.0
        with self._writer.file.waiting_up_to(BUSY_SECONDS):
            return self.store()

    def close(self) -> None:
        """Store what is left, or tell of its loss."""
        if not self.flush():
            self._tell_of_loss(len(self._backlog.take()))
        self._writer.file.close()

    def _append(self, chunks: list[tuple[Chunk, Terms]]) -> None:
        self._writer.add_live(chunks)
        self._bytes_since_tidying += sum(len(chunk.spans) + len(chunk.texts) for chunk, _ in chunks)

    def _tidy_if_due(self) -> None:
        is_due = time.monotonic() >= self._tidy_at or self._bytes_since_tidying >= _TIDY_BYTES
        if is_due and self._limits is not None:
            tidy(self._writer.file, self._limits)
            self._tidy_at = time.monotonic() + _TIDY_SECONDS
            self._bytes_since_tidying = 0

    def _tell_of_loss(self, _: int) -> None:
        self._warn(f"otel_bridge has left spans out of its archive, but not out of delivery: {self._problem}.")


class ArchiveSink:
    """Hands the spans of one session to the archive, if its settings keep any. It never holds up another sink."""

    def __init__(self, settings: Settings, archive: LiveArchive, directory: str | None) -> None:
        """`directory` is the session's working directory, or None for the spans that a program exports itself."""
        self.policy = archive_policy(settings)
        self._archive = archive
        self._terms = terms_of(settings, directory)
        self._limits = settings.archive_limits
        self._resource = masked_resource(settings.resource_attributes, self.policy)

    def write(self, spans: list[Span]) -> None:
        self.write_later(spans)
        self._archive.store()

    def write_later(self, spans: list[Span]) -> None:
        """Keep the spans without touching the disk. Another thread then calls `LiveArchive.store`."""
        if spans and self._terms.days:
            chunks = encode_chunks(spans, self._resource)
            self._archive.keep([(chunk, self._terms) for chunk in chunks], self._limits)
