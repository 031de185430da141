"""This module remembers the content level that was passed to `configure`.

That level also binds an exporter which the program attached to its own provider, before the call or after it.
"""

from otel_bridge.privacy.level import Level

_level: Level | None = None


def choose_level(level: Level) -> None:
    global _level
    _level = level


def chosen_level() -> Level | None:
    """Return the level that was last passed to `configure`, or None if it was never given one."""
    return _level
