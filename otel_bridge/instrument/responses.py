"""This module reads a model's response, or the events of its stream, as the providers' clients give them.

Anthropic's `input_tokens` leaves out the cache. OpenAI, and every other shape that is read here, includes it.
"""

from collections.abc import Mapping
from time import time_ns
from typing import Any

from otel_bridge.assembly.anthropic_usage import ApiUsage, merge_usage
from otel_bridge.assembly.fields import label, mapping, number, text
from otel_bridge.instrument.snapshot import fields_of, snapshot
from otel_bridge.model import names
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.span import Attributes
from otel_bridge.model.times import SECOND
from otel_bridge.model.usage import Usage, with_cache_in_input

Fields = Mapping[str, Any]

_ANTHROPIC_KEYS = frozenset({"cache_read_input_tokens", "cache_creation_input_tokens", "cache_creation"})
# These are the places of each count: in Chat Completions, in the Responses API, in LangChain, and under our own names.
_PLACES = {
    "input": ("prompt_tokens", "input_tokens"),
    "output": ("completion_tokens", "output_tokens"),
    "cache_read": (
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "input_token_details.cache_read",
        "cache_read_tokens",
    ),
    "cache_write": (
        "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens",
        "input_token_details.cache_creation",
        "cache_write_tokens",
        "cache_creation_input_tokens",  # LiteLLM puts this beside `prompt_tokens`.
    ),
    "reasoning": (
        "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens",
        "output_token_details.reasoning",
        "reasoning_tokens",
    ),
}
_STREAM_EVENT_TYPES = ("message_", "content_block_", "response.")
_CHAT_CHUNK = "chat.completion.chunk"


class Response:
    """This gathers what is known about the response to one model call."""

    def __init__(self, start_ns: int) -> None:
        self.model = ""
        self._start_ns = start_ns
        self._id = ""
        self._finish_reason = ""
        self._first_chunk_ns: int | None = None
        self._anthropic_usage: ApiUsage | None = None
        self._counts: dict[str, int] = {}  # by the fields of `Usage`
        self._awaits_last_count = False

    def read(self, value: object) -> bool:
        """Take a usage object, a response or a stream event, and return whether it was any of those."""
        fields = _fields(value)
        event_type = text(fields, "type")
        is_event = event_type.startswith(_STREAM_EVENT_TYPES) or text(fields, "object") == _CHAT_CHUNK
        if not is_event:
            return self._read_usage(value) or self._read_response(fields)

        self.note_chunk()
        self._read_response(_fields(fields.get("message") or fields.get("response")) or fields)
        self._read_finish_reason(fields)
        # The first event of Anthropic's stream counts a single output token.
        if event_type in ("message_start", "message_delta"):
            self._awaits_last_count = event_type == "message_start"
        return True

    @property
    def is_streamed(self) -> bool:
        return self._first_chunk_ns is not None

    def note_chunk(self) -> None:
        if self._first_chunk_ns is None:
            self._first_chunk_ns = time_ns()

    def set_counts(self, counts: Mapping[str, int | None]) -> None:
        """Take counts by the fields of `Usage`. Those that are None stay as they were."""
        for name, count in counts.items():
            if count is None:
                continue
            valid = number(counts, name)
            if valid is None:
                raise BridgeError(f"the number of {name.replace('_', ' ')} tokens must be 0 or more")
            self._counts[name] = int(valid)

    def usage(self) -> Usage | None:
        """Return the tokens of the call, or None if nothing has stated any."""
        if self._anthropic_usage is not None:
            usage = self._anthropic_usage.to_usage(is_final=not self._awaits_last_count)
        elif self._counts:
            usage = Usage(output_is_lower_bound=self._awaits_last_count)
        else:
            return None

        for name, count in self._counts.items():
            setattr(usage, name, count)
        return with_cache_in_input(usage)

    def labels(self) -> Attributes:
        """Return the attributes of the response, apart from its usage."""
        labels: Attributes = {}
        if self.model:
            labels[names.RESPONSE_MODEL] = self.model
        if self._id:
            labels[names.RESPONSE_ID] = self._id
        if self._finish_reason:
            labels[names.FINISH_REASONS] = [self._finish_reason]
        if self._first_chunk_ns is not None:
            labels[names.TIME_TO_FIRST_CHUNK] = max(self._first_chunk_ns - self._start_ns, 0) / SECOND
        return labels

    def _read_response(self, fields: Fields) -> bool:
        # Any other object may have an `id` or a `model` too, and those are the user's data.
        if not self._read_usage(fields.get("usage") or fields.get("usage_metadata")):
            return False

        self.model = text(fields, "model") or self.model
        self._id = label(fields, "id") or self._id
        self._read_finish_reason(fields)
        return True

    def _read_finish_reason(self, fields: Fields) -> None:
        choices = fields.get("choices")
        first_choice = _fields(choices[0]) if type(choices) is list and choices else {}
        self._finish_reason = (
            label(fields, "stop_reason")
            or label(_fields(fields.get("delta")), "stop_reason")
            or label(first_choice, "finish_reason")
            or self._finish_reason
        )

    def _read_usage(self, value: object) -> bool:
        fields = _fields(value)
        if all(number(fields, place) is None for place in _PLACES["input"] + _PLACES["output"]):
            return False

        usage = snapshot(dict(fields))
        is_anthropic = self._anthropic_usage is not None or not _ANTHROPIC_KEYS.isdisjoint(usage)
        if is_anthropic and "prompt_tokens" not in usage:
            self._anthropic_usage = merge_usage(self._anthropic_usage, usage)
        else:
            self.set_counts({name: _count_at(usage, places) for name, places in _PLACES.items()})
        return True


def _fields(value: object) -> Fields:
    """Return the fields of a dict or a model object. No other object is touched, since it could be a stream."""
    if issubclass(type(value), dict):
        return value  # type: ignore[return-value]
    return fields_of(value) or {}


def _count_at(usage: Fields, places: tuple[str, ...]) -> int | None:
    for place in places:
        holder, _, key = place.rpartition(".")
        count = number(mapping(usage, holder) if holder else usage, key)
        if count is not None:
            return int(count)
    return None
