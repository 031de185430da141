"""These are the fields of a transcript row that we read. The decoder skips the rest, and leaves bulky values raw."""

from typing import Annotated, Any

import msgspec
from msgspec import Raw

from otel_bridge.assembly.anthropic_usage import ApiUsage
from otel_bridge.assembly.lenient_json import load
from otel_bridge.sources.claude_common.messages import NOTHING, ContentBlock, content_text

# These are known to say nothing about spans. Any other type that we do not read is counted as unknown.
IGNORED_TYPES = frozenset(
    {
        "agent-name",
        "ai-title",
        "api-request-blob",
        "api-request-route",
        "api-request-shape",
        "atis-latch",
        "custom-title",
        "declined-call",
        "file-history-snapshot",
        "last-prompt",
        "mode",
        "permission-mode",
        "pr-link",
        "summary",
        "tools-used",
        "worktree-state",
    }
)
READ_TYPES = frozenset(
    {
        "api-request",
        "assistant",
        "attachment",
        "call-started",
        "cost-state",
        "progress",
        "queue-operation",
        "system",
        "user",
    }
)
HOOK_ATTACHMENTS = frozenset(
    {"hook_blocking_error", "hook_cancelled", "hook_error_during_execution", "hook_non_blocking_error", "hook_success"}
)
READ_ATTACHMENTS = HOOK_ATTACHMENTS | {"queued_command", "model_call"}
SYNTHETIC_MODEL = "<synthetic>"  # Claude Code wrote such an assistant row itself.

# These subtypes are ours, for rows that are made from hook events or from the output of a headless run.
UNLOGGED_PROMPT = "otel_bridge.unlogged-prompt"  # This user row stands in for a prompt that nobody logged.
RUN_FAILED = "otel_bridge.run-failed"  # This system row ends a round with the error in `api_error_type`.
STOPPED = "otel_bridge.stopped"  # This system row stands for a Stop, which a hook may still block.

# A larger number is damage. As a time in milliseconds, it would not fit into a span.
_Total = Annotated[int, msgspec.Meta(ge=0, lt=9 * 10**12)]
_Amount = Annotated[float, msgspec.Meta(ge=0, lt=9e12)]


class CallSeenLate(ContentBlock):
    """This is a `tool_use` block made from a hook event that tells of the call only when it is over."""


class RowMessage(msgspec.Struct, gc=False):
    """This is the API message within a user or assistant row."""

    id: str | None = None
    model: str | None = None
    content: str | list[ContentBlock] | None = None
    stop_reason: str | None = None
    usage: ApiUsage | None = None


class RequestParams(msgspec.Struct, gc=False):
    """These are the parameters of a request to the model."""

    model: str = ""


class SideReply(msgspec.Struct, gc=False):
    """This is the answer to a request that Claude Code made on its own account."""

    request_id: str | None = msgspec.field(default=None, name="requestId")
    is_aborted: bool | None = msgspec.field(default=None, name="isAborted")
    stop_reason: str | None = None
    usage: ApiUsage | None = None


class Attachment(msgspec.Struct, gc=False, rename="camel"):
    """An attachment that we read is a prompt typed in mid-round, a part of a side call, or the run of a hook."""

    type: str = ""
    prompt: Raw = NOTHING
    source: Any = None
    sent: RequestParams | None = None
    came: SideReply | None = None
    # Attachments of other types may use these names for other things.
    hook_event: Any = None
    hook_name: Any = None
    trigger_id: Any = msgspec.field(default=None, name="toolUseID")
    command: Any = None
    duration_ms: Any = None
    exit_code: Any = None
    timed_out: Any = None
    stdout: Raw = NOTHING
    stderr: Raw = NOTHING
    blocking_error: Raw = NOTHING


class AgentProgress(msgspec.Struct, gc=False, rename="camel"):
    """This is the data of a progress row. That of a subagent has a copy of one of its rows in `message`."""

    type: str = ""
    agent_id: str | None = None
    message: Raw = NOTHING
    elapsed_time_seconds: float | None = None
    elapsed_time_ms: float | None = None
    hook_event: str | None = None


class CompactMetadata(msgspec.Struct, gc=False, rename="camel"):
    """This is what a `compact_boundary` row says about its compaction."""

    trigger: str | None = None
    pre_tokens: int | None = None
    post_tokens: int | None = None
    duration_ms: float | None = None


class PermissionDecision(msgspec.Struct, gc=False):
    """This says who allowed or denied a tool call, such as `hook` or `config`."""

    source: str | None = None
    reason_type: str | None = msgspec.field(default=None, name="reasonType")


