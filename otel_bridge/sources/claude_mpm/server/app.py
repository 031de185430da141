"""The one route of claude-mpm's dashboard that its hooks use."""

from collections.abc import Callable

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from otel_bridge.model.limits import MAX_BODY_BYTES
from otel_bridge.serving import is_loopback
from otel_bridge.sources.claude_mpm.server.journal import JournalError
from otel_bridge.sources.claude_mpm.server.receiver import BadEvent, Receiver

PATH = "/api/events"
# What an HTML form can send JSON as. Old browsers post forms without an Origin.
_FORM_TYPES = ("text/plain", "multipart/form-data")


class _Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def make_app(receiver: Receiver, warn: Callable[[str], None]) -> Starlette:
    async def post(request: Request) -> Response:
        try:
            _check(request.headers)
            await run_in_threadpool(receiver.receive, await _body_of(request))
        except ClientDisconnect:
            warn("a post was cut short by its sender, so its event is lost")
            return Response(status_code=400)
        except (_Refusal, BadEvent, JournalError) as error:
            status = error.status if isinstance(error, _Refusal) else 400 if isinstance(error, BadEvent) else 503
            warn(f"refused a post: {error}")  # claude-mpm does not look at the answer
            return PlainTextResponse(f"{error}\n", status)
        return Response(status_code=204)

    return Starlette(routes=[Route(PATH, post, methods=["POST"])])


def _check(headers: Headers) -> None:
    """Any web page can make a browser post to loopback, also under a name of its own that resolves to it."""
    if "origin" in headers or "sec-fetch-site" in headers:
        raise _Refusal(403, "it comes from a web page")
    host = headers.get("host", "localhost")
    if not is_loopback(host if host.endswith("]") or ":" not in host else host.rpartition(":")[0]):
        raise _Refusal(403, "its Host is not localhost or a loopback address")
    if headers.get("content-type", "").lower().lstrip().startswith(_FORM_TYPES):
        raise _Refusal(415, "its Content-Type must be application/json")
    if headers.get("content-encoding", "identity").lower() != "identity":
        raise _Refusal(415, "its body must not be compressed")


async def _body_of(request: Request) -> bytes:
    too_large = _Refusal(413, f"its body is over {MAX_BODY_BYTES >> 20} MB")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)
