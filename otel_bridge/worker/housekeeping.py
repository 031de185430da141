"""This deletes the files in the state folder that nothing will read again."""

import time
from contextlib import suppress
from pathlib import Path

from otel_bridge.hook.launcher.spooling import DROPPED_EVENTS

_HOUR = 3600
DAY = 24 * _HOUR
_MONTH = 30 * DAY  # after which agents delete their own histories

# Each pattern has the seconds for which such a file is kept after its last change.
_LIFETIMES = {
    "sessions/*.idle": _MONTH,
    "cursors/*": _MONTH,
    "outbox-damaged-*": _MONTH,
    "endpoints/*": _MONTH,  # whose spans nobody has sent or discarded
    DROPPED_EVENTS: _MONTH,
    # The rest are left behind only by a process that was killed.
    "traces/*": 2 * DAY,
    "spool/.*": _HOUR,
    "sessions/.*": _HOUR,
    "endpoints/.*": _HOUR,
}


def clean_up(state: Path) -> None:
    for pattern, seconds in _LIFETIMES.items():
        for path in state.glob(pattern):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - seconds:
                    path.unlink()
