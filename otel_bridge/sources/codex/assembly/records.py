"""These structs hold the fields of a rollout that spans are made of. Large values stay undecoded until needed."""

from typing import Annotated, Any

import msgspec
from msgspec import Raw

from otel_bridge.assembly.lenient_json import load
from otel_bridge.model.usage import Usage

NOTHING = Raw(b"null")

# Anything beyond these bounds is damage, and would overflow OTLP's integers.
Count = Annotated[int, msgspec.Meta(ge=0, lt=10**12)]
EpochMs = Annotated[int, msgspec.Meta(ge=0, lt=9 * 10**12)]
ExitCode = Annotated[int, msgspec.Meta(gt=-(2**32), lt=2**32)]


class TokenUsage(msgspec.Struct, gc=False):
    """These are token counts. Input includes the cached tokens, and output includes reasoning."""

    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0
    reasoning_output_tokens: Count = 0
    total_tokens: Count = 0

    def as_usage(self) -> Usage:
        return Usage(
            input=self.input_tokens,
            output=self.output_tokens,
            cache_read=self.cached_input_tokens,
            cache_write=self.cache_write_input_tokens,
            reasoning=self.reasoning_output_tokens,
        )


class TokenInfo(msgspec.Struct, gc=False):
    """This is the content of a `token_count`: the thread's running total, and the usage of its latest response."""

    total_token_usage: TokenUsage | None = None
    last_token_usage: TokenUsage | None = None


class Duration(msgspec.Struct, gc=False):
    """This is a length of time as Rust writes it."""

    secs: Annotated[int, msgspec.Meta(ge=0, lt=10**8)] = 0
    nanos: Count = 0

    @property
    def ms(self) -> float:
        return self.secs * 1000 + self.nanos / 1e6


class Attribution(msgspec.Struct, gc=False):
    """This says which turn of another thread has caused a turn."""

    parent_turn_id: str | None = None


class Item(msgspec.Struct, gc=False):
    """An item is a finished piece of a turn, as Codex shows it to the user. A tool's item has the id of its call."""

    type: str = ""
    id: str = ""
    status: str | None = None
    content: Raw = NOTHING
    # These describe a command.
    command: Raw = NOTHING
    source: Any = None
    exit_code: ExitCode | None = None
    duration: Duration | None = None
    aggregated_output: Raw = NOTHING
    # These describe the call of any other tool.
    server: str | None = None
    tool: str | None = None
    arguments: Raw = NOTHING
    changes: Raw = NOTHING
    result: Raw = NOTHING
    error: Raw = NOTHING
    query: str | None = None
    path: str | None = None
    # These link a call to a subagent.
    agent_thread_id: str | None = None
    receiver_thread_ids: list[str] | None = None


class Payload(msgspec.Struct, gc=False):
    """This has the fields of all types of payload, since one flat struct decodes fastest."""

    type: str = ""
    id: str | None = None
    # These describe a turn.
    turn_id: str | None = None
    root_turn_id: str | None = None
    turn_attribution: Attribution | None = None
    model: str | None = None
    cwd: str | None = None
    approval_policy: Any = None
    approvals_reviewer: Any = None
    last_agent_message: str | None = None
    error: Any = None
    # These describe a message.
    role: str | None = None
    phase: str | None = None
    kind: str | None = None
    message: str | None = None
    prompt_length: Count = 0  # Only a line that stands for a hook event has this, since its prompt may be cut.
    content: Raw = NOTHING
    summary: Raw = NOTHING
    # These describe a tool call or its output.
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    tools: Raw = NOTHING
    # These describe a finished item.
    item: Item | None = None
    started_at_ms: EpochMs | None = None
    completed_at_ms: EpochMs | None = None
    # The legacy format has these in events, in the place of an item.
    status: str | None = None
    success: bool | None = None
    command: Raw = NOTHING
    source: Any = None
    exit_code: ExitCode | None = None
    duration: Duration | None = None
    aggregated_output: Raw = NOTHING
    changes: Raw = NOTHING
    invocation: Any = None
    result: Raw = NOTHING
    # These give usage.
    response_id: str | None = None
    compaction_response_id: str | None = None
    usage: TokenUsage | None = None
    info: TokenInfo | None = None

    @property
    def is_prompt(self) -> bool:
        return self.type == "user_message" or (self.item is not None and self.item.type == "UserMessage")


class Line(msgspec.Struct, gc=False):
    """This is one line of a rollout. Its timestamp says when it was written."""

    type: str = ""
    payload: Payload | None = None
    timestamp: str | None = None
    ordinal: int | None = None


LINE_DECODER = msgspec.json.Decoder(Line)
BARE_ITEM_DECODER = msgspec.json.Decoder(Payload)


def text_of(content: Any) -> str:
    """Return the text in a message's content, which is a string or a list of parts."""
    if type(content) is Raw:
        content = load(content)
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        return ""
    texts = [part.get("text") for part in content if isinstance(part, dict)]
    return "".join([text for text in texts if isinstance(text, str)])
