"""This module gathers a model call from its requests, its failed attempts and the rows of its response."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from otel_bridge.assembly.anthropic_usage import ApiUsage
from otel_bridge.assembly.builder import SUCCESS, EndStatus, ModelCall
from otel_bridge.model import ids, names
from otel_bridge.model.span import Attributes, Outcome, SpanEvent, Timing
from otel_bridge.model.usage import Cost, CostSource
from otel_bridge.sources.claude_code.assembly.rows import RowMessage, TranscriptRow, load_object
from otel_bridge.sources.claude_common.messages import ContentBlock, message_parts
from otel_bridge.sources.claude_common.providers import provider_of
from otel_bridge.sources.claude_common.usage import add_usage

# Claude Code charges nothing for a response that an error of the API cut off.
_NOT_CHARGED = Cost(0.0, CostSource.AGENT)


def response_span_id(response_id: str) -> bytes:
    return ids.span_id("chat", response_id)


class RequestAttempt(msgspec.Struct, gc=False):
    """This is one HTTP request to the model. `source` names the part of Claude Code that made it."""

    id: str
    time_ns: int
    model: str
    source: str | None


class RequestFailure(NamedTuple):
    """This is an error after which Claude Code tried again."""

    time_ns: int
    http_status: int | None
    uuid: str | None = None


class PendingRequests:
    """This holds the requests and failures of one agent that no response has accounted for yet."""

    def __init__(self) -> None:
        self.attempts: list[RequestAttempt] = []
        self.failures: list[RequestFailure] = []
        self.owed_since_ns = 0  # The model has owed a reply since then. This is 0 unless a request for it has failed.

    def add_attempt(self, row: TranscriptRow, time_ns: int) -> None:
        model = row.params.model if row.params else ""
        self.attempts.append(RequestAttempt(row.id or "", time_ns, model, row.query_source))

    def add_failure(self, row: TranscriptRow, time_ns: int) -> RequestFailure:
        status = load_object(row.error).get("status")
        is_http_status = isinstance(status, int) and 0 < status < 1000
        failure = RequestFailure(time_ns, status if is_http_status else None, row.uuid)
        self.failures.append(failure)
        return failure

    def take_failures(self) -> list[RequestFailure]:
        failures = self.failures
        self.failures = []
        self.owed_since_ns = 0
        return failures

    def take_answered(self, answered_id: str | None) -> list[RequestAttempt]:
        """Take the attempts up to the answered one. The next request can be on disk before this response is."""
        attempts = self.attempts
        if len(attempts) == 1 and attempts[0].id == answered_id:  # This is nearly every response.
            return [attempts.pop()]
        for count, answered in enumerate(attempts, 1):
            if answered.id == answered_id:
                self.attempts = attempts[count:]
                return [attempt for attempt in attempts[:count] if attempt.source == answered.source]
        return []

    def take_before(self, time_ns: int | None) -> list[RequestAttempt]:
        """Take the attempts that were made before a time, or all of them if it is None."""
        taken = []
        later = []
        for attempt in self.attempts:
            if time_ns is None or attempt.time_ns < time_ns:
                taken.append(attempt)
            else:
                later.append(attempt)
        self.attempts = later
        return taken


class PendingResponse(msgspec.Struct, eq=False):
    """This is a response that more rows may add to. Claude Code writes a row for each block, each with the usage."""

    id: str  # This is empty for a request that got no response, and behind a gateway that gives no ids.
    span_id: bytes
    model: str
    start_ns: int
    end_ns: int
    timing: Timing = Timing.INFERRED
    status: EndStatus = SUCCESS
    requested_model: str = ""
    usage: ApiUsage | None = None
    stop_reason: str | None = None
    purpose: str = ""
    blocks: list[ContentBlock] | None = None  # These are gathered only at the content level `full`.
    attributes: Attributes | None = None
    retries: Sequence[SpanEvent] = ()
    key: str = ""  # This is the id, or what stands for one that can repeat. See repeated_ids.py.
    request_id: str | None = None
    call_ids: list[str] = msgspec.field(default_factory=list)

    @property
    def is_streaming(self) -> bool:
        """Say whether the response is known to be incomplete. Versions that log no requests often omit stop reasons."""
        return self.timing is Timing.MEASURED and self.stop_reason is None

    def add_attempts(self, attempts: list[RequestAttempt], failures: list[RequestFailure]) -> None:
        """Start the call at its first attempt, and record each later one as a retry."""
        if attempts:
            self.start_ns = min(attempts[0].time_ns, self.end_ns)
            self.timing = Timing.MEASURED
            self.requested_model = attempts[-1].model
        if failures or len(attempts) > 1:
            # The interactive CLI records no failures, only the attempts that follow them.
            unexplained = attempts[1 + len(failures) :]
            failures = failures + [RequestFailure(attempt.time_ns, None) for attempt in unexplained]
            self.retries = [self._retry_event(failure) for failure in failures]

    def add_row(self, message: RowMessage, blocks: list[ContentBlock], time_ns: int) -> None:
        if time_ns > self.end_ns:
            self.end_ns = time_ns
        # Early rows can hold a placeholder for the output count. The largest is the latest.
        usage = message.usage
        known = self.usage
        if usage is not None and (known is None or (usage.output_tokens or 0) >= (known.output_tokens or 0)):
            self.usage = usage
        if message.stop_reason:
            self.stop_reason = message.stop_reason
        if self.blocks is not None:
            self.blocks += [block for block in blocks if block not in self.blocks]

    def to_model_call(self) -> ModelCall:
        """Describe the finished call for the span builder."""
        provider = provider_of(self.id, self.requested_model, self.model)
        call = ModelCall(self.span_id, self.start_ns, self.end_ns, self.timing, self.status, provider=provider)
        call.request_model = self.requested_model or self.model
        call.is_streamed = True
        call.finish_reason = self.stop_reason
        call.purpose = self.purpose
        call.attributes = self.attributes
        if self.id or self.usage is not None:
            call.response_id = self.id
            call.response_model = self.model
        if self.usage is not None:
            add_usage(call, self.usage, is_final=self.stop_reason is not None)
            if self.status.outcome is Outcome.ERROR:
                call.cost = _NOT_CHARGED
        if self.retries:
            call.retries = len(self.retries)
            call.events = self.retries
        if self.blocks:
            call.parts = message_parts(self.blocks)
        return call

    def _retry_event(self, failure: RequestFailure) -> SpanEvent:
        attributes: Attributes = {names.HTTP_STATUS: failure.http_status} if failure.http_status else {}
        return SpanEvent(names.RETRY_EVENT, max(failure.time_ns, self.start_ns), attributes)
