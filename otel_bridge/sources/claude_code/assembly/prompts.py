"""This module tells a prompt from the many other things that Claude Code stores as user rows."""

import re
from enum import Enum, auto
from typing import NamedTuple

from otel_bridge.privacy.commands import slash_command_of
from otel_bridge.sources.claude_code.assembly.rows import UNLOGGED_PROMPT, TranscriptRow, load_object
from otel_bridge.sources.claude_common.messages import NOTHING

NOTIFICATION = "<task-notification>"
NOTIFICATION_TAGS = (NOTIFICATION, "<agent-notification>", "<bash-notification>")  # Version 2.0 has the last two.
_ANY_NOTIFICATION = re.compile("|".join(NOTIFICATION_TAGS))
INTERRUPT_MARKER = "[Request interrupted by user"
_REFUSAL = "Operation stopped by hook"
_TEAMMATE_OPENINGS = ("<teammate-message", "Another Claude session sent a message")
_TEAMMATE_MESSAGE = re.compile(r'<teammate-message teammate_id="([^"]*)"')
_TRIGGERS_BY_ORIGIN = {"human": "prompt", "task-notification": "notification", "peer": "agent"}
_EDITOR_CONTEXT = ("<ide_opened_file>", "<ide_selection>", "<system-reminder>")
_COMMAND_OUTPUT = (
    "<local-command-stdout>",
    "<local-command-stderr>",
    "<local-command-caveat>",
    "<bash-stdout>",
    "<bash-stderr>",
)


class InputRole(Enum):
    """This says what a user row does to the round."""

    PROMPT = auto()  # It opens a round.
    POSSIBLE_PROMPT = auto()  # It opens a round only if the model answers it: `!ls`, `/goal`, a scheduled wake-up.
    INTERRUPT = auto()
    REFUSAL = auto()  # A hook has stopped the prompt before this row.
    STOP_FEEDBACK = auto()  # A Stop hook has told the agent to go on.
    CONTEXT = auto()  # It goes to the model, and opens nothing.


class UserInput(NamedTuple):
    """This is a classified user row, with its text as the user would know it."""

    role: InputRole
    text: str
    trigger: str = ""
    command: str = ""


class TaskNotification(NamedTuple):
    """A task notification says that background work has ended."""

    task_id: str
    call_id: str
    status: str


def classify(row: TranscriptRow, text: str) -> UserInput:
    """Tell what a user row with this text is."""
    if row.subtype == UNLOGGED_PROMPT:
        origin = str(load_object(row.origin).get("kind"))
        return UserInput(InputRole.PROMPT, "", _TRIGGERS_BY_ORIGIN.get(origin, "unknown"))
    if row.is_compact_summary:
        return UserInput(InputRole.CONTEXT, text)
    if text.startswith(_REFUSAL) and not row.turn_prompt_id:
        return UserInput(InputRole.REFUSAL, text)
    if text.startswith(_TEAMMATE_OPENINGS) or (row.origin != NOTHING and load_object(row.origin).get("kind") == "peer"):
        role = InputRole.POSSIBLE_PROMPT if row.is_meta else InputRole.PROMPT
        return UserInput(role, teammate_text(text), "agent")
    if row.is_meta:
        return _classify_meta(row, text)
    if text.startswith(INTERRUPT_MARKER):
        return UserInput(InputRole.INTERRUPT, text)
    if text.startswith("<"):
        return _classify_tagged(row, text)
    return UserInput(InputRole.PROMPT, text, "prompt")


def typed_text(texts: list[str]) -> str:
    """Return what the person wrote, without the blocks that an editor puts before it."""
    typed = [text for text in texts if not text.startswith(_EDITOR_CONTEXT)]
    return "\n".join(typed or texts)


def notifications(text: str) -> list[TaskNotification]:
    """Return the task notifications in a text. Several can share a row."""
    return [
        TaskNotification(_task_id(part), _tag("tool-use-id", part), _tag("status", part))
        for part in _ANY_NOTIFICATION.split(text)[1:]
    ]


def senders(text: str) -> list[str]:
    """Return the names of the teammates whose messages a text delivers."""
    return list(dict.fromkeys(_TEAMMATE_MESSAGE.findall(text))) if text.startswith(_TEAMMATE_OPENINGS) else []


def teammate_text(text: str) -> str:
    """Return the words of the only message in a text, without its wrapping. Any other text stays as it is."""
    if not text.startswith(_TEAMMATE_OPENINGS) or text.count("</teammate-message>") != 1:
        return text
    inside = text.partition("<teammate-message")[2].partition("</teammate-message>")[0]
    return inside.partition('">')[2].strip()


def _classify_meta(row: TranscriptRow, text: str) -> UserInput:
    """Classify a row that Claude Code hides from the user."""
    if text.startswith("Stop hook feedback"):
        return UserInput(InputRole.STOP_FEEDBACK, text)
    if row.turn_prompt_id or row.origin != NOTHING:
        trigger = "notification" if NOTIFICATION in text else "system"
        return UserInput(InputRole.POSSIBLE_PROMPT, text, trigger)
    return UserInput(InputRole.CONTEXT, text)


def _classify_tagged(row: TranscriptRow, text: str) -> UserInput:
    """Classify a text that begins with a tag, which may be Claude Code's or the user's."""
    if text.startswith(NOTIFICATION_TAGS):
        return UserInput(InputRole.PROMPT, _tag("summary", text), "notification")
    if text.startswith(("<command-message>", "<command-name>")):
        command = _tag("command-name", text)
        typed = f"{command} {_tag('command-args', text)}".strip()
        is_local = text.startswith("<command-name>") and not row.turn_prompt_id
        role = InputRole.POSSIBLE_PROMPT if is_local else InputRole.PROMPT
        return UserInput(role, typed, "command", slash_command_of(command))
    if text.startswith("<bash-input>"):
        return UserInput(InputRole.POSSIBLE_PROMPT, f"!{_tag('bash-input', text)}", "shell")
    if text.startswith(_COMMAND_OUTPUT):
        return UserInput(InputRole.CONTEXT, text)
    return UserInput(InputRole.PROMPT, text, "prompt")


def _task_id(notification: str) -> str:
    return _tag("task-id", notification) or _tag("agent-id", notification) or _tag("shell-id", notification)


def _tag(name: str, text: str) -> str:
    """Return the text between the first pair of tags with this name."""
    _, _, rest = text.partition(f"<{name}>")
    inside, _, _ = rest.partition(f"</{name}>")
    return inside.strip()
