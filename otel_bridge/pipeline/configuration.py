"""Settings become a content policy and an assembler's options here, and nowhere else."""

from typing import TYPE_CHECKING

from otel_bridge.assembly.assembler import Options
from otel_bridge.files.repositories import find_repository
from otel_bridge.model import names
from otel_bridge.model.prices import PriceList
from otel_bridge.model.viewers import Viewer, ViewerMapping
from otel_bridge.pipeline.price_cache import CachedLibrary
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level

if TYPE_CHECKING:
    from otel_bridge.settings.load import Settings


def policy_from(settings: "Settings", level: Level | None = None) -> ContentPolicy:
    """Return the content policy of these settings. A sink or a view with a level of its own passes it as `level`."""
    viewer = None
    if settings.viewer is not Viewer.NONE:
        viewer = ViewerMapping(settings.viewer, settings.resource_attributes.get(names.USER_NAME, ""))
    level = level or settings.content
    return ContentPolicy(level, settings.mask, cache_write_name=settings.cache_write_name, viewer=viewer)


def options_from(settings: "Settings", level: Level | None = None) -> Options:
    """Return the options for an assembler. `level` must be the highest level of the sinks that get its spans."""
    return Options(
        find_repository=find_repository,
        level=level or settings.content,
        zone=settings.zone,
        stall_ms=settings.stall_ms,
        inherit_traceparent=settings.inherit_traceparent,
        price_list=PriceList(settings.prices, CachedLibrary(settings.cache)),
    )


def options_without_settings(level: Level) -> Options:
    """Return the options for an assembler inside another program, which must not wait for settings or prices."""
    return Options(level=level, prices=False)
