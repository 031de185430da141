"""A transport sends one export request to an endpoint, over the protocol that the endpoint names."""

import threading
from typing import Protocol

from otel_bridge.delivery.answers import Answer, Verdict, timed_out
from otel_bridge.settings.endpoint import GRPC, Endpoint


class Transport(Protocol):
    """The stock exporters cannot do this job, since they neither send stored bytes nor say why a request failed."""

    def send(self, body: bytes, timeout: float) -> Answer:
        """Send an encoded ExportTraceServiceRequest. A failure is an answer, never an exception."""

    def close(self) -> None:
        """Release the connection, if there is one."""


def open_transport(endpoint: Endpoint) -> Transport:
    """Return the endpoint's transport. Only that one is imported, since grpc is slow to load."""
    if endpoint.protocol == GRPC:
        from otel_bridge.delivery.grpc_transport import GrpcTransport

        return GrpcTransport(endpoint)

    from otel_bridge.delivery.http_transport import HttpTransport

    return HttpTransport(endpoint)


def probe(endpoint: Endpoint, timeout: float) -> str:
    """Send an empty request, and return what is wrong with the endpoint. The text is empty if all is well."""
    answer = timed_out(timeout)

    def ask() -> None:
        nonlocal answer
        transport = open_transport(endpoint)
        answer = transport.send(b"", timeout)
        transport.close()

    # A socket's timeout does not cover the lookup of a name, so the request runs in a thread.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(timeout)

    # Some backends call an empty request invalid, which still shows that they are there and let us in.
    if answer.verdict in (Verdict.ACCEPTED, Verdict.REFUSED):
        return ""
    return answer.reason
