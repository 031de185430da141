"""This module describes the model calls that got no response."""

from otel_bridge.assembly.builder import UNFINISHED, EndStatus, ModelCall
from otel_bridge.model import ids, names
from otel_bridge.model.span import Outcome, Timing
from otel_bridge.sources.claude_code.assembly.responses import PendingRequests, PendingResponse, RequestAttempt
from otel_bridge.sources.claude_code.assembly.scope import SessionScope


def abandoned_call(
    scope: SessionScope, requests: PendingRequests, model: str, last_ns: int, next_turn_ns: int | None
) -> ModelCall | None:
    """Describe a call whose attempts had all failed when the turn ended. Return None for a copy of one."""
    start_ns = requests.owed_since_ns
    attempts = requests.take_before(next_turn_ns)
    failures = requests.take_failures()
    key = attempts[0].id if attempts else scope.id_key(failures[0].uuid, failures[0].time_ns)
    span_id = ids.span_id("request", key)
    if not scope.builder.claim(span_id):
        return None
    end_ns = max(last_ns, failures[-1].time_ns, attempts[-1].time_ns if attempts else 0)
    http_status = failures[-1].http_status
    status = EndStatus(Outcome.ERROR, str(http_status or "api_error"))
    response = PendingResponse("", span_id, model, start_ns, end_ns, status=status)
    response.add_attempts(attempts, failures)
    if http_status:
        response.attributes = {names.HTTP_STATUS: http_status}
    return response.to_model_call()


def unanswered_call(
    scope: SessionScope, requests: PendingRequests, attempts: list[RequestAttempt], status: EndStatus, end_ns: int
) -> ModelCall | None:
    """Describe a call that was under way when the turn ended. Return None for a copy of one."""
    span_id = ids.span_id("request", attempts[0].id)
    if not scope.builder.claim(span_id):
        return None
    response = PendingResponse("", span_id, "", end_ns, end_ns, status=status)
    response.add_attempts(attempts, requests.take_failures())
    if status is UNFINISHED:
        response.timing = Timing.UNKNOWN
    return response.to_model_call()
