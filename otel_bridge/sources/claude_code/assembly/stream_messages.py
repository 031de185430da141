"""These are the messages that `claude -p --output-format stream-json` prints, and that the GitHub action keeps."""

from typing import Any

import msgspec
from msgspec import Raw

from otel_bridge.assembly.anthropic_usage import ApiUsage
from otel_bridge.sources.claude_code.assembly.rows import RowMessage, StatedUsage
from otel_bridge.sources.claude_common.messages import NOTHING

_RECOGNISED_TYPES = ("system", "assistant", "user", "result")
_KEYS_OF_A_TRANSCRIPT = ("sessionId", "parentUuid")


class ApiEvent(msgspec.Struct, gc=False):
    """This is an event of the API's own stream, which `--include-partial-messages` passes on."""

    type: str = ""
    message: RowMessage | None = None
    delta: RowMessage | None = None
    usage: ApiUsage | None = None


class StreamMessage(msgspec.Struct, gc=False):
    """This is one message, of any type."""

    type: str = ""
    subtype: str | None = None
    session_id: str | None = None
    uuid: str | None = None
    timestamp: str | int | float | None = None
    written_at: str | None = None
    # user, assistant, stream_event
    message: RowMessage | str | None = None
    parent_tool_use_id: str | None = None
    agent_id: str | None = None
    tool_use_result: Raw = NOTHING
    is_synthetic: bool | None = msgspec.field(default=None, name="isSynthetic")
    error: Raw = NOTHING
    event: ApiEvent | None = None
    # system
    cwd: str | None = None
    claude_code_version: str | None = None
    task_id: str | None = None
    tool_use_id: str | None = None
    prompt: str | None = None
    status: Any = None
    error_status: int | None = None
    compact_metadata: dict[str, Any] | None = None
    prevent_continuation: bool | None = None
    content: Raw = NOTHING
    # result
    is_error: bool | None = None
    duration_ms: float | None = None
    origin: Raw = NOTHING
    model_usage: dict[str, StatedUsage] | None = msgspec.field(default=None, name="modelUsage")
    model_usage_since_last_result: dict[str, StatedUsage] | None = None

    @property
    def is_main(self) -> bool:
        """Say whether this is a part of the main agent's conversation."""
        return self.type in ("user", "assistant") and not self.parent_tool_use_id


STREAM_DECODER = msgspec.json.Decoder(StreamMessage, strict=False)


def is_stream_message(record: dict[str, Any]) -> bool:
    """Say whether a record looks like a message of the stream, which names its session in another way than a row."""
    if record.get("type") not in _RECOGNISED_TYPES or any(key in record for key in _KEYS_OF_A_TRANSCRIPT):
        return False
    if not isinstance(record.get("session_id"), str):
        return False
    if record["type"] == "system":
        return record.get("subtype") == "init"
    if record["type"] == "result":
        return "num_turns" in record
    return isinstance(record.get("message"), dict)
