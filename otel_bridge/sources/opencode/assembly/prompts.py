"""This module tells the user's prompts from the user messages that OpenCode and its plugins write themselves."""

import re
from enum import Enum, auto
from typing import NamedTuple

from otel_bridge.privacy.commands import slash_command_of
from otel_bridge.sources.opencode.assembly.records import Message, text_of

_SHELL_NOTE = "The following tool was executed by the user"
_TASK_NOTE = re.compile(r'<task id="([^"]+)"')


class Intent(Enum):
    """The intent says what a user message does to the rounds."""

    PROMPT = auto()  # It begins a round.
    NOTE = auto()  # It continues a round that is going on, and begins one otherwise.
    AUTO_COMPACTION = auto()  # It continues the last round.
    MANUAL_COMPACTION = auto()  # It ends a round, and begins none.


class Prompt(NamedTuple):
    """Holds what a user message says."""

    id: str
    created_ms: int
    intent: Intent
    trigger: str
    text: str | None = None  # This is None if the message itself is missing.
    command: str = ""
    woken_by: str = ""  # This is the session of the subagent whose end it reports.


def read_prompt(message: Message) -> Prompt:
    """Tell from its parts what a user message is."""

    def prompt(intent: Intent, trigger: str, text: str = "", command: str = "") -> Prompt:
        return Prompt(message.id, message.time.created, intent, trigger, text, command)

    typed = []
    notes = []
    has_attachment = False
    for part in message.parts:
        if part.type == "compaction":
            return prompt(Intent.AUTO_COMPACTION, "auto") if part.auto else prompt(Intent.MANUAL_COMPACTION, "manual")
        if part.type == "subtask":
            return prompt(Intent.PROMPT, "command", text_of(part.prompt), slash_command_of(f"/{part.command}"))
        if part.type != "text":
            has_attachment = True
        elif part.synthetic or part.ignored:
            notes.append(part)
        else:
            typed.append(text_of(part.text))

    if typed or has_attachment:
        return prompt(Intent.PROMPT, "prompt", "\n".join(typed))
    note = "\n".join(text_of(part.text) for part in notes)
    if note == _SHELL_NOTE:
        return prompt(Intent.PROMPT, "shell")
    if task := _TASK_NOTE.match(note):
        return prompt(Intent.NOTE, "notification", note)._replace(woken_by=task[1])
    return prompt(Intent.NOTE, "system", note)
