"""This reads what hooks have spooled. The format is described where it is written, in `launcher/spooling.py`."""

import os
from pathlib import Path

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.lenient_json import load
from otel_bridge.extension.live import UnusableEvent
from otel_bridge.hook.launcher.spooling import DROPPED_EVENTS, MAGIC, UNNAMED_AGENT
from otel_bridge.hook.runs import read_run

_LARGEST_PID = 2**31 - 1  # a pid_t has 32 bits and a sign
_LONGEST_TRACEPARENT = 200  # version 00 has 55 characters, and later versions may add fields


def waiting(state: Path) -> list[Path]:
    """Return the spool files, the oldest first."""
    folder = state / "spool"
    try:
        names = sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
    return [folder / name for name in names if not name.startswith(".")]


def dropped_events(state: Path) -> tuple[int, int]:
    """Return how many events the hooks have dropped, and the time of the last."""
    try:
        counter = (state / DROPPED_EVENTS).stat()
    except OSError:
        return 0, 0
    return counter.st_size, counter.st_mtime_ns


def read_spooled(data: bytes) -> Record:
    """Turn the content of a spool file into a hook event, or raise ValueError.

    Beside the keys that `extension.live` lists, the event has `agent`, and may have `pid`, `sdk`, `shared` and `via`.
    It has `variables` unless the first release wrote it. Those may hold credentials, and must not reach a journal.
    """
    head, _, body = data.partition(b"\0\0")
    magic, *pairs = head.split(b"\0")
    if magic != MAGIC:
        raise UnusableEvent("not a spool file of this version")
    fields = {}
    for pair in pairs:
        name, _, value = pair.partition(b"=")
        fields[name.decode()] = value
    payload = load(body)
    if not isinstance(payload, dict):
        raise UnusableEvent("not a JSON object")

    event: Record = {
        "agent": fields.get("agent", b"").decode(errors="replace") or UNNAMED_AGENT,
        "received_ns": int(fields.get("received_ns", b"")),
        "payload": payload,
    }
    pid = fields.get("pid", b"")
    if pid.isdigit() and 0 < int(pid) <= _LARGEST_PID:
        event["pid"] = int(pid)
    if fields.get("sdk"):
        event["sdk"] = True
    if fields.get("shared"):
        event["shared"] = True
    if "via" in fields:
        event["via"] = os.fsdecode(fields["via"])
    if traceparent := fields.get("traceparent"):
        event["traceparent"] = traceparent[:_LONGEST_TRACEPARENT].decode(errors="replace")
    if "variables" in fields:
        event["variables"] = {name[1:]: os.fsdecode(value) for name, value in fields.items() if name.startswith("$")}
    if "end_ns" in fields:
        event["hook"] = read_run(fields)
    return event
