"""A transport sends one export request to an endpoint, over the protocol that the endpoint names."""

import re
import threading
from importlib import import_module
from typing import Protocol

from otel_bridge.delivery.answers import Answer, Verdict, timed_out
from otel_bridge.settings.endpoint import GRPC, Endpoint

# The HTTP transport needs these only for JSON, or for an answer that is no plain success.
_IMPORTED_ON_DEMAND = (
    "google.protobuf.json_format",
    "google.rpc.status_pb2",
    "opentelemetry.proto.collector.trace.v1.trace_service_pb2",
)
# This request has one resource with one scope, and no spans.
_REQUEST_WITHOUT_SPANS = b"\x0a\x04\x0a\x00\x12\x00"
_WANTS_SPANS = re.compile(r"\bempty\b|\bno (spans?|traces?|data)\b|at least one", re.IGNORECASE)


class Transport(Protocol):
    """The stock exporters cannot do this job, since they neither send stored bytes nor say why a request failed."""

    def send(self, body: bytes, timeout: float) -> Answer:
        """Send an encoded ExportTraceServiceRequest. A failure is an answer, never an exception."""

    def close(self) -> bool:
        """Close a connection that is kept open, and return whether there was one. Any thread may call this."""


class _HeldTransport:
    """This transport sends nothing, because it is not clear who is to get the spans."""

    def __init__(self, problem: str) -> None:
        self._answer = Answer(Verdict.MISCONFIGURED, problem)

    def send(self, body: bytes, timeout: float) -> Answer:
        return self._answer

    def close(self) -> bool:
        return False


def open_transport(endpoint: Endpoint) -> Transport:
    """Return the endpoint's transport. Only that one is imported, since grpc is slow to load."""
    if endpoint.problem:
        return _HeldTransport(endpoint.problem)

    if endpoint.protocol == GRPC:
        from otel_bridge.delivery.grpc_transport import GrpcTransport

        return GrpcTransport(endpoint)

    from otel_bridge.delivery.http_transport import HttpTransport

    return HttpTransport(endpoint)


def import_transport(endpoint: Endpoint) -> None:
    """Import now all that sending to the endpoint will need.

    A child that is forked while another thread imports a module waits for ever if it imports that module too.
    """
    if endpoint.protocol == GRPC:
        import grpc

        # gRPC imports the rest of itself for its first channel. One that gets no request connects to nothing.
        grpc.insecure_channel("127.0.0.1:0").close()

    open_transport(endpoint).close()
    for name in _IMPORTED_ON_DEMAND:
        import_module(name)


def probe(endpoint: Endpoint, timeout: float, *, has_taken_spans: bool = False) -> str:
    """Send a request without spans, and return what is wrong with the endpoint. The text is empty if all is well.

    `has_taken_spans` says that the endpoint is known to accept real requests, even if it should refuse this one.
    """
    answer = timed_out(timeout)

    def ask() -> None:
        nonlocal answer
        transport = open_transport(endpoint)
        answer = transport.send(b"", timeout)
        if answer.verdict is Verdict.REFUSED:
            # Some backends refuse an empty body before they look at anything else.
            answer = transport.send(_REQUEST_WITHOUT_SPANS, timeout)
        transport.close()

    # A socket's timeout does not cover the lookup of a name, so the request runs in a thread.
    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    thread.join(timeout)

    if answer.verdict is Verdict.ACCEPTED:
        return ""
    if answer.verdict is not Verdict.REFUSED:
        return answer.reason
    if has_taken_spans or _WANTS_SPANS.search(answer.reason):
        return ""
    return f"it refused a test request with {answer.reason}"
