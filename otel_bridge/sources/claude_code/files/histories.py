"""Claude Code keeps its history in several places, depending on its version and on the app that runs it."""

import os
from pathlib import Path

from otel_bridge.sources.claude_code.files.paths import configured_folders

_DESKTOP_STORES = ("local-agent-mode-sessions", "claude-code-sessions")
# Each task has its own configuration folder, at ACCOUNT/ORGANISATION/TASK or ACCOUNT/ORGANISATION/agent/TASK.
_DESKTOP_TASKS = ("*/*/*/.claude/projects", "*/*/agent/*/.claude/projects")


def history_folders() -> list[Path]:
    """Return the folders of projects: those of the CLI, which need not exist, and those of the desktop app."""
    home = Path.home()
    user_config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    folders = configured_folders() or [home / ".claude", user_config / "claude", home / ".config" / "claude"]
    histories = [folder / "projects" for folder in folders]
    for app in _desktop_folders(home, user_config):
        for store in _DESKTOP_STORES:
            for pattern in _DESKTOP_TASKS:
                histories += sorted((app / store).glob(pattern))
    return list(dict.fromkeys(histories))


def _desktop_folders(home: Path, user_config: Path) -> list[Path]:
    """Return the app's data folders on macOS, on Linux, on Windows, and for the package from the Microsoft Store."""
    roaming = Path(os.environ.get("APPDATA") or home / "AppData" / "Roaming")
    local = Path(os.environ.get("LOCALAPPDATA") or home / "AppData" / "Local")
    packaged = sorted(local.glob("Packages/Claude_*/LocalCache/Roaming"))
    return [parent / "Claude" for parent in (home / "Library" / "Application Support", user_config, roaming, *packaged)]
