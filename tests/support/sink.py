"""This module has OTLP backends on loopback whose answers a test can script."""

import json
import socket
import struct
import threading
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.spans import spans_of, spans_of_protobuf


@dataclass
class Reply:
    """This is a scripted HTTP answer."""

    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    keeps: slice | None = None  # which of the request's spans count as accepted; by default none


# HANG never answers, and RESET breaks the connection. Their statuses only keep them unequal to other replies.
HANG = Reply(-1)
RESET = Reply(-2)


@dataclass
class Request:
    """This is an export request as the sink received it."""

    path: str
    headers: dict
    size: int
    spans: list
    time: float


class Sink:
    """The sink is an OTLP/HTTP backend, and `spans` are those that it accepted.

    `answer` takes a Request and returns a Reply, or None for a plain 200.
    """

    def __init__(self, answer=lambda request: None, tls=None):
        self.answer = answer
        self.requests = []
        self.spans = []
        self.parse = spans_of_protobuf  # a test with very many spans can put something quicker here
        self.port = 0
        self._tls = tls
        self._server = None

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"

    def script(self, *replies):
        """Give these answers in turn, and then plain 200s."""
        queue = list(replies)
        self.answer = lambda request: queue.pop(0) if queue else None

    def start(self):
        """Start to listen. After `stop`, the sink comes back on the same port."""
        server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server = server
        server.sink = self
        server.stopped = threading.Event()
        server.handle_error = lambda *_: None
        if self._tls:
            server.socket = self._tls.wrap_socket(server.socket, server_side=True)
        self.port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        if self._server is not None:
            self._server.stopped.set()
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class _Handler(BaseHTTPRequestHandler):
    """This handler records each request, and answers as the sink's script says."""

    def do_POST(self):
        sink = self.server.sink
        size = int(self.headers["content-length"])
        body = self.rfile.read(size)
        if len(body) < size:
            return  # the sender was killed
        if self.headers["content-encoding"]:
            body = zlib.decompress(body, 32 + zlib.MAX_WBITS)  # gzip or deflate, by the header
        spans = spans_of([json.loads(body)]) if "json" in self.headers["content-type"] else sink.parse(body)
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, size, spans, time.monotonic())
        sink.requests.append(request)
        reply = sink.answer(request) or Reply(keeps=slice(None))
        if reply is HANG:
            self.server.stopped.wait(60)
        elif reply is RESET:
            # Closing with a linger time of 0 sends a TCP reset.
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        else:
            if reply.keeps:
                sink.spans += spans[reply.keeps]
            with suppress(OSError):
                self.send_response(reply.status)
                for name, value in ({"content-type": "application/x-protobuf"} | reply.headers).items():
                    self.send_header(name, value)
                self.send_header("content-length", str(len(reply.body)))
                self.end_headers()
                self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


@dataclass
class GrpcReply:
    """This is a scripted gRPC answer."""

    code: str = "OK"
    details: str = ""
    body: bytes = b""
    trailers: tuple = ()
    keeps: slice | None = None


class GrpcSink(Sink):
    """This sink speaks gRPC, and takes a GrpcReply for a Reply. `tls` comes from `grpc.ssl_server_credentials`."""

    def __init__(self, answer=lambda request: None, tls=None, options=()):
        super().__init__(answer, tls)
        self._options = options

    @property
    def url(self):
        return super().url.replace("http", "grpc")

    def start(self):
        from concurrent.futures import ThreadPoolExecutor

        import grpc

        methods = {"Export": grpc.unary_unary_rpc_method_handler(self._export)}
        service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
        server = grpc.server(ThreadPoolExecutor(4), [service], options=self._options)
        self._server = server
        address = f"127.0.0.1:{self.port}"
        self.port = server.add_secure_port(address, self._tls) if self._tls else server.add_insecure_port(address)
        server.start()
        return self

    def stop(self):
        if self._server is not None:
            self._server.stop(0).wait()
            self._server = None

    def _export(self, body, context):
        import grpc

        spans = spans_of_protobuf(body)
        request = Request("", dict(context.invocation_metadata()), len(body), spans, time.monotonic())
        self.requests.append(request)
        reply = self.answer(request) or GrpcReply(keeps=slice(None))
        if reply is HANG:
            while context.is_active():
                time.sleep(0.02)
            return b""
        if reply.keeps:
            self.spans += spans[reply.keeps]
        context.set_trailing_metadata(reply.trailers)
        if reply.code != "OK":
            context.abort(grpc.StatusCode[reply.code], reply.details)
        return reply.body
