"""What hook events say about when things happened. An event that comes twice changes nothing."""

from collections import deque
from dataclasses import dataclass

from otel_bridge.model.recent import Recent
from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent

_REMEMBERED = 10_000


@dataclass(slots=True)
class CallTimes:
    started_ns: int = 0
    ended_ns: int = 0
    execution_ms: float | None = None
    asked_ns: int = 0  # when a person was asked for permission
    asked_is_guess: bool = False


@dataclass(slots=True)
class PromptTimes:
    submitted_ns: int = 0
    stopped_ns: int = 0
    traceparent: str = ""


class HookTimes:
    def __init__(self) -> None:
        self.calls: Recent[str, CallTimes] = Recent(_REMEMBERED)
        self.prompts: Recent[str, PromptTimes] = Recent(_REMEMBERED)
        self.latest_ns = 0
        self.stopped_ns = 0
        self.exited_ns = 0  # when the process ended, unless one has been heard from since
        self.traceparent = ""
        self._exits: deque[int] = deque(maxlen=100)
        self._agent_stops: Recent[str, list[int]] = Recent(_REMEMBERED)
        self._running: deque[tuple[HookEvent, CallTimes]] = deque(maxlen=200)

    def note(self, event: HookEvent) -> None:
        payload = event.payload
        time_ns = event.time_ns
        name = payload.hook_event_name
        self.latest_ns = max(self.latest_ns, time_ns)
        if name in ("SessionStart", "UserPromptSubmit", "PreToolUse"):
            self.traceparent = event.traceparent
            if time_ns > self.exited_ns:
                self.exited_ns = 0
        if name == "PreToolUse" and payload.tool_use_id:
            times = self._call(payload.tool_use_id)
            if not times.started_ns:
                self._running.append((event, times))
            times.started_ns = min(times.started_ns or time_ns, time_ns)
        elif name in ("PostToolUse", "PostToolUseFailure") and payload.tool_use_id:
            times = self._call(payload.tool_use_id)
            times.ended_ns = min(times.ended_ns or time_ns, time_ns)
            if payload.duration_ms is not None and 0 <= payload.duration_ms < 1e12:
                times.execution_ms = float(payload.duration_ms)
        elif name == "PermissionRequest":
            self._note_request(event)
        elif name == "UserPromptSubmit" and payload.prompt_id and payload.prompt_id not in self.prompts:
            self.prompts[payload.prompt_id] = PromptTimes(time_ns, traceparent=event.traceparent)
        elif name == "Stop":
            self.stopped_ns = max(self.stopped_ns, time_ns)
            if payload.prompt_id:
                prompt = self.prompts.get(payload.prompt_id) or PromptTimes(traceparent=event.traceparent)
                prompt.stopped_ns = max(prompt.stopped_ns, time_ns)
                self.prompts[payload.prompt_id] = prompt
        elif name == "SubagentStop" and payload.agent_id:
            self._agent_stops[payload.agent_id] = [*(self._agent_stops.get(payload.agent_id) or ())[-20:], time_ns]
        elif name == "SessionEnd":
            self.exited_ns = time_ns
            self._exits.append(time_ns)

    def agent_stop(self, agent_id: str, after_ns: int, before_ns: int) -> int:
        return next((t for t in self._agent_stops.get(agent_id) or () if after_ns <= t <= before_ns), 0)

    def exit_after(self, time_ns: int) -> int:
        return next((t for t in self._exits if t >= time_ns), 0)

    def call_asked_about(self, event: HookEvent) -> str:
        """The id of the call that a PermissionRequest is about, if that is known."""
        for started, times in reversed(self._running):
            if started.input_digest == event.input_digest and abs(times.asked_ns - event.time_ns) < SECOND:
                return started.payload.tool_use_id or ""
        return ""

    def _call(self, call_id: str) -> CallTimes:
        times = self.calls.get(call_id)
        if times is None:
            times = self.calls[call_id] = CallTimes()
        return times

    def _note_request(self, request: HookEvent) -> None:
        if self.call_asked_about(request):
            return
        waiting = [
            (started, times)
            for started, times in self._running
            if not (times.ended_ns or times.asked_ns)
            and started.payload.tool_name == request.payload.tool_name
            and started.payload.agent_id == request.payload.agent_id
        ]
        same_input = [times for started, times in waiting if started.input_digest == request.input_digest]
        if waiting:
            times = same_input[-1] if same_input else waiting[-1][1]
            times.asked_ns = request.time_ns
            times.asked_is_guess = len(same_input) != 1
