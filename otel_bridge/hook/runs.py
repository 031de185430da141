"""This describes a run of one of the user's own hooks, from what its wrapper has spooled."""

import json

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.hook_verdicts import verdict_of
from otel_bridge.hook.launcher.wrapping import KILLED_BY_SIGNAL
from otel_bridge.privacy.hook_names import hook_name


def read_run(fields: dict[str, bytes]) -> Record:
    """Describe a run from the fields of its spool file."""
    status = int(fields.get("status", b""))
    if fields.get("async"):
        # The agent ignores what such a hook decides.
        verdict = "error" if status else "none"
        reason = ""
    else:
        verdict, reason = verdict_of(status, fields.get("stdout", b""))
    command = fields.get("command", b"").decode(errors="replace").split("\n")
    return {
        "name": fields.get("name", b"").decode(errors="replace") or hook_name(command),
        "end_ns": int(fields["end_ns"]),
        "span_id": fields.get("span_id", b"").decode(),
        "exit_code": status if status >= 0 else KILLED_BY_SIGNAL - status,
        "verdict": verdict,
        "reason": reason,
        "spans": json.loads(fields.get("spans") or b"[]"),
    }
