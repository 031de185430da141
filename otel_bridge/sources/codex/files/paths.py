"""This module knows where Codex keeps its files, and how it names them."""

import os
import re
from datetime import date, timedelta
from pathlib import Path

HOME_VARIABLE = "CODEX_HOME"
SESSIONS = "sessions"
ARCHIVED_SESSIONS = "archived_sessions"

# After a revert, a thread's next file has another id at its end.
_ROLLOUT_NAME = re.compile(
    r"rollout-\d{4}-\d\d-\d\dT[\d-]{8}-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})(?:_[0-9a-f-]+)?\.jsonl(?:\.zst)?"
)


def codex_home() -> Path:
    return Path(os.environ.get(HOME_VARIABLE) or Path.home() / ".codex").expanduser()


def thread_of_path(path: str) -> str | None:
    """Return the thread that a file is named after, or None if that is not the name of a rollout."""
    match = _ROLLOUT_NAME.fullmatch(os.path.basename(path))
    return None if match is None else match[1]


def folders_since(rollout: str) -> list[Path]:
    """Return a rollout's folder, and those of the later days on which it was written. Its subagents lie in them."""
    folder = Path(rollout).absolute().parent
    try:
        first_day = date(*map(int, folder.parts[-3:]))
        last_day = date.fromtimestamp(os.stat(rollout).st_mtime)
    except (TypeError, ValueError, OverflowError, OSError):
        return [folder]
    later_days = (first_day + timedelta(days) for days in range(1, (last_day - first_day).days + 2))
    return [folder, *(folder.parents[2] / f"{day:%Y/%m/%d}" for day in later_days)]
