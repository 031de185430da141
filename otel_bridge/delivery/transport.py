"""What a backend's answer means for the spans that were sent."""

import re
from enum import Enum, auto
from typing import NamedTuple, Protocol

from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.privacy.secrets import MASK
from otel_bridge.settings.endpoint import GRPC, Endpoint

_BADGER_LIMIT = re.compile(r"Key with size \d+ exceeded (\d{1,9}) limit")


class Verdict(Enum):
    ACCEPTED = auto()
    UNAVAILABLE = auto()  # try again later
    MISDIRECTED = auto()  # wrong credentials, address or protocol: the spans wait until the settings are mended
    SERVER_ERROR = auto()  # may be the fault of these spans, or of the server
    TOO_LARGE = auto()
    REFUSED = auto()  # for good


class Answer(NamedTuple):
    verdict: Verdict
    reason: str = ""
    retry_after: float = 0
    rejected: int = 0  # spans, of an accepted request


class Transport(Protocol):
    def send(self, body: bytes, timeout: float) -> Answer:
        """Post an ExportTraceServiceRequest. Never raises."""

    def close(self) -> None: ...


def open_transport(endpoint: Endpoint) -> Transport:
    if endpoint.protocol == GRPC:
        from otel_bridge.delivery.grpc_transport import GrpcTransport

        return GrpcTransport(endpoint)
    from otel_bridge.delivery.http_transport import HttpTransport

    return HttpTransport(endpoint)


def probe(endpoint: Endpoint, timeout: float) -> str:
    """Send an empty request. Returns what is wrong, or nothing."""
    import threading

    answers = [Answer(Verdict.UNAVAILABLE, f"no answer within {timeout:g} s")]

    def ask() -> None:
        transport = open_transport(endpoint)
        answers.append(transport.send(b"", timeout))
        transport.close()

    thread = threading.Thread(target=ask, daemon=True)  # a socket's timeout does not cover a name lookup
    thread.start()
    thread.join(timeout)
    # Some backends call an empty request invalid, which still shows that they are there and let us in.
    return "" if answers[-1].verdict in (Verdict.ACCEPTED, Verdict.REFUSED) else answers[-1].reason


def settled(answer: Answer, endpoint: Endpoint) -> Answer:
    """The last step for an answer of either protocol."""
    if not answer.reason:
        return answer
    # Jaeger calls itself unavailable for a span that its store can never hold, which would block all behind it.
    if too_long := _BADGER_LIMIT.search(answer.reason) if answer.verdict is not Verdict.ACCEPTED else None:
        return Answer(Verdict.REFUSED, f"an attribute is above Jaeger's limit of {too_long[1]} bytes")
    return answer._replace(reason=_safe_reason(answer.reason, endpoint))


def _safe_reason(text: str, endpoint: Endpoint) -> str:
    """A backend's words, fit to store and to show. Some repeat the credentials that they were given."""
    query_values = [pair.partition("=")[2] for pair in endpoint.url.partition("?")[2].split("&")]
    for value in (*endpoint.headers.values(), *query_values):
        for secret in (value, value.rpartition(" ")[2]):
            if len(secret) >= 6:
                text = text.replace(secret, MASK)
    return "".join(char if char.isprintable() else " " for char in ContentPolicy(Level.SUMMARY).line(text))
