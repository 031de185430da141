"""The settings of a session decide what the archive keeps of it, and for how long."""

from collections.abc import Mapping
from typing import NamedTuple

from otel_bridge.model.span import ResourceAttributes, as_resource
from otel_bridge.model.times import HOUR
from otel_bridge.privacy.content import ContentPolicy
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


def archive_policy(settings: Settings) -> ContentPolicy:
    """Return the policy for the archive, which holds masked one-line summaries whatever the content level is."""
    return ContentPolicy(Level.SUMMARY, settings.mask)


def assembly_level(settings: Settings) -> Level:
    """Return the level at which a session must be assembled, so that both its backend and the archive are served."""
    if settings.archive_days and settings.content is Level.NONE:
        return Level.SUMMARY
    return settings.content


def masked_resource(attributes: Mapping[str, str], policy: ContentPolicy) -> ResourceAttributes:
    """Return configured resource attributes as the archive keeps them, so that the views can group by them."""
    return policy.clean_resource(as_resource(dict(attributes)))
