"""An exchange watches one HTTP request to an ASGI application and its response, and changes nothing in them."""

from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from http import HTTPStatus
from typing import Any, Protocol

from otel_bridge.assembly import lenient_json
from otel_bridge.faults.guard import Guard
from otel_bridge.model.encodings import decode_text
from otel_bridge.model.limits import MAX_BODY_BYTES
from otel_bridge.sources.ag_ui.api.stream_tracer import CANCELLED, CLIENT_DISCONNECTED, RequestClock, StreamTracer

# These are the types of the ASGI specification, under Starlette's names.
Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]

_TEXT_STREAM_TYPES = ("text/event-stream", "application/x-ndjson", "application/jsonl")
_PROTOBUF_STREAM_TYPE = "application/vnd.ag-ui.event+proto"
# This is enough for a byte-order mark and the white space before a body's first character.
_SNIFFED_BYTES = 64

_WATCHING = Guard("watching an HTTP response for AG-UI events")


class StreamTracerFactory(Protocol):
    """A factory makes the tracer for one response, and so decides where its spans go."""

    def __call__(
        self, clock: RequestClock, read_request: Callable[[], object], trace_headers: dict[str, str], /
    ) -> StreamTracer:
        """`trace_headers` holds the request's `traceparent` and `tracestate`, if it has them."""


def header_value(headers: Iterable[Any], name: bytes) -> str:
    """Return the first value of the header with this lower-case name, or an empty string."""
    for key, value in headers:
        if key.lower() == name:
            return bytes(value).decode("latin-1")
    return ""


class HttpExchange:
    """An exchange stands between a server and an application, and shows a stream of events to a tracer.

    Any other response costs only a look at its headers. `abort_reason` says why the stream broke off, if it has.
    """

    def __init__(self, scope: Scope, receive: Receive, send: Send, make_tracer: StreamTracerFactory) -> None:
        self.abort_reason = ""
        self._scope = scope
        self._server_receive = receive
        self._server_send = send
        self._make_tracer = make_tracer
        self._clock = RequestClock()
        self._request_chunks: list[bytes] = []
        self._request_size = 0
        self._may_be_run_request = True
        self._status: int | None = None
        self._tracer: StreamTracer | None = None
        self._has_ended = False

    async def run(self, app: App) -> None:
        """Let the application serve the request. Whatever it raises passes through."""
        try:
            await app(self._scope, self._receive, self._send)
        except Exception as error:
            # An error that follows a disconnection is its effect, and no failure of the run.
            self._end(None if self.abort_reason else error)
            raise
        except BaseException:
            self._note_abort(CANCELLED)
            raise
        finally:
            self._end()

    async def _receive(self) -> Message:
        message = await self._server_receive()
        with _WATCHING:
            if message["type"] == "http.disconnect":
                self._note_abort(CLIENT_DISCONNECTED)
            elif self._may_be_run_request and message.get("body"):
                self._keep_request_chunk(message["body"])
        return message

    async def _send(self, message: Message) -> None:
        """Send the message, and only then trace it, so that the client gets its bytes first."""
        # The message is read before it is sent, since other middleware may change it.
        now_ns = self._clock.now_ns()
        message_type = message.get("type")
        body = message.get("body")
        is_last = message_type == "http.response.body" and not message.get("more_body")
        if message_type == "http.response.start":
            with _WATCHING:
                self._start_response(message)

        try:
            await self._server_send(message)
        except OSError:
            self._note_abort(CLIENT_DISCONNECTED)
            raise
        finally:
            if self._tracer is not None and body and not self._has_ended:
                with _WATCHING:
                    self._tracer.feed_bytes(bytes(body), now_ns)

        if is_last:  # The application may go on with background tasks, which are no part of the run.
            self._end()

    def _note_abort(self, reason: str) -> None:
        """Keep the first reason, since the later ones are its effects."""
        if not self.abort_reason:
            self.abort_reason = reason

    def _keep_request_chunk(self, chunk: bytes) -> None:
        """Keep the request's body for as long as it may be a RunAgentInput. An upload is not held in memory."""
        self._request_size += len(chunk)
        is_first = not self._request_chunks
        if self._request_size > MAX_BODY_BYTES or (is_first and not _may_begin_json_object(chunk)):
            self._forget_request()
        else:
            self._request_chunks.append(chunk)

    def _forget_request(self) -> None:
        self._may_be_run_request = False
        self._request_chunks = []

    def _read_request(self) -> object:
        if not self._request_chunks:
            return None
        return lenient_json.load(b"".join(self._request_chunks))

    def _start_response(self, message: Message) -> None:
        headers = message.get("headers", ())
        if iter(headers) is headers:  # Reading an iterator would use it up, so the server gets a list in its place.
            headers = list(headers)
            message["headers"] = headers

        self._status = message["status"]
        if message["status"] >= HTTPStatus.MULTIPLE_CHOICES:
            return

        media_type = header_value(headers, b"content-type").lower().lstrip()
        if media_type.startswith(_TEXT_STREAM_TYPES):
            self._tracer = self._new_tracer()
            self._tracer.expect_encoding(header_value(headers, b"content-encoding").strip().lower())
        elif media_type.startswith(_PROTOBUF_STREAM_TYPE):
            self._tracer = self._new_tracer()
            self._tracer.ignore("it is protobuf. Have the client send Accept: text/event-stream")

    def _new_tracer(self) -> StreamTracer:
        request_headers = self._scope.get("headers", ())
        trace_headers = {}
        for name in ("traceparent", "tracestate"):
            if value := header_value(request_headers, name.encode()):
                trace_headers[name] = value
        return self._make_tracer(self._clock, self._read_request, trace_headers)

    def _end(self, error: Exception | None = None) -> None:
        """Close the tracer. Only the first call does anything."""
        if self._has_ended:
            return

        self._has_ended = True
        with _WATCHING:
            error_status = 0
            if self._status is not None and self._status >= HTTPStatus.BAD_REQUEST:
                error_status = self._status

            # A run that was asked for gets a span even if the server refused it or never answered.
            if self._tracer is None and self._request_chunks and (error_status or self._status is None):
                self._tracer = self._new_tracer()
            if self._tracer is not None:
                self._tracer.close(self.abort_reason, error=error, status=error_status)

        self._tracer = None
        self._forget_request()


def _may_begin_json_object(chunk: bytes) -> bool:
    start = decode_text(chunk[:_SNIFFED_BYTES], "ignore").lstrip()
    return not start or start.startswith("{")
