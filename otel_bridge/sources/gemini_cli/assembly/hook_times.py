"""This module keeps what hook events tell of the times of rounds and calls, until their records are read."""

from collections import defaultdict
from typing import NamedTuple

from otel_bridge.assembly.input_digests import input_digest
from otel_bridge.sources.gemini_cli.assembly.hook_events import CallKey, HookEvent
from otel_bridge.sources.gemini_cli.assembly.tools import EDITING_TOOLS, LIGHT_TOOLS, SHELL, SPAWNING_TOOLS


class CallTimes(NamedTuple):
    """These are the times at which a call's hooks ran. Each is 0 if that hook did not run."""

    start_ns: int = 0
    end_ns: int = 0
    is_guess: bool = False  # Another call with the same input was open at once.


class HookTimes:
    """Holds the events of one session that no record has used yet. Each list is in the order of time."""

    def __init__(self) -> None:
        self.has_tool_events = False
        self.prompt_ns = 0  # This is the time of the latest prompt's hook, which comes before its record.
        self.traceparent = ""  # The CLI's process has had this since the next time.
        self.traceparent_since_ns = 0
        self._starts: dict[CallKey, list[int]] = defaultdict(list)
        self._ends: dict[CallKey, list[int]] = defaultdict(list)
        self._requests: list[HookEvent] = []
        self._open_calls_ns = 0
        self._twin_starts: set[int] = set()  # Calls with the same input began at these times, and were open at once.

    def add(self, event: HookEvent) -> None:
        if event.traceparent != self.traceparent:
            self.traceparent = event.traceparent
            self.traceparent_since_ns = event.time_ns
        if event.name == "BeforeAgent":
            self.prompt_ns = event.time_ns
        elif event.call is not None:
            self.has_tool_events = True
        if event.hook is not None:
            return  # Our own hook tells of the same event, and it must count once.

        if event.name == "BeforeTool" and event.call is not None:
            self._starts[event.call].append(event.time_ns)
            self._open_calls_ns = event.time_ns
        elif event.name == "AfterTool" and event.call is not None:
            self._ends[event.call].append(event.time_ns)
        elif event.asks_for:
            self._requests.append(event)

    def prompt_time(self, earliest_ns: int, recorded_ns: int) -> int | None:
        """Return when the user sent a prompt that was recorded at `recorded_ns`, if its hook has run."""
        return self.prompt_ns if earliest_ns <= self.prompt_ns <= recorded_ns else None

    def has_call_since(self, time_ns: int) -> bool:
        """Say whether a call has begun at this time or later."""
        return self._open_calls_ns >= time_ns

    def take_call(self, key: CallKey, earliest_ns: int, latest_ns: int) -> CallTimes:
        """Return the times of the first call with this key that began in a period, and forget them."""
        starts = [time_ns for time_ns in self._starts.get(key, ()) if earliest_ns <= time_ns <= latest_ns]
        if not starts:
            return CallTimes()
        self._starts[key].remove(starts[0])
        ends = [time_ns for time_ns in self._ends.get(key, ()) if starts[0] <= time_ns <= latest_ns]
        if not ends:
            return CallTimes(starts[0])
        self._ends[key].remove(ends[0])
        if len(starts) > 1 and starts[1] < ends[0]:
            self._twin_starts.update(starts[:2])
        return CallTimes(starts[0], ends[0], is_guess=starts[0] in self._twin_starts)

    def take_request(self, tool_name: str, command: str, earliest_ns: int, latest_ns: int) -> int:
        """Return when a person was asked to allow a call, or 0. A `command` tells it from others that were open."""
        for request in self._requests:
            is_in_time = earliest_ns <= request.time_ns <= latest_ns
            is_same_command = not command or request.command_digest == input_digest(command)
            if is_in_time and is_same_command and _is_about(request, tool_name):
                self._requests.remove(request)
                return request.time_ns
        return 0

    def forget_before(self, time_ns: int) -> None:
        """Drop the events that no call has used, since no later call can."""
        for by_key in (self._starts, self._ends):
            for key in [key for key, times in by_key.items() if not times or times[-1] < time_ns]:
                del by_key[key]
        self._twin_starts.clear()
        self._requests = [request for request in self._requests if request.time_ns >= time_ns]


def _is_about(request: HookEvent, tool_name: str) -> bool:
    """Say whether a request for permission, which names no tool, is of the kind that this tool makes."""
    if tool_name == SHELL:
        return request.asks_for in ("exec", "sandbox_expansion")
    if tool_name in EDITING_TOOLS:
        return request.asks_for == "edit"
    return request.asks_for not in ("exec", "edit") and tool_name not in LIGHT_TOOLS and tool_name not in SPAWNING_TOOLS
