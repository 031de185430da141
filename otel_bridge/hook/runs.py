"""This describes a run of one of the user's own hooks: what to call it, and what it decided.

The agents that have command hooks share one convention: exit status 2 blocks, and JSON on stdout can give a decision.
"""

import json
import re
import shlex
from itertools import pairwise

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import mapping, text
from otel_bridge.assembly.lenient_json import load
from otel_bridge.hook.launcher.wrapping import KILLED_BY_SIGNAL
from otel_bridge.privacy.commands import executable_of

_BLOCKING_STATUS = 2
_DECISIONS = ("allow", "ask", "block", "defer", "deny")
_RUNNERS = re.compile(
    r"(?:ba|z|da)?sh|python[\d.]*w?|node|bun|deno|npx|tsx|uvx?|pipx|ruby|perl|pwsh|powershell|env|run"
)
# A longer word is more likely a secret than a name.
_SCRIPT = re.compile(r"[\w.+-]{1,60}\.(?:py|sh|bash|zsh|[cm]?[jt]s|rb|pl|ps1)")
_MODULE = re.compile(r"[\w.]{1,60}")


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


def hook_name(command: list[str]) -> str:
    """Name a hook after its script or program, and never after an argument, which could be a secret.

    `uv run "$DIR"/guard.py --strict` is called `guard.py`.
    """
    program = _base_name(command[0])
    if program.endswith("sh") and len(command) > 2 and command[1] == "-c":
        program = executable_of(command[2])
        command = _words_from(program, command[2])
    if _RUNNERS.fullmatch(program.removesuffix(".exe")):
        for before, word in pairwise(command):
            is_module = before == "-m" and _MODULE.fullmatch(word)
            if is_module or _SCRIPT.fullmatch(_base_name(word)):
                return _base_name(word)
            if not (
                word.startswith("-") or before.startswith("-") or "=" in word or _RUNNERS.fullmatch(_base_name(word))
            ):
                break  # This is the program, and all words after it are its arguments.
    return program or "command"


def verdict_of(status: int, output: bytes) -> tuple[str, str]:
    """Return what the hook decided and why, from its exit status or the JSON that it printed."""
    if status == _BLOCKING_STATUS:
        return "block", ""
    if status:
        return "error", ""
    answer = load(output)
    if not isinstance(answer, dict):
        return "none", ""
    if answer.get("continue") is False:
        return "stop", text(answer, "stopReason")

    specific = mapping(answer, "hookSpecificOutput")
    permission = mapping(specific, "decision")
    candidates = (
        (text(specific, "permissionDecision"), text(specific, "permissionDecisionReason")),
        (text(permission, "behavior"), text(permission, "message")),
        (text(answer, "decision").replace("approve", "allow"), text(answer, "reason")),
    )
    for verdict, reason in candidates:
        if verdict in _DECISIONS:
            return verdict, reason
    return "none", ""


def _words_from(program: str, line: str) -> list[str]:
    """Split a shell line into words, and leave out those before `program`."""
    try:
        words = shlex.split(line.replace("\\", "/"))
    except ValueError:
        return []
    for index, word in enumerate(words):
        if _base_name(word) == program:
            return words[index:]
    return words


def _base_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
