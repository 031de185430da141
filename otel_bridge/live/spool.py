"""Reads what hooks have spooled. The format is described where it is written, in `launcher/spooling.py`."""

import json
import os
import re
import shlex
from itertools import pairwise
from pathlib import Path
from typing import Any

from otel_bridge.live.launcher.spooling import DROPPED_EVENTS, MAGIC
from otel_bridge.model.commands import executable_of
from otel_bridge.model.encodings import detect_encoding
from otel_bridge.sources.lenient_json import load
from otel_bridge.sources.loose_fields import text

_RUNNERS = re.compile(
    r"(?:ba|z|da)?sh|python[\d.]*w?|node|bun|deno|npx|tsx|uvx?|pipx|ruby|perl|pwsh|powershell|env|run"
)
_SCRIPT = re.compile(r"[\w.+-]{1,60}\.(?:py|sh|bash|zsh|[cm]?[jt]s|rb|pl|ps1)")


class NoEvent(ValueError):
    """Its message quotes nothing of the file, so it can be shown."""


def waiting(state: Path) -> list[Path]:
    """Oldest first."""
    try:
        return [state / "spool" / name for name in sorted(os.listdir(state / "spool")) if not name.startswith(".")]
    except FileNotFoundError:
        return []


def dropped_events(state: Path) -> tuple[int, int]:
    """How many, and the time of the last."""
    try:
        found = (state / DROPPED_EVENTS).stat()
    except OSError:
        return 0, 0
    return found.st_size, found.st_mtime_ns


def read_spooled(data: bytes) -> dict[str, Any]:
    """As a record of a hook log. Raises ValueError if it is none."""
    head, _, raw = data.partition(b"\0\0")
    magic, *pairs = head.split(b"\0")
    if magic != MAGIC:
        raise NoEvent("not a spool file of this version")
    fields = {name.decode(): value for name, _, value in (pair.partition(b"=") for pair in pairs)}
    encoding, mark = detect_encoding(raw)
    raw = raw[len(mark) :]
    payload = load(raw if encoding == "utf-8" else raw.decode(encoding, "replace").encode())
    if not isinstance(payload, dict) or not (text(payload, "session_id") and text(payload, "hook_event_name")):
        raise NoEvent("not a JSON object with session_id and hook_event_name")
    if "cursor_version" in payload:
        raise NoEvent("from Cursor, which runs Claude Code's hooks too")
    record: dict[str, Any] = {"received_ns": int(fields.get("received_ns", b"")), "payload": payload}
    if (pid := fields.get("pid", b"")).isdigit() and 0 < int(pid) < 2**31:
        record["pid"] = int(pid)
    if fields.get("sdk"):
        record["sdk"] = True
    if traceparent := fields.get("traceparent"):
        record["traceparent"] = traceparent[:200].decode(errors="replace")
    if "end_ns" in fields:
        record["hook"] = _run(fields)
    return record


def hook_name(command: list[str]) -> str:
    """`guard.py` for `uv run "$DIR"/guard.py --strict`. Never an argument, which could be a secret."""
    program = _base(command[0])
    if command[1:2] == ["-c"] and len(command) > 2 and program.endswith("sh"):
        try:
            words = shlex.split(command[2].replace("\\", "/"))
        except ValueError:
            words = []
        program = executable_of(command[2])
        command = words[next((n for n, word in enumerate(words) if _base(word) == program), 0) :]
    if _RUNNERS.fullmatch(program.removesuffix(".exe")):
        for before, word in pairwise(command):
            if _SCRIPT.fullmatch(_base(word)) or (before == "-m" and re.fullmatch(r"[\w.]{1,60}", word)):
                return _base(word)
    return program or "command"


def verdict_of(status: int, output: bytes) -> tuple[str, str]:
    """What the hook decided and why, from its exit status or the JSON that it printed."""
    if status:
        return "block" if status == 2 else "error", ""
    said = load(output.strip().removeprefix(b"\xef\xbb\xbf")) if b"{" in output[:100] else None
    if not isinstance(said, dict):
        return "none", ""
    specific = said.get("hookSpecificOutput")
    specific = specific if isinstance(specific, dict) else {}
    asked = specific.get("decision")
    asked = asked if isinstance(asked, dict) else {}
    if said.get("continue") is False:
        return "stop", text(said, "stopReason")
    for verdict, reason in (
        (text(specific, "permissionDecision"), text(specific, "permissionDecisionReason")),
        (text(asked, "behavior"), text(asked, "message")),
        (text(said, "decision").replace("approve", "allow"), text(said, "reason")),
    ):
        if verdict in ("allow", "ask", "block", "defer", "deny"):
            return verdict, reason
    return "none", ""


def _run(fields: dict[str, bytes]) -> dict[str, Any]:
    status = int(fields.get("status", b""))
    verdict, reason = verdict_of(status, fields.get("stdout", b""))
    if fields.get("async"):  # which decides nothing
        verdict, reason = "error" if status else "none", ""
    command = fields.get("command", b"").decode(errors="replace").split("\n")
    return {
        "name": fields.get("name", b"").decode(errors="replace") or hook_name(command),
        "end_ns": int(fields["end_ns"]),
        "span_id": fields.get("span_id", b"").decode(),
        "exit_code": status if status >= 0 else 128 - status,
        "verdict": verdict,
        "reason": reason,
        "spans": json.loads(fields.get("spans") or b"[]"),
    }


def _base(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
