"""This keeps the list of the files that `install` has written to, so that `status` and `uninstall` find them.

In `installed.json`, the key `files` has those of the agent that needs no name, and `agents` has the others by name.
"""

import json
from pathlib import Path

from otel_bridge.hook.launcher.spooling import UNNAMED_AGENT
from otel_bridge.settings.text_files import write_atomically

_FILE = "installed.json"
_VERSION = 1


def installed_files(state: Path) -> dict[str, list[Path]]:
    """Return the files by agent. An agent that has none is left out."""
    try:
        saved = json.loads((state / _FILE).read_bytes())
        if saved["version"] != _VERSION:
            return {}
        by_agent = {UNNAMED_AGENT: saved["files"], **saved.get("agents", {})}
        return {agent: list(map(Path, paths)) for agent, paths in by_agent.items() if paths}
    except (OSError, ValueError, TypeError, LookupError):
        return {}


def note_installed(state: Path, agent: str, path: Path, *, is_installed: bool) -> None:
    """Add a file to the list, or take it off."""
    files = installed_files(state)
    paths = files.setdefault(agent, [])
    if is_installed == (path in paths):
        return
    if is_installed:
        paths.append(path)
    else:
        paths.remove(path)
    by_agent = {name: list(map(str, paths)) for name, paths in files.items() if paths}
    unnamed = by_agent.pop(UNNAMED_AGENT, [])
    saved = {"version": _VERSION, "files": unnamed, "agents": by_agent}
    write_atomically(state / _FILE, json.dumps(saved).encode(), 0o600)
