"""An HTTP response becomes an answer here. It may come from an OTLP backend, a proxy, or the wrong server."""

import time
from email.message import Message
from email.utils import parsedate_to_datetime

from otel_bridge.delivery.answers import Answer, Verdict, accepted
from otel_bridge.model.encodings import decode_text

_REFUSED_STATUSES = (400, 422)
_RETRYABLE_STATUSES = (408, 425, 429, 502, 503, 504)
_HINTS = {401: "check the credentials", 403: "check the credentials", 404: "check the endpoint's path"}
# These are an ExportTraceServiceResponse without a partial success, and with an empty one.
_PLAIN_SUCCESSES = (b"", b"\x0a\x00")


def interpret_response(status: int, headers: Message, body: bytes) -> Answer:
    """Return what a response means for the spans that were sent."""
    content_type = headers.get("content-type", "").lower()
    is_web_page = _is_web_page(body, content_type)

    if 200 <= status < 300:
        if is_web_page:
            reason = "the answer is a web page, so this is no OTLP endpoint (Jaeger's own, or a login?)"
            return Answer(Verdict.MISCONFIGURED, reason)
        return _interpret_success(body, content_type)

    if 300 <= status < 400:
        # The query of a login page may hold a token.
        target = headers.get("location", "").partition("?")[0] or "nowhere"
        return Answer(Verdict.MISCONFIGURED, f"HTTP {status}: redirected to {target}; check the endpoint")

    message = "" if is_web_page else _error_message(body, content_type)
    return Answer(_verdict(status, message), _describe_error(status, message), _retry_after(headers))


def _is_web_page(body: bytes, content_type: str) -> bool:
    text = decode_text(body).lstrip().lower()
    if not text:
        return False  # Web frameworks call an empty response HTML too.
    return "html" in content_type or text.startswith(("<!doctype", "<html"))


def _verdict(status: int, message: str) -> Verdict:
    if status == 413:
        return Verdict.TOO_LARGE
    if status in _REFUSED_STATUSES:
        # Go's servers answer plain HTTP on a TLS port with a 400 that names HTTPS.
        return Verdict.MISCONFIGURED if "HTTPS" in message else Verdict.REFUSED
    if status in _RETRYABLE_STATUSES:
        return Verdict.UNAVAILABLE
    if status >= 500:
        return Verdict.SERVER_ERROR
    return Verdict.MISCONFIGURED


def _describe_error(status: int, message: str) -> str:
    hint = _HINTS.get(status)
    if hint and message:
        return f"HTTP {status}: {hint} ({message})"
    if hint or message:
        return f"HTTP {status}: {hint or message}"
    return f"HTTP {status}"


def _interpret_success(body: bytes, content_type: str) -> Answer:
    """Read a partial success. A body that is none, such as `OK`, means that all spans were accepted."""
    if body in _PLAIN_SUCCESSES:
        return Answer(Verdict.ACCEPTED)

    # The generated classes are slow to import, and the usual response does not need them.
    from google.protobuf.json_format import Parse, ParseError
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    response = ExportTraceServiceResponse()
    try:
        if "json" in content_type:
            Parse(decode_text(body), response, ignore_unknown_fields=True)
        else:
            response.ParseFromString(body)
    except (DecodeError, ParseError):
        return Answer(Verdict.ACCEPTED)
    return accepted(response.partial_success.rejected_spans, response.partial_success.error_message)


def _error_message(body: bytes, content_type: str) -> str:
    if "protobuf" not in content_type:
        return decode_text(body).strip()

    from google.protobuf.message import DecodeError
    from google.rpc.status_pb2 import Status

    try:
        return str(Status.FromString(body).message)
    except DecodeError:
        return ""


def _retry_after(headers: Message) -> float:
    """Return the seconds that Retry-After asks for. A date is read by the backend's clock, since ours may be wrong."""
    text = headers.get("retry-after", "").strip()
    if text.replace(".", "", 1).isdecimal():
        return float(text)

    retry_at = _timestamp(text)
    if retry_at is None:
        return 0
    now = _timestamp(headers.get("date", "")) or time.time()
    return max(retry_at - now, 0)


def _timestamp(http_date: str) -> float | None:
    try:
        return parsedate_to_datetime(http_date).timestamp()
    except (ValueError, OverflowError):
        return None
