"""Deletes the files in the state folder that nothing will read again."""

import time
from contextlib import suppress
from pathlib import Path

from otel_bridge.hook.launcher.spooling import DROPPED_EVENTS

DAY = 86_400
# Claude Code deletes transcripts after 30 days.
_STALE = (("sessions", "*.idle", 30 * DAY), ("cursors", "*", 30 * DAY), ("traces", "*", 2 * DAY))
_LEFTOVERS = (
    *(("spool", ".*", 3600), ("sessions", ".*", 3600)),
    *((".", "outbox-damaged-*", 30 * DAY), (".", DROPPED_EVENTS, 30 * DAY)),
)


def clean_up(state: Path) -> None:
    for folder, pattern, seconds in (*_STALE, *_LEFTOVERS):
        for path in (state / folder).glob(pattern):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - seconds:
                    path.unlink()
