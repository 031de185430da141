"""The fields of a transcript row that we read. The decoder skips the rest, and leaves bulky values undecoded."""

from typing import Annotated, Any

import msgspec
from msgspec import Raw

from otel_bridge.assembly.lenient_json import load

NOTHING = Raw(b"null")

# Known to say nothing about spans. Any other type that we do not read is counted as unknown.
IGNORED_TYPES = frozenset(
    {
        *("agent-name", "ai-title", "api-request-blob", "api-request-route", "api-request-shape", "atis-latch"),
        *("custom-title", "declined-call", "file-history-snapshot", "last-prompt", "mode", "permission-mode"),
        *("pr-link", "summary", "tools-used", "worktree-state"),
    }
)
READ_TYPES = frozenset(
    {
        *("api-request", "assistant", "attachment", "call-started", "cost-state", "progress", "queue-operation"),
        *("system", "user"),
    }
)
READ_ATTACHMENTS = ("queued_command", "model_call")


class Block(msgspec.Struct, gc=False):
    type: str = ""
    text: str | None = None
    thinking: Raw = NOTHING
    id: str = ""
    name: str = ""
    input: Raw = NOTHING
    tool_use_id: str = ""
    content: Raw = NOTHING
    is_error: bool | None = None


class CallSeenLate(Block):
    """A `tool_use` block made up from a hook event that tells of the call only when it is over."""


_Count = Annotated[int, msgspec.Meta(ge=0, lt=10**12)] | None  # more is damage, and would overflow sums


class _Details(msgspec.Struct, gc=False):
    ephemeral_1h_input_tokens: _Count = None
    thinking_tokens: _Count = None
    web_search_requests: _Count = None


class ApiUsage(msgspec.Struct, gc=False):
    input_tokens: _Count = None
    output_tokens: _Count = None
    cache_read_input_tokens: _Count = None
    cache_creation_input_tokens: _Count = None
    cache_creation: _Details | None = None
    output_tokens_details: _Details | None = None
    server_tool_use: _Details | None = None
    speed: str | None = None


class Message(msgspec.Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: str | list[Block] | None = None
    stop_reason: str | None = None
    usage: ApiUsage | None = None


class Request(msgspec.Struct, gc=False):
    model: str = ""


class Reply(msgspec.Struct, gc=False):
    request_id: str | None = msgspec.field(default=None, name="requestId")
    is_aborted: bool | None = msgspec.field(default=None, name="isAborted")
    stop_reason: str | None = None
    usage: ApiUsage | None = None


class Attachment(msgspec.Struct, gc=False):
    type: str = ""
    prompt: Raw = NOTHING
    source: Any = None
    sent: Request | None = None
    came: Reply | None = None


class Progress(msgspec.Struct, gc=False, rename="camel"):
    type: str = ""
    agent_id: str | None = None
    message: Raw = NOTHING


class Compaction(msgspec.Struct, gc=False, rename="camel"):
    trigger: str | None = None
    pre_tokens: int | None = None
    post_tokens: int | None = None
    duration_ms: float | None = None


class Decision(msgspec.Struct, gc=False):
    source: str | None = None


class TranscriptRow(msgspec.Struct, gc=False, rename="camel"):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    timestamp: str | int | float | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    cwd: str | None = None
    git_branch: str | None = None
    version: str | None = None
    message: Message | None = None
    # user
    prompt_id: str | None = None
    turn_prompt_id: str | None = None
    origin: Raw = NOTHING
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    tool_use_result: Raw = NOTHING
    tool_denial_kind: str | None = None
    tool_call_ended: str | None = None
    tool_input_invalid: bool | None = None
    permission_decision: Decision | None = None
    # assistant
    request_id: str | None = None
    request_ref: str | None = None
    is_api_error_message: bool | None = None
    api_error_status: int | None = None
    api_error_type: str | None = None
    # api-request
    id: str | None = None
    params: Request | None = None
    query_source: str | None = None
    # system
    error: Raw = NOTHING
    hook_errors: Raw = NOTHING
    hook_additional_context: Raw = NOTHING
    prevented_continuation: bool | None = None
    compact_metadata: Compaction | None = None
    # attachment, progress, queue-operation, call-started
    attachment: Attachment | None = None
    data: Progress | None = None
    parent_tool_use_id: str | None = msgspec.field(default=None, name="parentToolUseID")
    content: Raw = NOTHING
    tool_use_id: str | None = None
    time_ns: int = msgspec.field(default=0, name="otel_bridge.time_ns")  # `timestamp`, where a reader has parsed it


class AgentMeta(msgspec.Struct, rename="camel"):
    """`agent-<id>.meta.json`."""

    agent_type: str | None = None
    description: str | None = None
    tool_use_id: str | None = None


ROW_DECODER = msgspec.json.Decoder(TranscriptRow, strict=False)  # other tools rewrite 12 as 12.0 or "12"
META_DECODER = msgspec.json.Decoder(AgentMeta)


def is_idle_attachment(row: TranscriptRow) -> bool:
    """Most attachments change no span. In a subagent of version 1.0 they still tie the other rows together."""
    is_read = row.attachment is not None and row.attachment.type in READ_ATTACHMENTS
    return not (is_read or (row.is_sidechain and not row.agent_id))


def is_row(record: dict[str, Any]) -> bool:
    kind = record.get("type")
    if not isinstance(kind, str):
        return False
    if kind in READ_TYPES or kind in IGNORED_TYPES:
        return any(key in record for key in ("uuid", "sessionId", "leafUuid", "messageId"))
    return False


def load_object(raw: Raw) -> dict[str, Any]:
    value = load(raw)
    return value if isinstance(value, dict) else {}


def load_text(raw: Raw) -> str:
    """The text of a value that is a string or a list of content blocks."""
    value = load(raw)
    if isinstance(value, list):
        return "\n".join(str(block["text"]) for block in value if isinstance(block, dict) and "text" in block)
    return value if isinstance(value, str) else ""