class StatedUsage(msgspec.Struct, gc=False, rename="camel"):
    """This is what a `cost-state` row says about one model. `input_tokens` leaves out the cache."""

    input_tokens: _Total = 0
    output_tokens: _Total = 0
    thinking_tokens: _Total = 0
    cache_read_input_tokens: _Total = 0
    cache_creation_input_tokens: _Total = 0
    cache_write_1h: _Total = msgspec.field(default=0, name="cacheCreationEphemeral1hInputTokens")
    web_search_requests: _Total = 0
    usd: _Amount = msgspec.field(default=0, name="costUSD")


class TranscriptRow(msgspec.Struct, gc=False, rename="camel"):
    """This is one line of a transcript, of any type."""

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
    slug: str | None = None
    message: RowMessage | None = None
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
    permission_mode: str | None = None
    permission_decision: PermissionDecision | None = None
    # assistant
    request_id: str | None = None
    request_ref: str | None = None
    request_session_id: str | None = None  # A fork's copy of a response names the session that asked for it.
    is_api_error_message: bool | None = None
    api_error_status: int | None = None
    api_error_type: str | None = None
    # api-request
    id: str | None = None
    params: RequestParams | None = None
    query_source: str | None = None
    # system
    error: Raw = NOTHING
    hook_infos: Raw = NOTHING
    hook_errors: Raw = NOTHING
    failed_hook_error_indexes: Raw = NOTHING
    trigger_id: str | None = msgspec.field(default=None, name="toolUseID")  # This names the event that ran hooks.
    hook_additional_context: Raw = NOTHING
    prevented_continuation: bool | None = None
    compact_metadata: CompactMetadata | None = None
    # cost-state
    model_usage: dict[str, StatedUsage] | None = None
    start_time: _Amount | None = None
    total_duration: _Amount | None = None
    has_unknown_model_cost: bool | None = None
    # attachment, progress, queue-operation, call-started
    attachment: Attachment | None = None
    data: AgentProgress | None = None
    parent_tool_use_id: str | None = msgspec.field(default=None, name="parentToolUseID")
    content: Raw = NOTHING
    operation: str | None = None
    tool_use_id: str | None = None
    # A reader that has parsed `timestamp` leaves the result here, so that it is parsed once.
    time_ns: int = msgspec.field(default=0, name="otel_bridge.time_ns")
    # A row that was made from a hook event has the length here, if the prompt's text was cut down.
    prompt_length: int = msgspec.field(default=0, name="otel_bridge.prompt_length")
    # Once a row with an id that can repeat has been claimed, this says whether it is no copy.
    is_new: bool | None = msgspec.field(default=None, name="otel_bridge.is_new")


class AgentMeta(msgspec.Struct, rename="camel"):
    """This is a subagent's sidecar file, `agent-<id>.meta.json`."""

    agent_type: str | None = None
    name: str | None = None  # Only a teammate has one.
    description: str | None = None
    tool_use_id: str | None = None


# The decoder is lax, because tools that rewrite a transcript turn 12 into 12.0 or "12".
ROW_DECODER = msgspec.json.Decoder(TranscriptRow, strict=False)
META_DECODER = msgspec.json.Decoder(AgentMeta)


def is_idle_attachment(row: TranscriptRow) -> bool:
    """Say whether an attachment row changes no span, so that a reader may skip it."""
    if row.attachment is not None and row.attachment.type in READ_ATTACHMENTS:
        return False
    # In a subagent of version 1.0, every row is a link in the chain that ties the others together.
    return not row.is_sidechain or bool(row.agent_id)


def identity_of(row: TranscriptRow) -> str | None:
    """Return what tells a row from all others in any copy of its transcript, if it has such a thing."""
    if row.uuid:
        return row.uuid
    return f"{row.type} {row.id} {row.timestamp}" if row.timestamp else None


def is_row(record: dict[str, Any]) -> bool:
    """Say whether a record looks like a row of a transcript."""
    kind = record.get("type")
    if not isinstance(kind, str):
        return False
    if kind in READ_TYPES or kind in IGNORED_TYPES:
        return any(key in record for key in ("uuid", "sessionId", "leafUuid", "messageId"))
    return False


def load_object(raw: Raw) -> dict[str, Any]:
    """Decode a value that should be an object. Anything else gives an empty one."""
    value = load(raw)
    return value if isinstance(value, dict) else {}


def load_text(raw: Raw) -> str:
    """Return the text of a value that is a string or a list of content blocks."""
    return content_text(load(raw))
