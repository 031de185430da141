"""This module keeps what hook events say about a turn, until the turn's own records are read."""

import msgspec
from msgspec import field

from otel_bridge.model import names
from otel_bridge.model.span import SpanEvent
from otel_bridge.sources.codex.assembly.hook_events import HookEvent


class Request(msgspec.Struct):
    """This is one request to the model, with all its attempts."""

    start_ns: int
    end_ns: int = 0
    status: str = ""
    response_id: str = ""
    error: str = ""
    failures_ns: list[int] = field(default_factory=list)  # when each attempt failed that another followed

    @property
    def retry_events(self) -> list[SpanEvent]:
        return [SpanEvent(names.RETRY_EVENT, time_ns, {}) for time_ns in self.failures_ns]


class TurnFacts(msgspec.Struct):
    """Holds what the hooks have said about one turn."""

    traceparent: str = ""
    is_blocked: bool = False  # One of the user's hooks has refused its prompt.
    asked_calls: set[str] = field(default_factory=set)  # A person was asked about these.
    _requests: dict[str, Request] = field(default_factory=dict)
    _calls: list[tuple[int, str, str]] = field(default_factory=list)  # the time, the input's digest and the id of each

    def note(self, event: HookEvent) -> None:
        payload = event.payload
        name = payload.hook_event_name
        self.traceparent = self.traceparent or event.traceparent
        if name == "PreToolUse" and payload.tool_use_id:
            self._calls.append((event.time_ns, event.input_digest, payload.tool_use_id))
        elif name == "PermissionRequest":
            self.asked_calls.add(self.call_asked_about(event))
        elif name == "UserPromptSubmit" and event.run is not None:
            self.is_blocked |= event.run.refuses
        elif payload.request_id and event.run is None:
            self._note_attempt(event, payload.request_id)

    def call_asked_about(self, event: HookEvent) -> str:
        """Return the id of the latest call with the input of a PermissionRequest, or nothing."""
        for time_ns, digest, call_id in reversed(self._calls):
            if time_ns <= event.time_ns and digest == event.input_digest:
                return call_id
        return ""

    def take_answered(self, response_id: str) -> Request | None:
        """Remove and return the first request that got this response."""
        for request_id, request in self._requests.items():
            if request.response_id == response_id:
                return self._requests.pop(request_id)
        return None

    def last_if_unanswered(self) -> Request | None:
        """Return the turn's last request if it failed, was cancelled, or never ended."""
        last = next(reversed(self._requests.values()), None)
        return last if last is not None and last.status != "completed" else None

    def _note_attempt(self, event: HookEvent, request_id: str) -> None:
        if event.payload.hook_event_name == "PreModelRequest":
            request = self._requests.setdefault(request_id, Request(event.time_ns))
            if request.status == "failed":
                request.failures_ns.append(request.end_ns)
                request.status = ""
                request.end_ns = 0
        elif event.payload.hook_event_name == "PostModelRequest" and request_id in self._requests:
            request = self._requests[request_id]
            request.end_ns = event.time_ns
            request.status = event.payload.status or ""
            request.response_id = event.payload.response_id or ""
            request.error = event.payload.error or ""
