"""Passes each request to the upstream, and its response back as it arrives."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from functools import partial

import httpx

from otel_bridge.serving import is_loopback
from otel_bridge.sources.ag_ui.api.asgi import Exchange, MakeTap, Receive, Scope, Send, header
from otel_bridge.sources.ag_ui.proxy.upstream import Upstream

UNREACHABLE = "upstream_unreachable"
UPSTREAM_LEFT = "upstream_disconnected"
# They describe one connection (RFC 9110, section 7.6.1). The server has answered `expect` already.
_HOP_BY_HOP = frozenset(
    b"connection expect keep-alive proxy-authorization proxy-connection te trailer transfer-encoding upgrade".split()
)
# An agent may think for as long as it likes. Its client decides when to give up.
_TIMEOUTS = {"connect": 10.0, "read": None, "write": None, "pool": None}
# A connection for each request: one that is reused may just have been closed, and a POST cannot be sent twice.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=0)
_CHUNKS_AHEAD = 4  # of a request's body

_Headers = list[tuple[bytes, bytes]]


class _Body(httpx.AsyncByteStream):
    """The only reader of the client's side, so that it sees the client leave at any time."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._chunks: asyncio.Queue[bytes | None] = asyncio.Queue(_CHUNKS_AHEAD)

    async def read_until_client_leaves(self) -> None:
        while (message := await self._receive())["type"] != "http.disconnect":
            if chunk := message.get("body"):
                await self._chunks.put(chunk)
            if not message.get("more_body"):
                await self._chunks.put(None)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (chunk := await self._chunks.get()) is not None:
            yield chunk


class Proxy:
    """An ASGI application. It follows no redirect, keeps no cookie, and takes no proxy from the environment."""

    def __init__(self, upstream: Upstream, make_tap: MakeTap, warn: Callable[[str], None]) -> None:
        self._upstream = upstream
        self._make_tap = make_tap
        self._warn = warn
        self._transport = httpx.AsyncHTTPTransport(limits=_LIMITS)
        # uvicorn takes a response that is broken off on purpose for a fault of ours.
        logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing" not in str(record.msg))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        target = self._upstream.target(scope["raw_path"], scope["query_string"])
        if target is None:
            await _answer(send, 400, "otel-bridge proxy forwards only to paths of its upstream.")
            return
        exchange = Exchange(scope, receive, send, self._make_tap)
        with suppress(asyncio.CancelledError):  # the server is stopping, and would print each stream's traceback
            await exchange.run(partial(self._serve, exchange, target))

    async def _serve(self, exchange: Exchange, target: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        body = _Body(receive)
        request = httpx.Request(
            scope["method"],
            self._upstream.origin,
            headers=self._request_headers(scope["headers"]),
            stream=body,
            extensions={"target": target, "timeout": _TIMEOUTS},
        )
        listening = asyncio.create_task(body.read_until_client_leaves())
        forwarding = asyncio.create_task(self._forward(exchange, request, send))
        try:
            await asyncio.wait((listening, forwarding), return_when=asyncio.FIRST_COMPLETED)
        finally:
            listening.cancel()
            forwarding.cancel()  # which closes the connection, so that the agent stops too
        await asyncio.wait((listening, forwarding))
        if not forwarding.cancelled():
            forwarding.result()

    async def _forward(self, exchange: Exchange, request: httpx.Request, send: Send) -> None:
        try:
            response = await self._transport.handle_async_request(request)
        except httpx.TransportError as error:
            exchange.reason = UNREACHABLE
            # Only the message of a failed connection is sure to hold nothing of the request.
            cause = str(error) if isinstance(error, httpx.ConnectError) and str(error) else type(error).__name__
            self._warn(f"no answer from {self._upstream.origin}: {cause}")
            await _answer(send, 502, "otel-bridge proxy got no answer from its upstream.")
            return
        try:
            headers = _end_to_end(response.headers.raw)
            await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
            async for chunk in response.aiter_raw():
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        except httpx.TransportError:
            # Without its last message, the server cuts the connection. So the client too sees a stream that broke.
            exchange.reason = UPSTREAM_LEFT
            self._warn(f"{self._upstream.origin} broke off a response")
        finally:
            await response.aclose()

    def _request_headers(self, received: _Headers) -> _Headers:
        headers = _end_to_end(received)
        # A local server checks the client's Host itself, and builds its redirects from it. Others route by it.
        if not (is_loopback(self._upstream.host) and header(headers, b"host")):
            headers = [(b"host", self._upstream.authority.encode()), *(h for h in headers if h[0].lower() != b"host")]
        if header(received, b"transfer-encoding"):
            headers.append((b"transfer-encoding", b"chunked"))
        return headers


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> _Headers:
    headers = list(headers)
    named = {name.strip().lower().encode("latin-1") for name in header(headers, b"connection").split(",")}
    dropped = _HOP_BY_HOP | (named - {b"content-length", b"host"})
    if header(headers, b"transfer-encoding"):
        dropped |= {b"content-length"}
    return [(name, value) for name, value in headers if name.lower() not in dropped]


async def _answer(send: Send, status: int, text: str) -> None:
    body = f"{text}\n".encode()
    headers = [(b"content-type", b"text/plain; charset=utf-8"), (b"content-length", str(len(body)).encode())]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
