"""A run of somebody's own hook: what to call it, and what it decided."""

import json
import re
import shlex
from itertools import pairwise
from typing import Any

from otel_bridge.assembly.fields import mapping, text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.privacy.commands import executable_of

_RUNNERS = re.compile(
    r"(?:ba|z|da)?sh|python[\d.]*w?|node|bun|deno|npx|tsx|uvx?|pipx|ruby|perl|pwsh|powershell|env|run"
)
_SCRIPT = re.compile(r"[\w.+-]{1,60}\.(?:py|sh|bash|zsh|[cm]?[jt]s|rb|pl|ps1)")


def read_run(fields: dict[str, bytes]) -> dict[str, Any]:
    """From the fields of its spool file."""
    status = int(fields.get("status", b""))
    verdict, reason = verdict_of(status, fields.get("stdout", b""))
    if fields.get("async"):  # which decides nothing
        verdict = "error" if status else "none"
        reason = ""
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
    said = load(output) if b"{" in output[:100] else None
    if not isinstance(said, dict):
        return "none", ""
    specific = mapping(said, "hookSpecificOutput")
    asked = mapping(specific, "decision")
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


def _base(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
