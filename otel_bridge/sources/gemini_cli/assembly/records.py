"""These are the fields that we read of the records in a session's file. Large values stay undecoded."""

from typing import Annotated

import msgspec
from msgspec import Raw

NOTHING = Raw(b"null")
_FINAL_STATUSES = ("success", "error", "cancelled")

_Count = Annotated[int, msgspec.Meta(ge=0, lt=10**12)]


class Tokens(msgspec.Struct, gc=False):
    """`input` includes `cached`. `output` excludes `thoughts`, and `tool` is input that the API's own tools added."""

    input: _Count = 0
    output: _Count = 0
    cached: _Count = 0
    thoughts: _Count = 0
    tool: _Count = 0


class ToolOutput(msgspec.Struct, gc=False):
    """This is what the model is told of a call."""

    output: Raw = NOTHING
    error: str | None = None


class FunctionResponse(msgspec.Struct, gc=False):
    """This is the result of one call."""

    id: str = ""
    response: ToolOutput | None = None


class Part(msgspec.Struct, rename="camel", gc=False):
    """This is one part of a message or of a call's result."""

    text: str | None = None
    thought: bool = False
    function_response: FunctionResponse | None = None


Content = str | list[Part | str] | Part | None


class ToolCall(msgspec.Struct, rename="camel", gc=False):
    """This is a call as a response lists it. Its time is that of its latest status."""

    id: str = ""
    name: str = ""
    args: Raw = NOTHING
    status: str = ""
    timestamp: str = ""
    result: Content = None
    result_display: Raw = NOTHING
    agent_id: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.status in _FINAL_STATUSES


class Thought(msgspec.Struct, gc=False):
    """This is the summary of one step of the model's reasoning."""

    subject: str = ""
    description: str = ""


class HeaderUpdate(msgspec.Struct, rename="camel", gc=False):
    """This changes the header. Some versions, such as 0.56, restate all messages in it when they edit the context."""

    last_updated: str = ""
    messages: "list[ChatRecord] | None" = None


class ChatRecord(msgspec.Struct, rename="camel", gc=False):
    """A record is a message, a header, or an edit. The header of an older file has all the messages."""

    id: str = ""
    type: str = ""
    timestamp: str = ""
    content: Content = None
    display_content: Content = None  # what the user typed, if the model got more
    model: str | None = None
    tokens: Tokens | None = None
    thoughts: list[Thought] | None = None
    tool_calls: list[ToolCall] | None = None

    session_id: str = ""
    kind: str | None = None
    messages: "list[ChatRecord] | None" = None

    update: HeaderUpdate | None = msgspec.field(default=None, name="$set")
    rewind_to: str | None = msgspec.field(default=None, name="$rewindTo")
    patch: Raw = msgspec.field(default=NOTHING, name="$patch")

    @property
    def is_from_model(self) -> bool:
        """Say whether a message of the type `gemini` is the model's work. Any other is filler or a copy."""
        return bool(self.model or self.tokens or self.tool_calls)


RECORD_DECODER = msgspec.json.Decoder(ChatRecord)


def parts_of(content: Content) -> list[Part]:
    """Return the parts of content in any of its forms."""
    if content is None:
        return []
    items = content if isinstance(content, list) else [content]
    return [Part(item) if isinstance(item, str) else item for item in items]


def text_of(content: Content) -> str:
    """Return the text of content, without the model's reasoning."""
    if isinstance(content, str):
        return content
    return "".join([part.text for part in parts_of(content) if part.text and not part.thought])


def has_results(content: Content) -> bool:
    """Say whether a message of the user's gives the results of calls to the model."""
    if isinstance(content, list):
        for part in content:
            if isinstance(part, Part) and part.function_response is not None:
                return True
    return False


def output_of(call_id: str, content: Content) -> ToolOutput | None:
    """Return a call's result from content, which can hold those of all the calls of a response."""
    if isinstance(content, list):
        for part in content:
            if isinstance(part, Part) and (result := part.function_response) and result.id in (call_id, ""):
                return result.response
    return None
