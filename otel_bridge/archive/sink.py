"""Live tracing writes to the archive through this sink of the pipeline."""

from collections.abc import Callable

from otel_bridge.archive.chunks import encode_chunks
from otel_bridge.archive.database import ArchiveError
from otel_bridge.archive.writing import ArchiveWriter
from otel_bridge.model.span import Span
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import Settings


def archive_writer(settings: Settings) -> ArchiveWriter | None:
    """Return a writer with the limits in these settings, or None if they turn the archive off."""
    if not settings.archive_days:
        return None
    return ArchiveWriter(settings.state, settings.archive_days, settings.archive_mb)


def archive_policy(settings: Settings) -> ContentPolicy:
    """Return the policy for the archive, which holds masked one-line summaries whatever the content level is."""
    return ContentPolicy(Level.SUMMARY, settings.mask)


def keeps_text(settings: Settings) -> bool:
    """Say whether summaries stay in the archive for as long as their spans do."""
    return settings.content is not Level.NONE


class ArchiveSink:
    """Appends spans to the archive. A failure is told to `warn`, and holds up no other sink."""

    def __init__(self, writer: ArchiveWriter, settings: Settings, warn: Callable[[str], None]) -> None:
        self.policy = archive_policy(settings)
        self._writer = writer
        self._keeps_text = keeps_text(settings)
        self._warn = warn

    def write(self, spans: list[Span]) -> None:
        if not spans:
            return
        try:
            self._writer.add_live(encode_chunks(spans), keeps_text=self._keeps_text)
        except ArchiveError as error:
            self._warn(f"spans are left out of the archive: {error}")
