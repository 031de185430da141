"""This module runs an ASGI application until SIGINT or SIGTERM, for every command that listens on a port."""

import errno
import ipaddress
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from otel_bridge.model.errors import BridgeError

if TYPE_CHECKING:
    import uvicorn

LOOPBACK = "127.0.0.1"
_SERVER_PACKAGES = ("httpx", "starlette", "uvicorn")
_MAX_PORT = 65535
# This is uvicorn's own default.
_BACKLOG = 2048
# Requests that are under way get this long to finish. Docker kills a container 10 seconds after it asks it to stop.
_SHUTDOWN_TIMEOUT_SECONDS = 5


def require_server_extra(command: str) -> None:
    """Raise a BridgeError unless the `server` extra is installed.

    Call this before importing a module that needs Starlette, uvicorn or httpx.
    """
    missing = [name for name in _SERVER_PACKAGES if find_spec(name) is None]
    if missing:
        raise BridgeError(
            f"`otel-bridge {command}` needs the `server` extra ({', '.join(missing)} not found). "
            "Install otel-bridge[server]: in a checkout, `pipx install --force '.[server]'`, or uv or pip."
        )


def is_loopback(host: str) -> bool:
    """Return whether a host name or an address can only mean this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen(host: str = LOOPBACK, port: int = 0) -> socket.socket:
    """Return a listening socket. Port 0 takes any free port."""
    if not 0 <= port <= _MAX_PORT:
        raise BridgeError(f"there is no port {port}. Choose one from 1 to {_MAX_PORT}, or 0 for any free one.")

    host = host.strip("[]") or LOOPBACK
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError, ValueError) as error:
        raise BridgeError(_describe_listen_error(error, host, port)) from None

    # Accepted sockets inherit this. Without it, small writes wait for the peer's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """Return the URL at which clients reach a listening socket."""
    host, port = listener.getsockname()[:2]
    if ":" in host:
        return f"http://[{host}]:{port}"
    return f"http://{host}:{port}"


def run_server(app: Any, listener: socket.socket, purpose: str = "") -> None:
    """Print `Listening on URL` and `purpose` to stderr, and serve `app`.

    The function returns after SIGINT or SIGTERM, so that the caller can clean up.
    """
    import uvicorn

    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # A query string may hold a secret.
        server_header=False,
        date_header=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    server = uvicorn.Server(config)
    with listener, _stop_on_signals(server):
        print(f"Listening on {url_of(listener)} {purpose}".rstrip(), file=sys.stderr, flush=True)
        if not is_loopback(listener.getsockname()[0]):
            warning = "warning: other machines can reach this address, and it asks for no login"
            print(warning, file=sys.stderr, flush=True)
        server.run([listener])


def _describe_listen_error(error: Exception, host: str, port: int) -> str:
    number = getattr(error, "errno", None) or 0
    if number == errno.EADDRINUSE:
        return f"port {port} on {host} is in use. Choose another with --port."

    # A failed name lookup has a negative number, which `strerror` does not know.
    cause = os.strerror(number) if number > 0 else str(error)
    return f"cannot listen on {host}:{port}: {cause}"


@contextmanager
def _stop_on_signals(server: "uvicorn.Server") -> Iterator[None]:
    """Make SIGINT and SIGTERM stop the server and nothing else.

    uvicorn raises the signal again once it has stopped, and the default handler would end the process there.
    """

    def stop(number: int, frame: object) -> None:
        server.should_exit = True

    previous_handlers = {}
    if threading.current_thread() is threading.main_thread():  # No other thread may set a handler.
        for number in (signal.SIGINT, signal.SIGTERM):
            previous_handlers[number] = signal.signal(number, stop)

    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
