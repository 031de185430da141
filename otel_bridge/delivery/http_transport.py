"""This transport sends OTLP over HTTP, as protobuf or as JSON."""

import json
import zlib
from base64 import b64decode
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib import request
from urllib.error import URLError
from urllib.parse import quote

from otel_bridge import __version__
from otel_bridge.delivery.answers import Answer, Verdict, finalize, timed_out
from otel_bridge.delivery.http_deadline import DeadlineHttpHandler, DeadlineHttpsHandler
from otel_bridge.delivery.http_responses import interpret_response
from otel_bridge.delivery.tls import tls_context
from otel_bridge.settings.endpoint import JSON, Endpoint

# gRPC has the same limit. A partial success may give a reason for each span.
_MAX_RESPONSE_BYTES = 4 * 1024 * 1024
# zlib chooses between the two containers by its window size.
_WINDOW_BITS = {"gzip": 31, "deflate": 15}
# These characters mean something in a URL, or are part of an escape that the user wrote.
_URL_PUNCTUATION = "%/:=&?~+!$,;'@()*[]"


class HttpTransport:
    """This transport follows no redirect, and does not take a web page for a success as the stock exporter does."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._opener: request.OpenerDirector | None = None

    def send(self, body: bytes, timeout: float) -> Answer:
        return finalize(self._post(body, timeout), self._endpoint)

    def close(self) -> bool:
        """Do nothing, since each request has a connection of its own."""
        return False

    def _post(self, body: bytes, timeout: float) -> Answer:
        if self._opener is None:
            try:
                self._opener = _make_opener(self._endpoint)
            except OSError as error:
                return Answer(Verdict.MISCONFIGURED, f"cannot load the TLS files: {error}")

        try:
            with self._opener.open(_make_request(self._endpoint, body), timeout=timeout) as response:
                return _read_answer(response, timeout)
        except URLError as error:
            return _interpret_failure(error.reason, timeout)
        except (OSError, HTTPException, ValueError) as error:
            return _interpret_failure(error, timeout)


def _read_answer(response: HTTPResponse, timeout: float) -> Answer:
    """Read a response's body. A success counts only if it is whole, since the rest may tell of rejected spans."""
    try:
        content = response.read(_MAX_RESPONSE_BYTES)
    except TimeoutError:
        if response.status >= 300:
            return interpret_response(response.status, response.headers, b"")
        # The server may do the same whenever it gets these spans, so others go first.
        return Answer(Verdict.SERVER_ERROR, f"the answer did not end within {timeout:g} s")

    is_cut_off = response.length and len(content) < _MAX_RESPONSE_BYTES
    if is_cut_off and response.status < 300:
        return Answer(Verdict.UNAVAILABLE, "the answer was cut off")
    return interpret_response(response.status, response.headers, content)


def _make_opener(endpoint: Endpoint) -> request.OpenerDirector:
    """Return an opener without the handlers that follow redirects or raise on a status."""
    opener = request.OpenerDirector()
    opener.add_handler(DeadlineHttpHandler())
    if not endpoint.is_local:
        opener.add_handler(request.ProxyHandler())
    if endpoint.url.startswith("https"):
        opener.add_handler(DeadlineHttpsHandler(context=tls_context(endpoint)))
    return opener


def _make_request(endpoint: Endpoint, body: bytes) -> request.Request:
    headers = {"content-type": "application/x-protobuf", "user-agent": f"otel-bridge/{__version__}"}
    if endpoint.protocol == JSON:
        body = _as_json(body)
        headers["content-type"] = "application/json"
    if endpoint.compression in _WINDOW_BITS:
        body = zlib.compress(body, zlib.Z_BEST_SPEED, _WINDOW_BITS[endpoint.compression])
        headers["content-encoding"] = endpoint.compression
    return request.Request(quote(endpoint.url, safe=_URL_PUNCTUATION), body, headers | endpoint.headers)


def _interpret_failure(cause: object, timeout: float) -> Answer:
    """Return the answer for a request that got no HTTP response."""
    if isinstance(cause, TimeoutError):
        return timed_out(timeout)
    if isinstance(cause, HTTPException) and not isinstance(cause, OSError):
        return Answer(Verdict.UNAVAILABLE, "the answer was not HTTP/1; if this is a gRPC port, use grpc:// in the URL")
    if getattr(cause, "reason", "") in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return Answer(Verdict.MISCONFIGURED, "the answer was not TLS; if this port has none, use http:// in the URL")

    reason = getattr(cause, "strerror", None) or str(cause)
    if "CERTIFICATE" in reason:
        return Answer(Verdict.MISCONFIGURED, reason)
    return Answer(Verdict.UNAVAILABLE, reason)


def _as_json(body: bytes) -> bytes:
    """Convert a request to protobuf's own JSON, except that OTLP wants ids in hex."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    fields = MessageToDict(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)
    for resource_spans in fields.get("resourceSpans", ()):
        for scope_spans in resource_spans.get("scopeSpans", ()):
            for span in scope_spans.get("spans", ()):
                _write_ids_in_hex(span)
                for link in span.get("links", ()):
                    _write_ids_in_hex(link)
    return json.dumps(fields).encode()


def _write_ids_in_hex(fields: dict[str, Any]) -> None:
    for key in ("traceId", "spanId", "parentSpanId"):
        if key in fields:
            fields[key] = b64decode(fields[key]).hex()
