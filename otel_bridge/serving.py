"""Runs an ASGI application until SIGINT or SIGTERM. `proxy` and `serve` share it."""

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
from typing import Any

from otel_bridge.model.errors import BridgeError

LOOPBACK = "127.0.0.1"
_PACKAGES = ("httpx", "starlette", "uvicorn")
_BACKLOG = 2048  # uvicorn's own default
_GRACE_SECONDS = 5  # for requests that are under way; Docker kills after 10


def require_server_extra(command: str) -> None:
    """Call this before importing a module that needs Starlette, uvicorn or httpx."""
    if missing := [name for name in _PACKAGES if find_spec(name) is None]:
        raise BridgeError(
            f"`otel-bridge {command}` needs the `server` extra ({', '.join(missing)} not found). "
            "Install otel-bridge[server]: in a checkout, `pipx install --force '.[server]'`, or uv or pip."
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen(host: str = LOOPBACK, port: int = 0) -> socket.socket:
    """A listening socket. Port 0 takes any free one."""
    if not 0 <= port <= 65535:
        raise BridgeError(f"there is no port {port}. Choose one from 1 to 65535, or 0 for any free one.")
    host = host.strip("[]") or LOOPBACK
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError, ValueError) as error:
        number = getattr(error, "errno", None) or 0
        if number == errno.EADDRINUSE:
            raise BridgeError(f"port {port} on {host} is in use. Choose another with --port.") from None
        raise BridgeError(f"cannot listen on {host}:{port}: {os.strerror(number) if number > 0 else error}") from None
    # Accepted sockets inherit this. Without it, small writes wait for the peer's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run_server(app: Any, listener: socket.socket, purpose: str = "") -> None:
    """Print `Listening on URL` and `purpose` to stderr, and serve. Returns after a signal, for the caller to tidy."""
    import uvicorn

    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # a query string may hold a secret
        server_header=False,
        date_header=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    with listener, _stopping_on_signals(server):
        print(f"Listening on {url_of(listener)} {purpose}".rstrip(), file=sys.stderr, flush=True)
        if not is_loopback(listener.getsockname()[0]):
            print(
                "warning: other machines can reach this address, and it asks for no login", file=sys.stderr, flush=True
            )
        server.run([listener])


@contextmanager
def _stopping_on_signals(server: Any) -> Iterator[None]:
    """uvicorn raises the signal again once it has stopped, which by default would end the process there."""

    def stop(number: int, frame: object) -> None:
        server.should_exit = True

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
