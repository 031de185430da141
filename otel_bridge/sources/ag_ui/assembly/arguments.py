"""Describes how the model wrote a tool call, which is the only evidence of when the call began to run."""

from dataclasses import dataclass
from typing import Any

from otel_bridge.assembly.json_values import parse_if_json
from otel_bridge.model.times import MILLISECOND
from otel_bridge.sources.ag_ui.assembly.payloads import TextBuffer
from otel_bridge.sources.ag_ui.assembly.tree import EventTime

# A delayed TOOL_CALL_END comes at least this long after the arguments.
_LEAST_DELAY_NS = 5 * MILLISECOND
# It is sent together with the result, but a busy server or recorder can put this much time between the two.
_TOGETHER_NS = 50 * MILLISECOND
# It is at least this many times closer to the result than to the arguments.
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

        Such a server sends the arguments in one piece, and much later the end together with the result.
        """
        if self.end is None or self.delta_count > 1:
            return False
        before_end_ns = self.end.ns - self.last_event.ns
        after_end_ns = result_ns - self.end.ns
        came_late = before_end_ns > max(_LEAST_DELAY_NS, _DELAY_FACTOR * after_end_ns)
        return came_late and after_end_ns < _TOGETHER_NS
