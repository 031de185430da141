"""The archive has a content policy of its own. A view that reads no file is spared loading it."""

import time
from collections.abc import Mapping

from otel_bridge.archive.terms import DAY, TEXT_DAYS, terms_of
from otel_bridge.model.span import ResourceAttributes, Span, as_resource
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import Settings


def archive_policy(settings: Settings) -> ContentPolicy:
    """Return the policy for the archive, which holds masked one-line summaries whatever the content level is."""
    return ContentPolicy(Level.SUMMARY, settings.mask)


class ExpiringPolicy(ContentPolicy):
    """This is the archive's policy for an import. It masks no summary that is too old to be stored anyway."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(Level.SUMMARY, settings.mask)
        # A chunk keeps its text by the end of its last span, so its first ones need a margin.
        self.oldest_text_ns = 0 if terms_of(settings, None).keeps_text else time.time_ns() - (TEXT_DAYS + 7) * DAY

    def _completed(self, stripped: Span, original: Span) -> Span:
        return stripped if stripped.end_ns < self.oldest_text_ns else super()._completed(stripped, original)


def assembly_level(settings: Settings) -> Level:
    """Return the level at which a session must be assembled, so that both its backend and the archive are served."""
    if settings.archive_days and settings.content is Level.NONE:
        return Level.SUMMARY
    return settings.content


def masked_resource(attributes: Mapping[str, str], policy: ContentPolicy) -> ResourceAttributes:
    """Return configured resource attributes as the archive keeps them, so that the views can group by them."""
    return policy.clean_resource(as_resource(dict(attributes)))
