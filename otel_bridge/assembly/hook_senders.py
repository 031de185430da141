"""This module tells from a hook's payload which agent sent it.

Many agents have taken over one shape of payload. Some run the hooks in another's settings, and users copy hook lines
between them. So neither the hook's line nor the shape says whose event it is. The signs here do.
"""

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from otel_bridge.assembly.fields import text


class Sender(NamedTuple):
    """Names an agent that runs hooks."""

    title: str  # as in messages
    name: str = ""  # as in `--agent`; empty for an agent that cannot be traced


_CODEX = Sender("Codex", "codex")
_GEMINI = Sender("Gemini CLI", "gemini-cli")
_GEMINI_EVENTS = ("BeforeAgent", "AfterAgent", "BeforeModel", "AfterModel", "BeforeTool", "AfterTool", "PreCompress")
# These agents keep their transcripts below a folder of this name.
_BY_FOLDER = {
    ".cursor": Sender("Cursor"),
    ".copilot": Sender("GitHub Copilot"),
    "GitHub.copilot-chat": Sender("GitHub Copilot"),
    ".factory": Sender("Factory Droid"),
    ".qwen": Sender("Qwen Code"),
}


def sender_of(payload: Mapping[str, Any]) -> Sender | None:
    """Return the agent whose signs a payload has, or None. Claude Code's have none, since the others copy it."""
    if "cursor_version" in payload:
        return Sender("Cursor")
    transcript = PureWindowsPath(text(payload, "transcript_path"))  # This kind of path takes both separators.
    for folder in transcript.parts:
        if folder in _BY_FOLDER:
            return _BY_FOLDER[folder]
    if transcript.name.startswith("rollout-") or ("turn_id" in payload and "model" in payload):
        return _CODEX
    if transcript.match("chats/session-*.json*") or text(payload, "hook_event_name") in _GEMINI_EVENTS:
        return _GEMINI
    return None
