"""Tells a prompt from the many other things that Claude Code stores as user rows."""

import re
from enum import Enum, auto
from typing import NamedTuple

from otel_bridge.sources.claude_code.assembly.rows import NOTHING, TranscriptRow

_EDITOR_CONTEXT = ("<ide_opened_file>", "<ide_selection>", "<system-reminder>")
_OUTPUT = (
    "<local-command-stdout>",
    "<local-command-stderr>",
    "<local-command-caveat>",
    "<bash-stdout>",
    "<bash-stderr>",
)
NOTIFICATION = "<task-notification>"


class Role(Enum):
    PROMPT = auto()  # opens a round
    OPENER = auto()  # opens a round only if the model then answers it: `!ls`, `/goal`, a scheduled wake-up
    INTERRUPT = auto()
    STOP_FEEDBACK = auto()
    CONTEXT = auto()  # goes to the model, and opens nothing


class Input(NamedTuple):
    role: Role
    text: str
    trigger: str = ""
    command: str = ""


class Notification(NamedTuple):
    """Background work has ended."""

    task_id: str
    call_id: str
    status: str


def classify(row: TranscriptRow, text: str) -> Input:
    if row.is_compact_summary:
        return Input(Role.CONTEXT, text)
    if row.is_meta:
        if text.startswith("Stop hook feedback"):
            return Input(Role.STOP_FEEDBACK, text)
        if row.turn_prompt_id or row.origin != NOTHING:
            return Input(Role.OPENER, text, "notification" if NOTIFICATION in text else "system")
        return Input(Role.CONTEXT, text)
    if text.startswith("[Request interrupted by user"):
        return Input(Role.INTERRUPT, text)
    if not text.startswith("<"):
        return Input(Role.PROMPT, text, "prompt")
    if text.startswith(NOTIFICATION):
        return Input(Role.PROMPT, _tag("summary", text), "notification")
    if text.startswith(("<command-message>", "<command-name>")):
        command = _tag("command-name", text)
        local = text.startswith("<command-name>") and not row.turn_prompt_id
        typed = f"{command} {_tag('command-args', text)}".strip()
        return Input(Role.OPENER if local else Role.PROMPT, typed, "command", command)
    if text.startswith("<bash-input>"):
        return Input(Role.OPENER, f"!{_tag('bash-input', text)}", "shell")
    return Input(Role.CONTEXT if text.startswith(_OUTPUT) else Role.PROMPT, text, "prompt")


def typed_text(texts: list[str]) -> str:
    """What the person wrote, without the blocks that an editor puts before it."""
    return "\n".join([text for text in texts if not text.startswith(_EDITOR_CONTEXT)] or texts)


def notifications(text: str) -> list[Notification]:
    return [
        Notification(_tag("task-id", part), _tag("tool-use-id", part), _tag("status", part))
        for part in text.split(NOTIFICATION)[1:]
    ]


def exit_code(error_text: str) -> int | None:
    match = re.match(r"(?:Error: )?Exit code (\d{1,9})\b", error_text)
    return int(match[1]) if match else None


def _tag(name: str, text: str) -> str:
    return text.partition(f"<{name}>")[2].partition(f"</{name}>")[0].strip()
