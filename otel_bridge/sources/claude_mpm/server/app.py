"""Serves the one route of claude-mpm's dashboard that its hooks use."""

from collections.abc import Callable
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from otel_bridge.model.limits import MAX_BODY_BYTES
from otel_bridge.serving import is_loopback
from otel_bridge.sources.claude_mpm.server.journal import EventJournalError
from otel_bridge.sources.claude_mpm.server.receiver import EventReceiver, InvalidEventError

PATH = "/api/events"
# An HTML form can send JSON as these types, and old browsers post forms without an Origin.
_FORM_TYPES = ("text/plain", "multipart/form-data")
_TOO_LARGE = f"its body is over {MAX_BODY_BYTES // 2**20} MB"


class _RefusedPostError(Exception):
    """Says why a request is refused before its body is parsed, and with which status."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def make_app(receiver: EventReceiver, warn: Callable[[str], None]) -> Starlette:
    """Return the ASGI application, which answers a post once `receiver` has stored its event."""

    def refuse(status: HTTPStatus, error: Exception) -> Response:
        # claude-mpm does not look at the answer, so the user is told here.
        warn(f"refused a post: {error}")
        return PlainTextResponse(f"{error}\n", status)

    async def post(request: Request) -> Response:
        try:
            _check_headers(request.headers)
            body = await _read_body(request)
            await run_in_threadpool(receiver.receive, body)
        except ClientDisconnect:
            warn("a post was cut short by its sender, so its event is lost")
            return Response(status_code=HTTPStatus.BAD_REQUEST)
        except _RefusedPostError as error:
            return refuse(error.status, error)
        except InvalidEventError as error:
            return refuse(HTTPStatus.BAD_REQUEST, error)
        except EventJournalError as error:
            return refuse(HTTPStatus.SERVICE_UNAVAILABLE, error)
        return Response(status_code=HTTPStatus.NO_CONTENT)

    return Starlette(routes=[Route(PATH, post, methods=["POST"])])


def _check_headers(headers: Headers) -> None:
    """Refuse what no hook sends. Any web page can make a browser post to loopback, also under a name of its own."""
    if "origin" in headers or "sec-fetch-site" in headers:
        raise _RefusedPostError(HTTPStatus.FORBIDDEN, "it comes from a web page")
    if not is_loopback(_without_port(headers.get("host", "localhost"))):
        raise _RefusedPostError(HTTPStatus.FORBIDDEN, "its Host is not localhost or a loopback address")
    if headers.get("content-type", "").lower().lstrip().startswith(_FORM_TYPES):
        raise _RefusedPostError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "its Content-Type must be application/json")
    if headers.get("content-encoding", "identity").lower() != "identity":
        raise _RefusedPostError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "its body must not be compressed")


def _without_port(host: str) -> str:
    # The colons of an IPv6 address are inside its brackets.
    has_port = ":" in host and not host.endswith("]")
    return host.rpartition(":")[0] if has_port else host


async def _read_body(request: Request) -> bytes:
    """Read the body up to the limit, which also holds for a chunked one that states no length."""
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise _RefusedPostError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise _RefusedPostError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _TOO_LARGE)
    return bytes(body)
