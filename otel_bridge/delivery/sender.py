"""Takes spans from the outbox to the backend, one request at a time."""

import time
from collections.abc import Callable

from filelock import FileLock, Timeout

from otel_bridge.delivery.database import OutboxError
from otel_bridge.delivery.outbox import BATCH_BYTES, REJECTED, SUSPECT, Batch, Outbox
from otel_bridge.delivery.transport import Answer, Transport, Verdict, open_transport
from otel_bridge.faults.description import describe_fault
from otel_bridge.settings.endpoint import Endpoint

_LARGEST_REQUEST = 3 * 1024 * 1024  # gRPC servers take 4 MiB by default
_FIRST_REQUEST = BATCH_BYTES + 32 * 1024  # one batch with its resources
_SMALLEST_REQUEST = 16 * 1024
# Refusals in a row after which requests are set aside whole, since a backend that refuses everything would cost two
# requests a span. 64 reach single spans from both ends. Once it has accepted any, the search is worth more.
_REFUSALS_AT_FIRST = 64
_REFUSALS_ONCE_IT_WORKS = 2000
BUSY = Answer(Verdict.UNAVAILABLE, "another otel-bridge process is trying to deliver")

_Request = list[Batch]


class Sender:
    def __init__(self, outbox: Outbox, endpoint: Endpoint, on_progress: Callable[[], None] = lambda: None) -> None:
        self.has_delivered = False
        self._on_progress = on_progress
        self._outbox = outbox
        self._endpoint = endpoint
        self._transport: Transport | None = None
        self._request_bytes = _FIRST_REQUEST
        self._allowed_bytes = _LARGEST_REQUEST
        self._refusals = 0
        self._accepted: tuple[_Request, Answer] | None = None  # and not yet out of the outbox, as on a full disk
        self._lock_path = outbox.folder / f"sender-{outbox.salt & 0xFFFFFFFFFFFFFFFF:016x}.lock"

    def step(self) -> Answer | None:
        """Settle the next request's worth of spans. Returns why that failed, or None."""
        try:
            with FileLock(self._lock_path, blocking=False):
                self._remove_accepted()
                problem = self._settle(self._outbox.next_batches(self._request_bytes))
                if problem is not None:
                    self._outbox.note_problem(problem.reason)
                return problem
        except Timeout:
            return BUSY
        except (OutboxError, OSError) as error:
            return Answer(Verdict.UNAVAILABLE, str(error))
        except Exception as error:  # or the courier's thread would end, and spans would wait with no reason given
            return Answer(Verdict.UNAVAILABLE, f"a fault in otel-bridge ({describe_fault(error)})")

    def close(self) -> None:
        if self._transport is not None:
            self._transport.close()

    def _settle(self, whole: _Request) -> Answer | None:
        pending = [whole] if whole else []
        problem = None
        while pending:
            # The smallest and the largest part in turn. One finds sound spans among scattered bad ones, and the other
            # finds them beside a long run of bad ones.
            pending.sort(key=_spans)
            request = pending.pop(-1 if self._refusals % 2 else 0)
            can_be_halved = _spans(request) > 1
            if can_be_halved and _size(request) > self._request_bytes:
                pending += self._halves(request)
                continue
            answer = self._send(request)
            if answer.verdict in (Verdict.UNAVAILABLE, Verdict.MISDIRECTED):
                return answer
            if answer.verdict is Verdict.SERVER_ERROR:
                # If the fault lies in these spans, halving once in each step lets the sound ones among them go.
                if can_be_halved and request is whole and request[0].strikes >= SUSPECT:
                    pending += self._halves(request)
                else:
                    self._outbox.suspect(request)
                    problem = answer
            elif answer.verdict is not Verdict.ACCEPTED:
                self._refusals += 1
                timeout = _REFUSALS_ONCE_IT_WORKS if self.has_delivered else _REFUSALS_AT_FIRST
                if can_be_halved and self._refusals <= timeout:
                    pending += self._halves(request)
                else:
                    self._outbox.set_aside(request, answer.reason)
        return problem

    def _send(self, request: _Request) -> Answer:
        self._transport = self._transport or open_transport(self._endpoint)
        started = time.monotonic()
        answer = self._transport.send(b"".join(batch.body for batch in request), self._endpoint.timeout)
        self._resize(request, answer, time.monotonic() - started)
        if answer.verdict is Verdict.ACCEPTED:
            self._refusals = 0
            self.has_delivered = True
            self._accepted = (request, answer)
            self._remove_accepted()
        elif answer.retry_after:
            answer = answer._replace(reason=f"{answer.reason} (it asks for a pause of {answer.retry_after:g} s)")
        if answer.verdict in (Verdict.ACCEPTED, Verdict.TOO_LARGE, Verdict.REFUSED):
            self._on_progress()
        return answer

    def _remove_accepted(self) -> None:
        if self._accepted is not None:
            request, answer = self._accepted
            self._outbox.remove(request, REJECTED, answer.rejected, answer.reason)
            self._accepted = None

    def _resize(self, request: _Request, answer: Answer, seconds: float) -> None:
        """A large request times out on a slow uplink, and some proxies hang up on it in place of a 413."""
        wanted = self._request_bytes
        if answer.verdict is Verdict.TOO_LARGE and _spans(request) > 1:
            self._allowed_bytes = min(self._allowed_bytes, _size(request) * 2 // 3)
        elif answer.verdict is Verdict.UNAVAILABLE and not answer.retry_after:
            wanted = min(wanted, _size(request) // 2)
        elif answer.verdict is Verdict.ACCEPTED and seconds < self._endpoint.timeout / 4:
            wanted *= 2
        self._request_bytes = max(min(wanted, self._allowed_bytes), _SMALLEST_REQUEST)

    def _halves(self, request: _Request) -> list[_Request]:
        batches = request if len(request) > 1 else self._outbox.split(request[0])
        middle = len(batches) // 2
        return [batches[:middle], batches[middle:]] if batches else []


def _spans(request: _Request) -> int:
    return sum(batch.spans for batch in request)


def _size(request: _Request) -> int:
    return sum(len(batch.body) for batch in request)
