"""These records are OpenCode's sessions, messages and parts, which are the same objects in all its formats.

Times are milliseconds since the epoch, and 0 where they are absent. Long texts stay undecoded until they are needed.
"""

from typing import Annotated, Any

import msgspec

from otel_bridge.assembly.lenient_json import load
from otel_bridge.model import ids

SERVICE = "opencode"
ABSENT = msgspec.Raw(b"null")
_TRUE = msgspec.Raw(b"true")

# Larger numbers are damage, and would overflow the integers of OTLP.
Milliseconds = Annotated[int, msgspec.Meta(ge=0, le=9 * 10**12)]
Count = Annotated[int, msgspec.Meta(le=10**12)]


class Record(msgspec.Struct, gc=False, rename="camel"):
    """Each record is a tree, so the garbage collector need not look at it."""


class SessionTimes(Record):
    created: Milliseconds = 0
    updated: Milliseconds = 0


class Session(Record):
    """A session is one conversation. That of a subagent has a parent."""

    id: str
    parent_id: str = msgspec.field(default="", name="parentID")
    directory: str = ""
    version: str = ""  # of the OpenCode that began it
    time: SessionTimes = msgspec.field(default_factory=SessionTimes)

    def span_id(self, *keys: str) -> bytes:
        """Derive the id of a span from the ids of a message and a part of this session."""
        return ids.span_id(SERVICE, self.id, *keys)


class CacheTokens(Record):
    read: Count = 0
    write: Count = 0


class Tokens(Record):
    """`input` is without the cached tokens. usage.py tells whether `output` includes `reasoning`."""

    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: CacheTokens = msgspec.field(default_factory=CacheTokens)
    total: Count | None = None  # as the provider stated it


class Interval(msgspec.Struct, frozen=True, gc=False):
    start: Milliseconds = 0
    end: Milliseconds = 0


class ToolMetadata(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """Each tool has metadata of its own, and that of a plugin's tool may hold anything under these names."""

    exit: Any = msgspec.UNSET  # This is null for a command that a signal ended.
    session_id: Any = None  # of the subagent that the call started
    background: Any = None
    interrupted: Any = None


class ToolState(Record):
    status: str = "pending"  # It is pending while the model writes the arguments, then running, completed or error.
    input: msgspec.Raw = ABSENT
    output: msgspec.Raw = ABSENT
    error: msgspec.Raw = ABSENT
    metadata: ToolMetadata = ToolMetadata()
    time: Interval = Interval()


class Part(Record):
    """A part is a piece of a message. Its type says which of the other fields it has."""

    type: str
    id: str = ""
    # text and reasoning
    text: msgspec.Raw = ABSENT
    time: Interval = Interval()
    synthetic: bool = False  # OpenCode or a plugin wrote it for the model.
    ignored: bool = False  # The model never sees it.
    # tool
    tool: str = ""
    call_id: str = msgspec.field(default="", name="callID")
    state: ToolState | None = None
    # step-finish
    reason: str = ""
    tokens: Tokens | None = None
    cost: float = 0.0
    # compaction
    auto: bool = False
    # subtask
    prompt: msgspec.Raw = ABSENT
    command: str = ""


class ErrorDetails(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    message: msgspec.Raw = ABSENT
    status_code: Annotated[int, msgspec.Meta(ge=0, le=999)] = 0


class MessageError(Record):
    name: str = ""
    data: ErrorDetails = ErrorDetails()


class MessageTimes(Record):
    created: Milliseconds
    completed: Milliseconds = 0  # This includes the tool calls.


class Message(Record):
    """A message is the user's or the assistant's. A reader adds the parts, which are stored apart from it."""

    role: str
    time: MessageTimes
    id: str = ""
    parts: list[Part] = msgspec.field(default_factory=list)
    parent_id: str = msgspec.field(default="", name="parentID")  # the user message that this one answers
    model_id: str = msgspec.field(default="", name="modelID")
    provider_id: str = msgspec.field(default="", name="providerID")
    agent: str = ""
    mode: str = ""  # This is the older name of `agent`.
    finish: str = ""
    error: MessageError | None = None
    tokens: Tokens | None = None
    cost: float = 0.0
    summary: msgspec.Raw = ABSENT  # A user message has all the round's diffs here.
    structured: msgspec.Raw = ABSENT  # the answer, if the caller asked for one in a schema

    @property
    def is_summary(self) -> bool:
        """Say whether this is the response that a compaction replaces the conversation with."""
        return self.summary == _TRUE


SESSION_DECODER = msgspec.json.Decoder(Session)
MESSAGE_DECODER = msgspec.json.Decoder(Message)
PART_DECODER = msgspec.json.Decoder(Part)


def text_of(raw: msgspec.Raw) -> str:
    """Decode a text. Anything else gives an empty one."""
    value = load(raw)
    return value if isinstance(value, str) else ""
