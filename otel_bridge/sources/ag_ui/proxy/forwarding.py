"""This ASGI application passes each request to the upstream, and the response back as it arrives."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial

import httpx

from otel_bridge.serving import is_loopback
from otel_bridge.sources.ag_ui.api.asgi import HttpExchange, Receive, Scope, Send, StreamTracerFactory, header_value
from otel_bridge.sources.ag_ui.proxy.upstream import Upstream

# These reasons for a stream's breaking off become the `error.type` of its run.
_UPSTREAM_UNREACHABLE = "upstream_unreachable"
_UPSTREAM_DISCONNECTED = "upstream_disconnected"

# These describe one connection (RFC 9110, section 7.6.1), apart from `expect`, which our server has answered already.
_HOP_BY_HOP_HEADERS = frozenset(
    {
        b"connection",
        b"expect",
        b"keep-alive",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"trailer",
        b"transfer-encoding",
        b"upgrade",
    }
)
# An agent may think for as long as it likes. Its client decides when to give up.
_TIMEOUTS = {"connect": 10.0, "read": None, "write": None, "pool": None}
# Each request gets a new connection. One that is reused may just have been closed, and a POST cannot be sent twice.
_CONNECTION_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=0)
# A request's body is read only a few chunks ahead of the upstream, so that an upload is never in memory whole.
_MAX_CHUNKS_AHEAD = 4

_Headers = list[tuple[bytes, bytes]]


class _RequestBody(httpx.AsyncByteStream):
    """This streams the client's body to httpx. It alone reads from the client, so it sees the client leave."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._chunks: asyncio.Queue[bytes | None] = asyncio.Queue(_MAX_CHUNKS_AHEAD)  # None ends the body.

    async def read_until_disconnect(self) -> None:
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                return

            if chunk := message.get("body"):
                await self._chunks.put(chunk)
            if not message.get("more_body"):
                await self._chunks.put(None)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self._chunks.get():
            yield chunk


class ReverseProxy:
    """This application follows no redirect, keeps no cookie, and takes no proxy from the environment."""

    def __init__(self, upstream: Upstream, make_tracer: StreamTracerFactory, warn: Callable[[str], None]) -> None:
        self._upstream = upstream
        self._make_tracer = make_tracer
        self._warn = warn
        self._transport = httpx.AsyncHTTPTransport(limits=_CONNECTION_LIMITS)
        # uvicorn takes a response that is broken off on purpose for a fault of ours.
        logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing" not in str(record.msg))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        target = self._upstream.target(scope["raw_path"], scope["query_string"])
        if target is None:
            await _send_text(send, 400, "otel-bridge proxy forwards only to paths of its upstream.")
            return

        exchange = HttpExchange(scope, receive, send, self._make_tracer)
        # A server that is stopping cancels each stream, and would print the traceback of every one.
        with suppress(asyncio.CancelledError):
            await exchange.run(partial(self._serve, exchange, target))

    async def _serve(self, exchange: HttpExchange, target: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        """Forward one request, until its response ends or its client leaves."""
        body = _RequestBody(receive)
        request = httpx.Request(
            scope["method"],
            self._upstream.origin,
            headers=self._request_headers(scope["headers"]),
            stream=body,
            extensions={"target": target, "timeout": _TIMEOUTS},
        )
        reading = asyncio.create_task(body.read_until_disconnect())
        forwarding = asyncio.create_task(self._forward(exchange, request, send))
        try:
            await asyncio.wait((reading, forwarding), return_when=asyncio.FIRST_COMPLETED)
        finally:
            reading.cancel()
            forwarding.cancel()  # This closes the connection to the upstream, so that the agent stops too.

        await asyncio.wait((reading, forwarding))
        if not forwarding.cancelled():
            forwarding.result()  # This raises whatever the task raised.

    async def _forward(self, exchange: HttpExchange, request: httpx.Request, send: Send) -> None:
        try:
            response = await self._transport.handle_async_request(request)
        except httpx.TransportError as error:
            exchange.abort_reason = _UPSTREAM_UNREACHABLE
            self._warn(f"no answer from {self._upstream.origin}: {_describe_transport_error(error)}")
            await _send_text(send, 502, "otel-bridge proxy got no answer from its upstream.")
            return

        try:
            headers = _end_to_end_headers(response.headers.raw)
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            async for chunk in response.aiter_raw():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        except httpx.TransportError:
            # Without the last message, our server cuts the connection. So the client too sees a stream that broke.
            exchange.abort_reason = _UPSTREAM_DISCONNECTED
            self._warn(f"{self._upstream.origin} broke off a response")
        finally:
            await response.aclose()

    def _request_headers(self, received: _Headers) -> _Headers:
        headers = _end_to_end_headers(received)

        # A local server checks the client's Host itself, and builds its redirects from it. Others route by it.
        keeps_host = is_loopback(self._upstream.host) and header_value(headers, b"host")
        if not keeps_host:
            others = [(name, value) for name, value in headers if name.lower() != b"host"]
            headers = [(b"host", self._upstream.authority.encode()), *others]

        if header_value(received, b"transfer-encoding"):
            headers.append((b"transfer-encoding", b"chunked"))
        return headers


def _end_to_end_headers(headers: _Headers) -> _Headers:
    """Return the headers without those that concern only the connection on which they came."""
    dropped = set(_HOP_BY_HOP_HEADERS)
    for listed in header_value(headers, b"connection").split(","):
        name = listed.strip().lower().encode("latin-1")
        if name not in (b"content-length", b"host"):  # Without these, the next hop would misread the message.
            dropped.add(name)

    if header_value(headers, b"transfer-encoding"):
        dropped.add(b"content-length")
    return [(name, value) for name, value in headers if name.lower() not in dropped]


def _describe_transport_error(error: httpx.TransportError) -> str:
    """Name the error. Only the message of a failed connection is sure to hold nothing of the request."""
    if isinstance(error, httpx.ConnectError) and str(error):
        return str(error)
    return type(error).__name__


async def _send_text(send: Send, status: int, text: str) -> None:
    body = f"{text}\n".encode()
    headers = [(b"content-type", b"text/plain; charset=utf-8"), (b"content-length", str(len(body)).encode())]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
