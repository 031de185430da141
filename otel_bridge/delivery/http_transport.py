"""OTLP over HTTP. The stock exporter cannot send stored bytes, and takes redirects and web pages for success."""

import json
import time
import zlib
from base64 import b64decode
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any
from urllib import request
from urllib.error import URLError
from urllib.parse import quote

from otel_bridge import __version__
from otel_bridge.delivery.tls import tls_context
from otel_bridge.delivery.transport import Answer, Verdict, settled
from otel_bridge.model.encodings import decode_text
from otel_bridge.settings.endpoint import JSON, Endpoint

_LONGEST_ANSWER = 4 * 1024 * 1024  # as in gRPC. A partial success may give a reason for each span.
_WINDOW_BITS = {"gzip": 31, "deflate": 15}
_VERDICTS = {
    **dict.fromkeys((400, 422), Verdict.REFUSED),
    **dict.fromkeys((408, 425, 429, 502, 503, 504), Verdict.UNAVAILABLE),
    413: Verdict.TOO_LARGE,
}
_HINTS = {401: "check the credentials", 403: "check the credentials", 404: "check the endpoint's path"}


class HttpTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._opener: request.OpenerDirector | None = None

    def send(self, body: bytes, timeout: float) -> Answer:
        return settled(self._post(body, timeout), self._endpoint)

    def close(self) -> None:
        pass  # each request has its own connection

    def _post(self, body: bytes, timeout: float) -> Answer:
        endpoint = self._endpoint
        headers = {"content-type": "application/x-protobuf", "user-agent": f"otel-bridge/{__version__}"}
        if endpoint.protocol == JSON:
            body = _as_json(body)
            headers["content-type"] = "application/json"
        if endpoint.compression in _WINDOW_BITS:
            body = zlib.compress(body, 1, _WINDOW_BITS[endpoint.compression])
            headers["content-encoding"] = endpoint.compression
        try:
            self._opener = self._opener or _opener(endpoint)
        except OSError as error:
            return Answer(Verdict.MISDIRECTED, f"cannot load the TLS files: {error}")
        try:
            post = request.Request(quote(endpoint.url, safe="%/:=&?~+!$,;'@()*[]"), body, headers | endpoint.headers)
            with self._opener.open(post, timeout=timeout) as response:
                answer = response.read(_LONGEST_ANSWER)
                if response.status < 300 and response.length and len(answer) < _LONGEST_ANSWER:
                    return Answer(Verdict.UNAVAILABLE, "the answer was cut off")  # it may have told of rejected spans
                return _judge(response.status, response.headers, answer)
        except (OSError, HTTPException, ValueError) as error:
            return _unreachable(error.reason if isinstance(error, URLError) else error, timeout)


def _opener(endpoint: Endpoint) -> request.OpenerDirector:
    """Without the handlers that follow redirects or raise on a status."""
    opener = request.OpenerDirector()
    opener.add_handler(request.HTTPHandler())
    if not endpoint.is_local:
        opener.add_handler(request.ProxyHandler())
    if endpoint.url.startswith("https"):
        opener.add_handler(request.HTTPSHandler(context=tls_context(endpoint)))
    return opener


def _unreachable(cause: object, timeout: float) -> Answer:
    if isinstance(cause, TimeoutError):
        return Answer(Verdict.UNAVAILABLE, f"no answer within {timeout:g} s")
    if isinstance(cause, HTTPException) and not isinstance(cause, OSError):
        return Answer(Verdict.UNAVAILABLE, "the answer was not HTTP/1; if this is a gRPC port, use grpc:// in the URL")
    reason = getattr(cause, "strerror", None) or str(cause)
    if getattr(cause, "reason", "") in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return Answer(Verdict.MISDIRECTED, "the answer was not TLS; if this port has none, use http:// in the URL")
    return Answer(Verdict.MISDIRECTED if "CERTIFICATE" in reason else Verdict.UNAVAILABLE, reason)


def _judge(status: int, headers: Message, body: bytes) -> Answer:
    kind = headers.get("content-type", "").lower()
    start = decode_text(body).lstrip()[:9].lower()
    # Web frameworks call an empty answer HTML too.
    is_page = ("html" in kind and bool(start)) or start.startswith(("<!doctype", "<html"))
    if 200 <= status < 300:
        if is_page:
            return Answer(
                Verdict.MISDIRECTED, "the answer is a web page, so this is no OTLP endpoint (Jaeger's own, or a login?)"
            )
        rejected, why = _partial_success(body, kind)
        return Answer(Verdict.ACCEPTED, (why or "no reason given") if rejected else "", rejected=rejected)
    if 300 <= status < 400:
        target = headers.get("location", "").partition("?")[0]
        return Answer(Verdict.MISDIRECTED, f"HTTP {status}: redirected to {target or 'nowhere'}; check the endpoint")
    verdict = _VERDICTS.get(status) or (Verdict.SERVER_ERROR if status >= 500 else Verdict.MISDIRECTED)
    words = "" if is_page else _error_text(body, kind)
    if "HTTPS" in words and verdict is Verdict.REFUSED:  # how Go's servers answer plain HTTP on a TLS port
        verdict = Verdict.MISDIRECTED
    if hint := _HINTS.get(status):
        words = f"{hint} ({words})" if words else hint
    return Answer(verdict, f"HTTP {status}: {words}" if words else f"HTTP {status}", _retry_after(headers))


def _partial_success(body: bytes, kind: str) -> tuple[int, str]:
    if body in (b"", b"\x0a\x00"):
        return 0, ""
    if "json" in kind:
        try:
            answer = json.loads(body)
            partial = answer.get("partialSuccess") or answer.get("partial_success") or {}
            rejected = int(partial.get("rejectedSpans") or partial.get("rejected_spans") or 0)
            return max(rejected, 0), str(partial.get("errorMessage") or partial.get("error_message") or "")
        except (ValueError, TypeError, AttributeError, RecursionError, OverflowError):
            return 0, ""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    try:
        success = ExportTraceServiceResponse.FromString(body).partial_success
    except DecodeError:
        return 0, ""
    return max(success.rejected_spans, 0), success.error_message


def _error_text(body: bytes, kind: str) -> str:
    if "protobuf" in kind:
        from google.protobuf.message import DecodeError
        from google.rpc.status_pb2 import Status

        try:
            return str(Status.FromString(body).message)
        except DecodeError:
            return ""
    return body.decode(errors="replace").strip()


def _retry_after(headers: Message) -> float:
    """A date is taken against the backend's own clock, since ours may be wrong."""
    text = headers.get("retry-after", "").strip()
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    return max(_date(text, 0) - _date(headers.get("date", ""), time.time()), 0)


def _date(text: str, otherwise: float) -> float:
    try:
        return parsedate_to_datetime(text).timestamp()
    except (ValueError, OverflowError):
        return otherwise


def _as_json(body: bytes) -> bytes:
    """Protobuf's own JSON, except that OTLP wants ids in hex."""
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    fields: dict[str, Any] = MessageToDict(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)
    for by_resource in fields.get("resourceSpans", ()):
        for span in (span for by_scope in by_resource["scopeSpans"] for span in by_scope["spans"]):
            for holder in (span, *span.get("links", ())):
                for key in holder.keys() & {"traceId", "spanId", "parentSpanId"}:
                    holder[key] = b64decode(holder[key]).hex()
    return json.dumps(fields).encode()
