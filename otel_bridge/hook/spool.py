"""Reads what hooks have spooled. The format is described where it is written, in `launcher/spooling.py`."""

import os
from pathlib import Path
from typing import Any

from otel_bridge.assembly.fields import text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.hook.launcher.spooling import DROPPED_EVENTS, MAGIC
from otel_bridge.hook.runs import read_run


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
    payload = load(raw)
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
        record["hook"] = read_run(fields)
    return record
