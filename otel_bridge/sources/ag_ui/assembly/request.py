"""Reads the request with which a client starts a run. The protocol calls it `RunAgentInput`."""

from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, mapping, text
from otel_bridge.assembly.json_values import summary_of
from otel_bridge.privacy.level import Level
from otel_bridge.sources.ag_ui.assembly.events import camel_fields, camel_objects
from otel_bridge.sources.ag_ui.assembly.payloads import text_of


def is_request(record: Record) -> bool:
    """Tell whether a record is the request for a run, and not one of its events."""
    fields = camel_fields(record)
    if "type" in fields:
        return False
    has_id = "threadId" in fields or "runId" in fields
    return has_id and ("messages" in fields or "resume" in fields)


def split_at_prompt(messages: list[Record]) -> tuple[Record, list[Record]]:
    """Return the user's last message and the tail of the history, which is all that follows that message."""
    for index in reversed(range(len(messages))):
        if messages[index].get("role") == "user":
            return messages[index], messages[index + 1 :]
    return {}, messages


def hash_of_text(message: Record) -> int:
    """Hash a message's text, so that it can be recognised later without being kept."""
    return hash(text_of(message.get("content")))


class RunRequest:
    """Holds what the assembler needs of a request. Every field is empty if the request is not known."""

    def __init__(self, record: Record | None, level: Level) -> None:
        fields = record or {}
        self.is_known = record is not None
        self.thread_id = identifier(fields, "threadId")
        self.run_id = identifier(fields, "runId")
        self.parent_run_id = identifier(fields, "parentRunId")
        self.state = fields.get("state")
        self.frontend_tools = {text(tool, "name") for tool in camel_objects(fields.get("tools"))}

        # Protocol 1.0 answers interrupts in `resume`. LangGraph's older adapter has a command for it.
        self.resume_entries = camel_objects(fields.get("resume"))
        self.resume_command: Any = mapping(mapping(fields, "forwardedProps"), "command").get("resume")
        self.is_resume = bool(self.resume_entries) or self.resume_command is not None

        messages = camel_objects(fields.get("messages"))
        prompt, tail = split_at_prompt(messages)
        self.tail = tail
        self.message_count = len(messages)
        self.prompt_count = sum(message.get("role") == "user" for message in messages)
        self.last_message_id = identifier(messages[-1], "id") if messages else ""
        self.prompt_hash = hash_of_text(prompt) if prompt else None

        # A request that continues an earlier run only repeats that run's prompt.
        new_prompt = "" if tail or self.is_resume else _prompt_text(prompt)
        self.prompt_length = len(new_prompt)
        self.prompt = "" if level is Level.NONE else new_prompt


def _prompt_text(prompt: Record) -> str:
    content = prompt.get("content")
    if type(content) in (str, list):
        return text_of(content)
    return summary_of(content)
