"""What the client sent to start a run."""

from typing import Any

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier, mapping, text
from otel_bridge.privacy.level import Level
from otel_bridge.sources.ag_ui.assembly.events import camel_fields, objects
from otel_bridge.sources.ag_ui.assembly.payloads import one_line, text_of


def is_request(record: Record) -> bool:
    fields = camel_fields(record)
    if "type" in fields:
        return False
    return ("threadId" in fields or "runId" in fields) and ("messages" in fields or "resume" in fields)


def since_prompt(messages: list[Record]) -> tuple[Record, list[Record]]:
    """The user's last message, and all after it."""
    for index in range(len(messages) - 1, -1, -1):
        if messages[index].get("role") == "user":
            return messages[index], messages[index + 1 :]
    return {}, messages


class Request:
    """Keeps only the newest part of the history. Where the request is not known, every field is empty."""

    def __init__(self, record: Record | None, level: Level) -> None:
        fields = record or {}
        messages = objects(fields.get("messages"))
        prompt, self.tail = since_prompt(messages)
        self.is_known = record is not None
        self.thread_id = identifier(fields, "threadId")
        self.run_id = identifier(fields, "runId")
        self.parent_run_id = identifier(fields, "parentRunId")
        self.state = fields.get("state")
        self.frontend_tools = {text(tool, "name") for tool in objects(fields.get("tools"))}
        self.messages = len(messages)
        self.prompts = sum(message.get("role") == "user" for message in messages)
        self.last_message_id = identifier(messages[-1], "id") if messages else ""
        self.resumes = objects(fields.get("resume"))
        self.command: Any = mapping(mapping(fields, "forwardedProps"), "command").get("resume")
        self.is_resume = bool(self.resumes) or self.command is not None
        # A request that resumes a run repeats the old prompt.
        content = None if self.tail or self.is_resume else prompt.get("content")
        said = text_of(content) if type(content) in (str, list) else one_line(content)
        self.prompt_hash = hash(text_of(prompt.get("content"))) if prompt else None
        self.prompt_length = len(said)
        self.prompt = "" if level is Level.NONE else said
