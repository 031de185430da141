"""The protocol's vocabulary, and one spelling for it."""

import re
from typing import Any

from otel_bridge.assembly.assembler import Record

RUN_STARTED = "RUN_STARTED"
RUN_FINISHED = "RUN_FINISHED"
RUN_ERROR = "RUN_ERROR"
TYPES = frozenset(
    {RUN_STARTED, RUN_FINISHED, RUN_ERROR, "RAW", "CUSTOM", "MESSAGES_SNAPSHOT", "USAGE_METADATA"}
    | {
        f"{family}_{part}"
        for family, parts in {
            "STEP": "STARTED FINISHED",
            "TEXT_MESSAGE": "START CONTENT END CHUNK",
            "TOOL_CALL": "START ARGS END CHUNK RESULT",
            "REASONING": "START END ENCRYPTED_VALUE",
            "REASONING_MESSAGE": "START CONTENT END CHUNK",
            "THINKING": "START END",
            "THINKING_TEXT_MESSAGE": "START CONTENT END",
            "STATE": "SNAPSHOT DELTA",
            "ACTIVITY": "SNAPSHOT DELTA",
            "SUBAGENT": "STARTED FINISHED ERROR",
            # These are in no version of the protocol, but servers and benchmarks write them.
            "HITL": "PROMPT RESPONSE",
            "HUMAN_INPUT": "REQUESTED RECEIVED",
        }.items()
        for part in parts.split()
    }
)

# What a live way adds to the events that it records
TIMESTAMP = "_timestamp"
OFFSET_MS = "_offset_ms"
# on the first event
RECORDING = "_recording"
AGENT = "_agent"
TRACEPARENT = "_traceparent"
RECORDING_VERSION = 1
BROKE_OFF = "otel_bridge.broke_off"  # the name of a last CUSTOM event, which says why the stream has no end

_CAMEL = {
    re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name): name
    for names in (
        "threadId runId parentRunId protocolVersion forwardedProps rawEvent stepName messageId parentMessageId",
        "toolCallId toolCallName toolName toolCalls parentToolCallId pendingToolCallIds isError entityId",
        "encryptedValue subagentRunId parentSubagentRunId interruptId promptId requestId activityType artifactId",
        "artifactType mimeType contentType sizeBytes inputTokens outputTokens promptTokens completionTokens",
        "reasoningTokens cachedInputTokens cacheWriteInputTokens",
    )
    for name in names.split()
}
_SNAKE = frozenset(_CAMEL)
_SPELLINGS = {name.replace("_", ""): name for name in TYPES}
_ARTIFACT = re.compile("ARTIFACT(?:_[A-Z]{1,12})?")
_IDS = ("threadId", "runId", "messageId", "toolCallId")
_LABEL = re.compile(r"[\w.:/+-]{1,100}")


def type_of(record: Record) -> str:
    """Also from `RunStarted`, `run_started` and `EventType.RUN_STARTED`. Empty for an unknown type."""
    name = record.get("type")
    if type(name) is not str:
        return ""
    if name in TYPES or _ARTIFACT.fullmatch(name):
        return name
    return _SPELLINGS.get(name[:80].strip().removeprefix("EventType.").replace("_", "").upper(), "")


def is_event(record: Record) -> bool:
    """Other logs have a `custom` or a `run_started` too, so an unusual spelling needs one of the protocol's ids."""
    name = type_of(record)
    if name in TYPES and name == record["type"]:
        return True
    return bool(name) and any(key in camel_fields(record) for key in _IDS)


def camel_fields(value: object) -> Record:
    """The fields of an object under the protocol's names. Anything else has no fields."""
    if type(value) is not dict:
        return {}
    if _SNAKE.isdisjoint(value):
        return value
    return {_CAMEL.get(key) or key: item for key, item in value.items() if item is not None}


def objects(value: object) -> list[Record]:
    return [camel_fields(item) for item in value if type(item) is dict] if type(value) is list else []


def label(fields: Record, *keys: str) -> str:
    """A code that may leave at every content level. Servers also put whole sentences in such fields."""
    for key in keys:
        if type(value := fields.get(key)) in (str, int) and _LABEL.fullmatch(str(value)):
            return str(value)
    return ""


def abort_event(reason: str, *, failed: bool = False, message: str = "", status: int = 0) -> Record:
    value: dict[str, Any] = {"reason": reason, "failed": failed, "message": message, "status": status}
    return {"type": "CUSTOM", "name": BROKE_OFF, "value": {key: item for key, item in value.items() if item}}
