"""The archive has a content policy of its own. A view that reads no file is spared loading it."""

from collections.abc import Mapping

from otel_bridge.model.span import ResourceAttributes, as_resource
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import Settings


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
