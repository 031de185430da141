"""Takes spans from the outbox to the backend, one request at a time."""

from collections.abc import Callable

from filelock import FileLock, Timeout

from otel_bridge.delivery.database import OutboxError
from otel_bridge.delivery.outbox import REJECTED, Batch, Outbox
from otel_bridge.delivery.transport import Answer, Transport, Verdict, open_transport
from otel_bridge.settings.endpoint import Endpoint

_REQUEST_BYTES = 3 * 1024 * 1024  # gRPC servers take 4 MiB by default
_SMALLEST_REQUEST = 16 * 1024
# A backend that refuses everything would otherwise cost two requests for each span.
_MOST_REFUSALS_IN_A_ROW = 40
_STRIKES_BEFORE_A_SPLIT = 2
BUSY = Answer(Verdict.UNAVAILABLE, "another otel-bridge process is trying to deliver")


class Sender:
    def __init__(self, outbox: Outbox, endpoint: Endpoint, on_progress: Callable[[], None] = lambda: None) -> None:
        self._on_progress = on_progress
        self._outbox = outbox
        self._endpoint = endpoint
        self._transport: Transport | None = None
        self._request_bytes = _REQUEST_BYTES
        self._refusals = 0
        self._server_works = False
        self._lock_path = outbox.folder / f"sender-{outbox.salt & 0xFFFFFFFFFFFFFFFF:016x}.lock"

    def step(self) -> Answer | None:
        """Settle the next request's worth of spans. Returns why that failed, or None."""
        try:
            with FileLock(self._lock_path, blocking=False):
                problem = self._settle(self._outbox.next_batches(self._request_bytes))
                if problem is not None:
                    self._outbox.note_problem(problem.reason)
                return problem
        except Timeout:
            return BUSY
        except (OutboxError, OSError) as error:
            return Answer(Verdict.UNAVAILABLE, str(error))

    def close(self) -> None:
        if self._transport is not None:
            self._transport.close()

    def _settle(self, batches: list[Batch]) -> Answer | None:
        if not batches:
            return None
        body = b"".join(batch.body for batch in batches)
        can_be_halved = len(batches) > 1 or batches[0].spans > 1
        if len(body) > self._request_bytes and can_be_halved:
            return self._settle_halves(batches)
        self._transport = self._transport or open_transport(self._endpoint)
        answer = self._transport.send(body, self._endpoint.timeout)
        if answer.verdict in (Verdict.ACCEPTED, Verdict.TOO_LARGE, Verdict.REFUSED):
            self._on_progress()
        if answer.verdict is Verdict.ACCEPTED:
            self._refusals, self._server_works = 0, True
            self._outbox.remove(batches, REJECTED, answer.rejected, answer.reason)
            return None
        if answer.verdict in (Verdict.TOO_LARGE, Verdict.REFUSED):
            if answer.verdict is Verdict.TOO_LARGE and can_be_halved:
                self._request_bytes = max(min(self._request_bytes, len(body) * 2 // 3), _SMALLEST_REQUEST)
            self._refusals += answer.verdict is Verdict.REFUSED
            if can_be_halved and self._refusals <= _MOST_REFUSALS_IN_A_ROW:
                return self._settle_halves(batches)
            self._outbox.set_aside(batches, answer.reason)
            return None
        if answer.verdict is Verdict.SERVER_ERROR:
            # While other spans get through, the fault lies in these. Halving lets the sound ones among them go too.
            if self._server_works and can_be_halved and batches[0].strikes >= _STRIKES_BEFORE_A_SPLIT:
                self._server_works = False
                return self._settle_halves(batches)
            self._outbox.suspect(batches)
        return answer

    def _settle_halves(self, batches: list[Batch]) -> Answer | None:
        if len(batches) == 1:
            batches = self._outbox.split(batches[0])
        middle = len(batches) // 2
        return self._settle(batches[:middle]) or self._settle(batches[middle:])
