"""The sender takes spans from the outbox to the backend, one request at a time."""

import time
from collections import deque
from collections.abc import Callable

from otel_bridge.delivery.answers import Answer, Verdict
from otel_bridge.delivery.database import OutboxError
from otel_bridge.delivery.outbox import BATCH_BYTES, Batch, Outbox
from otel_bridge.delivery.sender_lock import SenderBusyError, sender_lock
from otel_bridge.delivery.transport import Transport, open_transport
from otel_bridge.faults.description import describe_fault
from otel_bridge.settings.endpoint import Endpoint

# gRPC servers take 4 MiB by default.
_MAX_REQUEST_BYTES = 3 * 1024 * 1024
# The first request has room for one batch with its resources.
_FIRST_REQUEST_BYTES = BATCH_BYTES + 32 * 1024
# This is some twenty spans. A backend that fails on so little does not fail because of the size.
_MIN_REQUEST_BYTES = 16 * 1024
# A backend that refuses everything would cost two requests a span, so halving stops after this many refusals in a row.
# They are enough to cut the largest request into parts of a few spans.
_MAX_REFUSALS = 2000

BUSY = Answer(Verdict.UNAVAILABLE, "another otel-bridge process is trying to deliver")

_Request = list[Batch]


class Sender:
    """A sender halves a request that is invalid or too large, and leaves the spans waiting after any other failure."""

    def __init__(self, outbox: Outbox, endpoint: Endpoint, on_progress: Callable[[], None] = lambda: None) -> None:
        """`on_progress` is called whenever the backend has accepted or refused a request."""
        self.has_delivered = False
        self._outbox = outbox
        self._endpoint = endpoint
        self._on_progress = on_progress
        self._transport: Transport | None = None
        self._request_bytes = _FIRST_REQUEST_BYTES
        self._backend_limit_bytes = _MAX_REQUEST_BYTES
        self._refusals_in_a_row = 0
        # On a full disk, an accepted request cannot be removed at once. It is kept here, so that it is not sent again.
        self._unrecorded: tuple[_Request, Answer] | None = None

    def step(self) -> Answer | None:
        """Deliver or set aside the next request's worth of spans. Return why that failed, or None."""
        try:
            with sender_lock(self._outbox.sender_lock_path):
                self._record_acceptance()
                problem = self._deliver(self._outbox.next_batches(self._request_bytes))
                if problem is not None:
                    self._outbox.note_problem(problem.reason)
                return problem
        except SenderBusyError:
            return BUSY
        except (OutboxError, OSError) as error:
            return Answer(Verdict.UNAVAILABLE, str(error))
        except Exception as error:
            # The background thread would end otherwise, and spans would wait with no reason given.
            return Answer(Verdict.UNAVAILABLE, f"a fault in otel-bridge ({describe_fault(error)})")

    def close(self) -> bool:
        """Close a connection that is kept open, and return whether there was one. The next `step` opens another."""
        return self._transport is not None and self._transport.close()

    def _deliver(self, batches: _Request) -> Answer | None:
        if not batches:
            return None

        # Larger parts go first, so that valid spans beside a long run of invalid ones get through early.
        pending = deque([batches])
        while pending:
            request = pending.popleft()
            can_be_halved = _span_count(request) > 1
            if can_be_halved and _size(request) > self._request_bytes:
                pending.extend(self._halves(request))
                continue

            answer = self._send(request)
            if answer.verdict is Verdict.ACCEPTED:
                self.has_delivered = True
                self._refusals_in_a_row = 0
                self._unrecorded = (request, answer)
                self._record_acceptance()
            elif answer.verdict in (Verdict.REFUSED, Verdict.TOO_LARGE):
                self._refusals_in_a_row += 1
                if can_be_halved and self._refusals_in_a_row <= _MAX_REFUSALS:
                    pending.extend(self._halves(request))
                else:
                    self._outbox.set_aside(request, answer.reason)
            else:
                if answer.verdict is Verdict.SERVER_ERROR:
                    self._outbox.postpone(request)
                return answer
            self._on_progress()
        return None

    def _send(self, request: _Request) -> Answer:
        if self._transport is None:
            self._transport = open_transport(self._endpoint)
        body = b"".join(batch.body for batch in request)
        started = time.monotonic()
        answer = self._transport.send(body, self._endpoint.timeout)
        self._adapt_request_size(request, answer, time.monotonic() - started)
        if answer.retry_after:
            return answer._replace(reason=f"{answer.reason} (it asks for a pause of {answer.retry_after:g} s)")
        return answer

    def _record_acceptance(self) -> None:
        if self._unrecorded is not None:
            request, answer = self._unrecorded
            self._outbox.remove(request, answer.rejected, answer.reason)
            self._unrecorded = None

    def _adapt_request_size(self, request: _Request, answer: Answer, seconds: float) -> None:
        wanted = self._request_bytes
        if answer.verdict is Verdict.TOO_LARGE and _span_count(request) > 1:
            self._backend_limit_bytes = min(self._backend_limit_bytes, _size(request) * 2 // 3)
        elif answer.verdict in (Verdict.UNAVAILABLE, Verdict.SERVER_ERROR) and not answer.retry_after:
            # A large request times out on a slow uplink, and some proxies fail on it in place of a 413.
            wanted = min(wanted, _size(request) // 2)
        elif answer.verdict is Verdict.ACCEPTED and seconds < self._endpoint.timeout / 4:
            wanted *= 2
        self._request_bytes = max(min(wanted, self._backend_limit_bytes), _MIN_REQUEST_BYTES)

    def _halves(self, request: _Request) -> list[_Request]:
        batches = request if len(request) > 1 else self._outbox.split(request[0])
        if not batches:
            return []  # Another process has moved the batch to another destination.
        middle = len(batches) // 2
        return [batches[:middle], batches[middle:]]


def _span_count(request: _Request) -> int:
    return sum(batch.spans for batch in request)


def _size(request: _Request) -> int:
    return sum(len(batch.body) for batch in request)
