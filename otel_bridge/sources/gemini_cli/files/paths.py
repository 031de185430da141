"""This module knows where Gemini CLI keeps its files. It goes by paths, and opens none.

~/.gemini/tmp/PROJECT/.project_root                     the working directory
~/.gemini/tmp/PROJECT/chats/session-TIME-ID.jsonl       a session; `.json` up to version 0.38
~/.gemini/tmp/PROJECT/chats/SESSION_ID/AGENT_ID.jsonl   a subagent
"""

import os
import re
from pathlib import Path

HOME_VARIABLE = "GEMINI_CLI_HOME"  # It stands in for the home folder, so `.gemini` is within it.
PROJECT_ROOT = ".project_root"
PROJECT_LIST = "projects.json"

_CHATS = "chats"
_SESSION_FILE = re.compile(r"(?P<project>.*)[\\/]chats[\\/](?:session-[^\\/]*|(?P<parent>[^\\/]+)[\\/][^\\/]+)\.jsonl?")
_IN_PROJECT_FOLDER = re.compile(r"[\\/]\.gemini[\\/]tmp[\\/][^\\/]+[\\/](?!chats$)[^\\/]+$")
_SUBAGENT_IN_HISTORY = re.compile(r"\.gemini[\\/]tmp[\\/][^\\/]+[\\/]chats[\\/][^\\/]+[\\/][^\\/]+\.jsonl$")
# In a copy of the history, these are known by the folder `chats` beside them.
_BESIDE_CHATS = (PROJECT_ROOT, "logs.json", "shell_history", "tool-outputs", "checkpoints")


def gemini_folder() -> Path:
    return Path(os.environ.get(HOME_VARIABLE) or Path.home()) / ".gemini"


def history_folders() -> list[Path]:
    """Return the folder of projects, and the one that the CLI uses in the sandbox of macOS if that exists."""
    folder = gemini_folder()
    sandboxed = folder.parent / ".cache" / ".gemini" / "tmp"
    return [folder / "tmp", sandboxed] if sandboxed.exists() else [folder / "tmp"]


def project_folder_of(path: str) -> str | None:
    """Return the project's folder if the path is that of a session or a subagent in a history."""
    match = _match(path)
    return match["project"] if match else None


def parent_session_of(path: str) -> str | None:
    """Return the id of the session in whose folder a subagent's file lies."""
    match = _match(path)
    return match["parent"] if match else None


def is_subagent_in_history(path: str) -> bool:
    """Say whether a file lies where only Gemini CLI writes, in the folder of a session."""
    return _SUBAGENT_IN_HISTORY.search(path) is not None


def agent_id_of(path: str) -> str:
    return os.path.basename(path).partition(".")[0]


def subagents_folder(session_path: str, session_id: str) -> str:
    return os.path.join(os.path.dirname(session_path), os.path.basename(session_id))


def is_no_session(path: str) -> bool:
    """Say whether this is one of the other files and folders in a history, such as what the user has typed."""
    folder, name = os.path.split(path)
    if name in _BESIDE_CHATS:
        return os.path.isdir(os.path.join(folder, _CHATS)) or os.path.isfile(os.path.join(folder, PROJECT_ROOT))
    if name == PROJECT_LIST:
        return os.path.isdir(os.path.join(folder, "tmp"))
    return ".gemini" in path and _IN_PROJECT_FOLDER.search(path) is not None


def _match(path: str) -> re.Match[str] | None:
    # Qwen Code began as a fork, and has the same layout.
    if _CHATS not in path or ".qwen" in path:
        return None
    return _SESSION_FILE.fullmatch(path)
