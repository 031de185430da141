"""This module keeps what hook events say about when things happened. An event that comes twice changes nothing."""

from collections import deque

import msgspec

from otel_bridge.model.times import SECOND
from otel_bridge.sources.claude_code.assembly.elicitations import ELICITATION_EVENTS, Elicitations
from otel_bridge.sources.claude_code.assembly.hook_events import HookEvent

# A permission request is compared with this many of the latest calls. Claude Code runs about ten at once.
_RECENT_CALLS = 200
_LONGEST_MS = 1e12  # A longer duration is damage.
_SIGNS_OF_LIFE = ("SessionStart", "UserPromptSubmit", "PreToolUse")


class CallTimes(msgspec.Struct):
    """These are the times of one tool call. Each is 0 until an event gives it."""

    started_ns: int = 0
    ended_ns: int = 0
    execution_ms: float | None = None
    ready_ns: int = 0  # The user's own hooks held the call up until then.
    asked_ns: int = 0  # This is when a person was asked for permission.
    asked_is_guess: bool = False


class PromptTimes(msgspec.Struct):
    """These are the times of one round, and the trace context in which it was started."""

    submitted_ns: int = 0
    stopped_ns: int = 0
    traceparent: str = ""


class HookTimes:
    """This holds the times from the hook events of one session, for the rows to look up."""

    def __init__(self) -> None:
        self.calls: dict[str, CallTimes] = {}
        self.prompts: dict[str, PromptTimes] = {}
        self.elicitations = Elicitations()
        self.reports_permission_requests = False
        self.latest_ns = 0
        self.stopped_ns = 0  # This is the time of the latest Stop.
        self.exited_ns = 0  # This is when the process ended, unless one has been heard from since.
        self.traceparent = ""
        self._exits: list[int] = []
        self._agent_stops: dict[str, list[int]] = {}
        self._recent_calls: deque[tuple[HookEvent, CallTimes]] = deque(maxlen=_RECENT_CALLS)

    def add(self, event: HookEvent) -> None:
        """Take an event that has a time."""
        payload = event.payload
        time_ns = event.time_ns
        name = payload.hook_event_name
        self.latest_ns = max(self.latest_ns, time_ns)
        if name in _SIGNS_OF_LIFE:
            self.traceparent = event.traceparent
            if time_ns > self.exited_ns:
                self.exited_ns = 0
        if name == "PreToolUse" and payload.tool_use_id:
            self._call_started(payload.tool_use_id, event)
        elif name in ("PostToolUse", "PostToolUseFailure") and payload.tool_use_id:
            self._call_ended(payload.tool_use_id, event)
        elif name == "PermissionRequest":
            self.reports_permission_requests = True
            self._permission_requested(event)
        elif name in ELICITATION_EVENTS:
            self.elicitations.add(event)
        elif name == "UserPromptSubmit" and payload.prompt_id:
            self.prompts.setdefault(payload.prompt_id, PromptTimes(time_ns, traceparent=event.traceparent))
        elif name == "Stop":
            self._stopped(event)
        elif name == "SubagentStop" and payload.agent_id:
            self._agent_stops.setdefault(payload.agent_id, []).append(time_ns)
        elif name == "SessionEnd":
            self.exited_ns = time_ns
            self._exits.append(time_ns)

    def agent_stop(self, agent_id: str, from_ns: int, until_ns: int | None) -> int:
        """Return the time of a subagent's first stop within a period, or 0 if it has none."""
        for time_ns in self._agent_stops.get(agent_id, ()):
            if from_ns <= time_ns and (until_ns is None or time_ns <= until_ns):
                return time_ns
        return 0

    def exit_after(self, from_ns: int) -> int:
        """Return when the process first exited from a time on, or 0 if it has not."""
        for time_ns in self._exits:
            if time_ns >= from_ns:
                return time_ns
        return 0

    def call_asked_about(self, request: HookEvent) -> str:
        """Return the id of the call that a PermissionRequest is about, if that is known."""
        for start, times in reversed(self._recent_calls):
            # Each hook that is installed for the event logs it, at slightly different times.
            if start.input_digest == request.input_digest and abs(times.asked_ns - request.time_ns) < SECOND:
                return start.payload.tool_use_id or ""
        return ""

    def _call_started(self, call_id: str, event: HookEvent) -> None:
        times = self.calls.setdefault(call_id, CallTimes())
        if not times.started_ns:
            self._recent_calls.append((event, times))
        times.started_ns = min(times.started_ns or event.time_ns, event.time_ns)
        if event.run is not None:
            times.ready_ns = max(times.ready_ns, event.run.end_ns)

    def _call_ended(self, call_id: str, event: HookEvent) -> None:
        times = self.calls.setdefault(call_id, CallTimes())
        times.ended_ns = min(times.ended_ns or event.time_ns, event.time_ns)
        duration_ms = event.payload.duration_ms
        if duration_ms is not None and 0 <= duration_ms < _LONGEST_MS:
            times.execution_ms = float(duration_ms)

    def _stopped(self, event: HookEvent) -> None:
        self.stopped_ns = max(self.stopped_ns, event.time_ns)
        if event.payload.prompt_id:
            times = self.prompts.setdefault(event.payload.prompt_id, PromptTimes(traceparent=event.traceparent))
            times.stopped_ns = max(times.stopped_ns, event.time_ns)

    def _permission_requested(self, request: HookEvent) -> None:
        """Find the call that the request is about. It has no call id, so tool, agent and input must tell."""
        if self.call_asked_about(request):
            return
        same_tool = []
        same_input = []
        for start, times in self._recent_calls:
            if times.ended_ns or times.asked_ns:
                continue
            if start.payload.tool_name != request.payload.tool_name:
                continue
            if start.payload.agent_id != request.payload.agent_id:
                continue
            same_tool.append(times)
            if start.input_digest == request.input_digest:
                same_input.append(times)
        candidates = same_input or same_tool
        if candidates:
            latest = candidates[-1]
            latest.asked_ns = request.time_ns
            latest.asked_is_guess = len(same_input) != 1
