"""This module makes the model calls of a turn.

No record marks a request. It is taken to begin when its input was complete: at the prompt, the last output of a tool,
or the end of the response before. The response's items follow, and then its usage. Where that stands depends on the
version: before the outputs of the response's tool calls, after them, or even before the response's own items.
"""

from collections.abc import Callable
from typing import Any

import msgspec

from otel_bridge.assembly.builder import SUCCESS, EndStatus, ModelCall
from otel_bridge.model import names
from otel_bridge.model.span import Outcome, SpanEvent, Timing
from otel_bridge.sources.codex.assembly.hook_facts import Request, TurnFacts
from otel_bridge.sources.codex.assembly.records import TokenUsage
from otel_bridge.sources.codex.assembly.state import SessionState, ThreadState

DEFAULT_PROVIDER = "openai"  # Versions that state no provider had this one unless it was configured otherwise.


class _Response(msgspec.Struct, gc=False):
    """This is a response whose usage has not been read."""

    start_ns: int
    end_ns: int
    parts: list[dict[str, Any]]
    has_calls: bool = False
    is_over: bool = False  # Input for the next request has come.
    broken_ns: int = 0  # The stream ended at this time, without usage.
    retries_ns: tuple[int, ...] = ()


class Responses:
    """Gathers the responses of one turn, and passes each finished model call to `add`."""

    def __init__(
        self,
        session: SessionState,
        thread: ThreadState,
        facts: TurnFacts,
        start_ns: int,
        add: Callable[[ModelCall], None],
    ) -> None:
        self.awaits_reply = False  # The model has had input, and has not answered it.
        self.has_answered = False  # The latest response is text for the user, and nothing has come since.
        self.ready_ns = start_ns  # The next request cannot have been made before this time.
        self._builder = session.builder
        self._thread = thread
        self._facts = facts
        self._add = add
        self._open: _Response | None = None
        self._held: ModelCall | None = None  # It may turn out to be the summary of a compaction.
        self._items_are_late = False

    @property
    def is_streaming(self) -> bool:
        """Say whether a response has items and no usage yet."""
        return self._open is not None

    @property
    def has_begun(self) -> bool:
        """Say whether any response waits here."""
        return self._open is not None or self._held is not None

    def note_ready(self, time_ns: int) -> None:
        """Take the end of something that the next request has to wait for, and that asks for no reply."""
        self.ready_ns = time_ns

    def note_input(self, time_ns: int) -> None:
        """Take a prompt or the output of a tool."""
        self.ready_ns = time_ns
        self.awaits_reply = True
        self.has_answered = False
        if self._open is not None:
            self._open.is_over = True

    def note_request(self, time_ns: int) -> None:
        """Take the `turn_context` that a version without turns writes before each request."""
        self._items_are_late = False
        self.note_input(time_ns)

    def note_item(self, time_ns: int, part: dict[str, Any] | None, *, is_call: bool = False) -> int:
        """Take an item of a response, and return the time of the item before it or of the request."""
        self.awaits_reply = False
        self.has_answered = False
        if self._items_are_late and self._held is not None:
            if part is not None and self._held.parts is not None:
                self._held.parts.append(part)
            return self._held.end_ns

        response = self._open
        if response is None or response.is_over:
            self.flush()
            response = self._open = _Response(self.ready_ns, self.ready_ns, [])
        elif response.broken_ns:
            response.retries_ns += (response.broken_ns,)
            response.broken_ns = 0
            response.parts.clear()
        before_ns = response.end_ns
        response.end_ns = time_ns
        response.has_calls |= is_call
        if part is not None:
            response.parts.append(part)
        return before_ns

    def note_end_without_usage(self, time_ns: int) -> None:
        """Take the end of a stream that gave no usage. If more items follow without new input, it had broken."""
        if self._open is not None and not self._open.has_calls:
            self._open.broken_ns = time_ns

    def note_usage(self, time_ns: int, usage: TokenUsage | None, response_id: str, *, items_may_follow: bool) -> None:
        """End the response with its usage."""
        self._release_held()
        response = self._open or _Response(self.ready_ns, time_ns, [])
        if not response.is_over:
            response.end_ns = time_ns
            self.ready_ns = time_ns
        call = self._model_call(response, response_id)
        self._open = None
        self.awaits_reply = response.is_over
        if call is None:
            return
        if usage is not None:
            call.usage = usage.as_usage()
        if response_id and (request := self._facts.take_answered(response_id)):
            _use_times_of(request, call)
        self._items_are_late = items_may_follow
        if response.has_calls and not items_may_follow:
            self._add(call)
        else:
            self._held = call

    def take_summary(self, is_summary: Callable[[ModelCall], bool]) -> ModelCall | None:
        """Remove and return the latest model call, if it wrote the summary of a compaction."""
        if self._open is not None and not self._open.has_calls:
            self._held = self._model_call(self._open, "")
            self._open = None
        call = self._held
        if call is None or not is_summary(call):
            self.flush()
            return None
        self._held = None
        return call

    def flush(self) -> None:
        """Give out all that is known to be over."""
        self._release_held()
        if self._open is not None:
            call = self._model_call(self._open, "")
            self._open = None
            if call is not None:
                self._add(call)

    def finish(self, end_ns: int, status: EndStatus, *, is_guess: bool) -> None:
        """End the turn. A request that was still open ends in the same way."""
        response = self._open
        request = self._facts.last_if_unanswered()
        is_cut_off = response is not None and not (response.is_over or response.has_calls)
        has_failed = status.outcome is Outcome.ERROR
        if status == SUCCESS or not (is_cut_off or has_failed or request):
            self.flush()
            return

        if response is None or not is_cut_off:
            self.flush()
            response = _Response(self.ready_ns, end_ns, [])
        self._release_held()
        self._open = None
        call = self._model_call(response, "")
        if call is None:
            return
        call.end_ns = end_ns
        call.status = status
        call.is_guess = is_guess
        if request is not None:
            _use_times_of(request, call)
        self._add(call)

    def _release_held(self) -> None:
        self._items_are_late = False
        if self._held is not None:
            call = self._held
            self._held = None
            self._add(call)

    def _model_call(self, response: _Response, response_id: str) -> ModelCall | None:
        """Describe a response, unless it has been read before."""
        thread = self._thread
        span_id = thread.span_id(response_id or "response", response.end_ns)
        if not self._builder.claim(span_id):
            return None
        call = ModelCall(
            span_id,
            response.start_ns,
            response.end_ns,
            provider=thread.header.provider or DEFAULT_PROVIDER,
            request_model=thread.model,
            is_streamed=True,
            response_id=response_id,
            parts=response.parts,
        )
        if response.retries_ns:
            call.retries = len(response.retries_ns)
            call.events = [SpanEvent(names.RETRY_EVENT, time_ns, {}) for time_ns in response.retries_ns]
        return call


def _use_times_of(request: Request, call: ModelCall) -> None:
    """Replace the inferred times of a call by those that the hooks have measured."""
    call.start_ns = request.start_ns
    if request.end_ns:
        call.end_ns = request.end_ns
        call.timing = Timing.MEASURED
    call.retries = len(request.failures_ns)
    call.events = request.retry_events
