"""Describes how the model wrote a tool call, which is the only evidence of when the call began to run."""

from dataclasses import dataclass
from typing import Any

from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.ag_ui.assembly.payloads import TextBuffer, parse_if_json
from otel_bridge.sources.ag_ui.assembly.tree import EventTime

# Events that a server sends together arrive within this time of each other.
_TOGETHER_NS = 5 * MILLISECOND
# A delayed TOOL_CALL_END is at least this many times closer to the result than to the arguments.
_DELAY_FACTOR = 10


@dataclass(slots=True)
class CallBatch:
    """Stands for the calls that one response of the model asks for. None of them starts until the last is written."""

    written: EventTime


@dataclass(slots=True)
class ArgumentStream:
    """Collects the arguments of one call while the model writes them."""

    text: TextBuffer
    start: EventTime
    last_event: EventTime
    delta_count: int = 0
    end: EventTime | None = None
    batch: CallBatch | None = None  # The call joins a batch when its arguments end.

    def parse(self) -> Any:
        """Return the arguments as an object or a list if they are complete JSON, and otherwise as text."""
        return parse_if_json(str(self.text))

    def was_end_delayed(self, result_ns: int) -> bool:
        """Tell whether the server kept TOOL_CALL_END back until the tool had run, as Agno does.

        Such a server sends the start and all the arguments at once, and much later the end together with the result.
        """
        if self.end is None:
            return False
        came_at_once = self.delta_count <= 1 and self.last_event.ns - self.start.ns <= _TOGETHER_NS
        before_end_ns = self.end.ns - self.last_event.ns
        after_end_ns = result_ns - self.end.ns
        came_late = before_end_ns > max(_TOGETHER_NS, _DELAY_FACTOR * after_end_ns)
        return came_at_once and came_late and after_end_ns < _TOGETHER_NS
