"""Some viewers read a few attributes of their own in place of the conventions' ones. This module derives those.

They are made only from attributes that have passed the content policy, so they obey the content level.
"""

import json
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from otel_bridge.model import names
from otel_bridge.model.span import OPERATIONS, Attributes, Kind
from otel_bridge.model.times import SECOND, to_datetime

_INPUT = "input.value"
_OUTPUT = "output.value"


class Viewer(StrEnum):
    """These are the values of the setting `viewer`."""

    NONE = "none"
    PHOENIX = "phoenix"
    MLFLOW = "mlflow"
    LANGFUSE = "langfuse"


class ViewerMapping(NamedTuple):
    """Derives the attributes for one viewer. `user` is the name of whoever does the work, if that may be sent."""

    viewer: Viewer
    user: str = ""

    def extra_attributes(self, attributes: Mapping[str, Any], start_ns: int) -> Attributes:
        """Return what the viewer needs beside these attributes. Another tracer's span is left as it is."""
        kind = attributes.get(names.KIND)
        if kind is None or names.TRACER in attributes:
            return {}

        extra = _plain_input_and_output(kind, attributes)
        cost = attributes.get(names.COST)
        if self.viewer is Viewer.LANGFUSE:
            extra |= self._for_langfuse(attributes, start_ns)
        elif kind not in OPERATIONS:
            # Without a kind, Phoenix takes a message for a model call, and MLflow shows no type.
            extra["openinference.span.kind"] = "CHAIN"
        if self.viewer is Viewer.MLFLOW and cost is not None:
            extra["mlflow.llm.cost"] = json.dumps({"total_cost": cost})
        return extra

    def _for_langfuse(self, attributes: Mapping[str, Any], start_ns: int) -> Attributes:
        extra: Attributes = {}
        if self.user:
            extra["user.id"] = self.user
        if names.COST in attributes:
            extra["gen_ai.usage.cost"] = attributes[names.COST]
        seconds = attributes.get(names.TIME_TO_FIRST_CHUNK)
        if isinstance(seconds, int | float):
            first_chunk = to_datetime(start_ns + int(seconds * SECOND))
            extra["langfuse.observation.completion_start_time"] = first_chunk.isoformat(timespec="milliseconds")
        return extra


def _plain_input_and_output(kind: str, attributes: Mapping[str, Any]) -> Attributes:
    """Return the text for a viewer's lists and fields. A model call gets none, since it would hide its messages."""
    if kind in (Kind.ROUND, Kind.AGENT):
        given = _text_of(attributes.get(names.INPUT_MESSAGES)) or attributes.get(names.ARGUMENTS)
        returned = _text_of(attributes.get(names.OUTPUT_MESSAGES)) or attributes.get(names.RESULT)
    elif kind == Kind.TOOL:
        given = attributes.get(names.TOOL_ARGUMENTS)
        returned = attributes.get(names.TOOL_RESULT)
    elif kind == Kind.MODEL:
        return {}
    else:
        given = attributes.get(names.ARGUMENTS)
        returned = _text_of(attributes.get(names.OUTPUT_MESSAGES)) or attributes.get(names.RESULT)

    extra: Attributes = {}
    if text := given or attributes.get(names.SUMMARY):
        extra[_INPUT] = text
    if kind == Kind.TOOL and str(given).startswith("{"):
        extra["input.mime_type"] = "application/json"
    if returned:
        extra[_OUTPUT] = returned
    return extra


def _text_of(messages_as_json: str | None) -> str:
    """Return the text of the conventions' messages, or nothing if a span file has them in another form."""
    if messages_as_json is None:
        return ""
    try:
        parts = [part for message in json.loads(messages_as_json) for part in message["parts"]]
        return "\n\n".join(part["content"] for part in parts if part["type"] == "text")
    except (ValueError, LookupError, TypeError):
        return ""
