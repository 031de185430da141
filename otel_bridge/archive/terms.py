"""The settings of a session decide what the archive keeps of it, and for how long."""

from typing import NamedTuple

from otel_bridge.model.times import HOUR
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import Settings

DAY = 24 * HOUR
TEXT_DAYS = 30  # Claude Code keeps its own transcripts this long.


class Terms(NamedTuple):
    """Says how the chunks of one session are kept."""

    # This is the session's working directory. It is None for the spans of a program, which `import` never sends.
    directory: str | None
    keeps_text: bool  # Without this, the summaries are erased after 30 days.
    days: float
    has_own_days: bool  # Otherwise, a later change of the archive's limit applies to these chunks too.


def terms_of(settings: Settings, directory: str | None) -> Terms:
    """Return the terms for a session with these settings."""
    has_own_days = settings.archive_days != settings.archive_limits.days
    return Terms(directory, settings.content is not Level.NONE, settings.archive_days, has_own_days)
