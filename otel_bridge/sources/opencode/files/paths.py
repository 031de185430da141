"""This module knows where OpenCode keeps its files. It uses the XDG folders on every system, Windows included.

opencode/                                  in ~/.local/share
    opencode.db                            all sessions; a development build has opencode-CHANNEL.db
    storage/session/PROJECT/SESSION.json   these three are from version 1.1 and before
    storage/message/SESSION/MESSAGE.json
    storage/part/MESSAGE/PART.json
    auth.json, log/, snapshot/, ...        never read
"""

import os
import re
from pathlib import Path

DATABASE_VARIABLE = "OPENCODE_DB"

_DATABASE_NAME = re.compile(r"opencode(?:-[\w.-]+)?\.db")
_ENTRY = re.compile(r"#ses[\w-]*$")
_OTHER_DATA = frozenset(
    {"auth.json", "mcp-auth.json", "bin", "log", "plans", "project", "repos", "snapshot", "tool-output", "worktree"}
)


def data_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "opencode"


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "opencode"


def database_paths(folder: Path, chosen: str) -> list[Path]:
    """Return the databases of a data folder, which need not exist. `chosen` is the value of OPENCODE_DB."""
    paths = [folder / "opencode.db", *sorted(folder.glob("opencode-*.db"))]
    if chosen:
        paths.insert(0, folder / chosen)  # An absolute path replaces the folder.
    return list(dict.fromkeys(paths))


def history_paths() -> list[Path]:
    """Return the stores of this user. The files of old versions stay after they were moved into a database."""
    folder = data_folder()
    return [*database_paths(folder, os.environ.get(DATABASE_VARIABLE, "")), folder / "storage" / "session"]


def has_database_name(path: str) -> bool:
    return path.endswith(".db") and _DATABASE_NAME.fullmatch(os.path.basename(path)) is not None


def is_database_entry(path: str) -> bool:
    return "#ses" in path and _ENTRY.search(path) is not None


def storage_of(path: str) -> str | None:
    """Return the storage folder if this is the file of a session in one."""
    if not path.endswith(".json") or not os.path.basename(path).startswith("ses_"):
        return None
    sessions = Path(os.path.abspath(path)).parent.parent
    return str(sessions.parent) if sessions.name == "session" else None


def is_no_session(path: str) -> bool:
    """Say whether OpenCode keeps this for another purpose, or it is read only on behalf of a session."""
    folder, name = os.path.split(path)
    if name in _OTHER_DATA and (os.path.isfile(f"{folder or '.'}/opencode.db") or _is_storage(f"{folder}/storage")):
        return True
    return name != "session" and folder.endswith("storage") and _is_storage(folder)


def _is_storage(folder: str) -> bool:
    return all(os.path.isdir(os.path.join(folder, name)) for name in ("session", "message", "part"))
