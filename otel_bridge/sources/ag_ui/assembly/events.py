"""Defines the protocol's event types and field names, and brings other spellings of them into that form."""

import re

from otel_bridge.assembly.assembler import Record
from otel_bridge.assembly.fields import identifier

RUN_STARTED = "RUN_STARTED"
RUN_FINISHED = "RUN_FINISHED"
RUN_ERROR = "RUN_ERROR"

_PHASES_BY_FAMILY = {
    "RUN": ("STARTED", "FINISHED", "ERROR"),
    "STEP": ("STARTED", "FINISHED"),
    "TEXT_MESSAGE": ("START", "CONTENT", "END", "CHUNK"),
    "TOOL_CALL": ("START", "ARGS", "END", "CHUNK", "RESULT"),
    "REASONING": ("START", "END", "ENCRYPTED_VALUE"),
    "REASONING_MESSAGE": ("START", "CONTENT", "END", "CHUNK"),
    "THINKING": ("START", "END"),
    "THINKING_TEXT_MESSAGE": ("START", "CONTENT", "END"),
    "MESSAGES": ("SNAPSHOT",),
    "STATE": ("SNAPSHOT", "DELTA"),
    "ACTIVITY": ("SNAPSHOT", "DELTA"),
    "SUBAGENT": ("STARTED", "FINISHED", "ERROR"),
    # These are in no version of the protocol, but servers and benchmarks write them.
    "USAGE": ("METADATA",),
    "HITL": ("PROMPT", "RESPONSE"),
    "HUMAN_INPUT": ("REQUESTED", "RECEIVED"),
}
TYPES = frozenset(
    ["RAW", "CUSTOM", *(f"{family}_{phase}" for family, phases in _PHASES_BY_FAMILY.items() for phase in phases)]
)

# Our recorder adds these fields to every event.
TIMESTAMP = "_timestamp"
OFFSET_MS = "_offset_ms"
# It adds these to the first event only.
RECORDING = "_recording"
AGENT = "_agent"
TRACEPARENT = "_traceparent"
RECORDING_VERSION = 1
# A last CUSTOM event with this name says why a stream has no end.
BROKE_OFF = "otel_bridge.broke_off"

# These are the fields that we read and that Python servers may write in snake_case.
_CAMEL_CASE_FIELDS = (
    "activityType",
    "artifactId",
    "artifactType",
    "cacheWriteInputTokens",
    "cachedInputTokens",
    "completionTokens",
    "contentType",
    "encryptedValue",
    "entityId",
    "forwardedProps",
    "inputTokens",
    "interruptId",
    "isError",
    "messageId",
    "mimeType",
    "outputTokens",
    "parentMessageId",
    "parentRunId",
    "parentSubagentRunId",
    "parentToolCallId",
    "pendingToolCallIds",
    "promptId",
    "promptTokens",
    "protocolVersion",
    "rawEvent",
    "reasoningTokens",
    "requestId",
    "runId",
    "sizeBytes",
    "stepName",
    "subagentRunId",
    "threadId",
    "toolCallId",
    "toolCallName",
    "toolCalls",
    "toolName",
)
_CAMEL_BY_SNAKE_CASE = {re.sub("([A-Z])", r"_\1", name).lower(): name for name in _CAMEL_CASE_FIELDS}
_SNAKE_CASE_FIELDS = frozenset(_CAMEL_BY_SNAKE_CASE)
_TYPES_BY_LETTERS = {name.replace("_", ""): name for name in TYPES}
# No version of the protocol defines artifact events, so servers choose their own endings.
_ARTIFACT_TYPE = re.compile("ARTIFACT(?:_[A-Z]{1,12})?")
_ID_FIELDS = ("threadId", "runId", "messageId", "toolCallId")


def type_of(record: Record) -> str:
    """Return the event's type as the protocol spells it, or an empty string for an unknown type.

    `RunStarted`, `run_started` and `EventType.RUN_STARTED` all give `RUN_STARTED`.
    """
    name = record.get("type")
    if type(name) is not str:
        return ""
    if name in TYPES or _ARTIFACT_TYPE.fullmatch(name):
        return name
    letters = name.strip().removeprefix("EventType.").replace("_", "").upper()
    return _TYPES_BY_LETTERS.get(letters, "")


def is_event(record: Record) -> bool:
    """Tell whether a record is an AG-UI event."""
    name = type_of(record)
    if not name:
        return False
    if name in TYPES and name == record["type"]:
        return True
    # Other logs have a `custom` or a `run_started` too, so an unusual spelling needs one of the protocol's ids.
    fields = camel_fields(record)
    return any(key in fields for key in _ID_FIELDS)


def camel_fields(value: object) -> Record:
    """Return the fields of a JSON object under the protocol's names. Any other value has no fields."""
    if type(value) is not dict:
        return {}
    if _SNAKE_CASE_FIELDS.isdisjoint(value):
        return value
    return {_CAMEL_BY_SNAKE_CASE.get(key) or key: item for key, item in value.items() if item is not None}


def camel_objects(value: object) -> list[Record]:
    """Return the objects in a JSON array, each with its fields under the protocol's names."""
    if type(value) is not list:
        return []
    return [camel_fields(item) for item in value if type(item) is dict]


def subagent_id_of(event: Record) -> str:
    """Return the run id of the subagent that sent an event, or an empty string for the main agent."""
    if "subagentRunId" not in event:
        return ""
    return identifier(event, "subagentRunId")


def abort_event(reason: str, *, failed: bool = False, message: str = "", status: int = 0) -> Record:
    """Make the event that records why a live stream broke off."""
    details = {"reason": reason, "failed": failed, "message": message, "status": status}
    return {"type": "CUSTOM", "name": BROKE_OFF, "value": {key: value for key, value in details.items() if value}}
