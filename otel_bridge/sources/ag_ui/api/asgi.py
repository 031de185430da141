"""Watches one HTTP exchange of an ASGI application, and changes nothing in it."""

from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from typing import Any

from otel_bridge.assembly import lenient_json
from otel_bridge.faults.guard import Guard
from otel_bridge.model.encodings import decode_text
from otel_bridge.model.limits import MAX_BODY_BYTES
from otel_bridge.sources.ag_ui.api.tap import CANCELLED, CLIENT_LEFT, Stopwatch, Tap

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]
# From the time of the request, a way to its body, and its trace headers
MakeTap = Callable[[Stopwatch, Callable[[], object], dict[str, str]], Tap]

_STREAMS = ("text/event-stream", "application/x-ndjson", "application/jsonl")
_PROTOBUF = "application/vnd.ag-ui.event+proto"
_WATCHING = Guard("watching an HTTP response for AG-UI events")


def header(headers: Iterable[Any], name: bytes) -> str:
    return next((bytes(value).decode("latin-1") for key, value in headers if key.lower() == name), "")


class Exchange:
    """Any other response than a stream of events costs a look at its headers."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, make_tap: MakeTap) -> None:
        self.reason = ""  # why the stream broke off, if it has
        self._scope = scope
        self._receive = receive
        self._send = send
        self._make_tap = make_tap
        self._watch = Stopwatch()
        self._body: list[bytes] | None = []  # None once it cannot be a run's request
        self._size = 0
        self._status = 0
        self._tap: Tap | None = None
        self._is_over = False

    async def run(self, app: App) -> None:
        try:
            await app(self._scope, self.receive, self.send)
        except Exception as error:
            self._end(None if self.reason else error)
            raise
        except BaseException:
            self.reason = self.reason or CANCELLED
            raise
        finally:
            self._end(None)

    async def receive(self) -> Message:
        message = await self._receive()
        with _WATCHING:
            if message["type"] == "http.disconnect":
                self.reason = self.reason or CLIENT_LEFT
            elif self._body is not None and (chunk := message.get("body")):
                self._size += len(chunk)
                is_json = self._body or decode_text(chunk[:64], "ignore").lstrip()[:1] in ("{", "")
                self._body.append(chunk)
                if not is_json or self._size > MAX_BODY_BYTES:
                    self._body = None
        return message

    async def send(self, message: Message) -> None:
        """The client gets its bytes first. What the message held is noted before, since middleware may change it."""
        now_ns = self._watch.now_ns()
        kind = message.get("type")
        body = message.get("body")
        is_last = kind == "http.response.body" and not message.get("more_body")
        if kind == "http.response.start":
            with _WATCHING:
                self._start(message)
        try:
            await self._send(message)
        except OSError:
            self.reason = self.reason or CLIENT_LEFT
            raise
        finally:
            if self._tap is not None and body and not self._is_over:
                with _WATCHING:
                    self._tap.feed_bytes(bytes(body), now_ns)
        if is_last:  # the application may go on with background tasks
            self._end(None)

    def _start(self, message: Message) -> None:
        headers = message.get("headers", ())
        if iter(headers) is headers:  # an iterator would be used up
            headers = message["headers"] = list(headers)
        self._status = message["status"]
        media_type = header(headers, b"content-type").lower().lstrip()
        if self._status < 300 and media_type.startswith((*_STREAMS, _PROTOBUF)):
            self._tap = self._new_tap()
            if media_type.startswith(_PROTOBUF):
                self._tap.give_up("it is protobuf. Have the client send Accept: text/event-stream")
            else:
                self._tap.expect_encoding(header(headers, b"content-encoding").strip().lower())

    def _new_tap(self) -> Tap:
        headers = self._scope.get("headers", ())
        caller = {name: value for name in ("traceparent", "tracestate") if (value := header(headers, name.encode()))}
        return self._make_tap(self._watch, self._request, caller)

    def _request(self) -> object:
        return lenient_json.load(b"".join(self._body)) if self._body else None

    def _end(self, error: Exception | None) -> None:
        if self._is_over:
            return
        self._is_over = True
        with _WATCHING:
            status = self._status if self._status >= 400 else 0
            if self._tap is None and self._body and (status or not self._status):
                self._tap = self._new_tap()  # a run that was asked for and never began
            if self._tap is not None:
                self._tap.close(self.reason, error=error, status=status)
        self._body = self._tap = None
