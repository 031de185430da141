"""These handlers make urllib's `timeout` a limit for the whole response.

On its own it limits each read, so a server that sends a byte now and then is waited for without end.
"""

import io
import socket
import time
from collections.abc import Callable
from http.client import HTTPConnection, HTTPResponse
from typing import Any
from urllib import request


class _DeadlineReader(io.RawIOBase):
    """This reads from a socket, and raises TimeoutError from the deadline on."""

    def __init__(self, connected: socket.socket, deadline: float) -> None:
        self._socket = connected
        self._file = connected.makefile("rb", buffering=0)
        self._deadline = deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        seconds_left = self._deadline - time.monotonic()
        if seconds_left <= 0:
            raise TimeoutError
        self._socket.settimeout(seconds_left)
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _DeadlineHandler(request.AbstractHTTPHandler):
    """This handler gives each connection responses that end at the deadline. A proxy's own is one of them."""

    def do_open(self, http_class: Callable[..., HTTPConnection], req: request.Request, **options: Any) -> HTTPResponse:
        deadline = time.monotonic() + (req.timeout or 0)

        class DeadlineResponse(HTTPResponse):
            """This response is read under the deadline of its request."""

            def __init__(self, connected: socket.socket, *arguments: Any, **keywords: Any) -> None:
                super().__init__(connected, *arguments, **keywords)
                self.fp.close()
                self.fp = io.BufferedReader(_DeadlineReader(connected, deadline))

        def make_connection(host: str, *arguments: Any, **keywords: Any) -> HTTPConnection:
            connection = http_class(host, *arguments, **keywords)
            connection.response_class = DeadlineResponse
            return connection

        return super().do_open(make_connection, req, **options)


class DeadlineHttpHandler(_DeadlineHandler, request.HTTPHandler):
    """This handler opens `http://` URLs."""


class DeadlineHttpsHandler(_DeadlineHandler, request.HTTPSHandler):
    """This handler opens `https://` URLs."""
