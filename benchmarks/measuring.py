"""This module runs a command in a scratch home, and measures it."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

OURS = [sys.executable, "-m", "otel_bridge"]
Command = Sequence[str | Path]


def seconds(command: Command, home: Path) -> float:
    """Run the command, and return its wall time."""
    began = time.perf_counter()
    process = _start(command, home)
    _finish(process)
    return time.perf_counter() - began


def medians(runs: int, *measurements: Callable[[], float]) -> list[float]:
    """Return the median of each measurement. They take turns, so that a change in the machine's load hits all alike."""
    samples: list[list[float]] = [[] for _ in measurements]
    for _ in range(runs):
        for values, measure in zip(samples, measurements, strict=True):
            values.append(measure())
    return [median(values) for values in samples]


def peak_megabytes(command: Command, home: Path) -> float:
    """Run the command, and return the peak memory of it and its children, with shared pages counted once."""
    process = _start(command, home)
    peak = 0
    waiter = threading.Thread(target=_finish, args=(process,))
    waiter.start()
    while waiter.is_alive():
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            family = [parent, *parent.children(recursive=True)]
            usages = [each.memory_full_info() for each in family]
            peak = max(peak, sum(getattr(usage, "pss", usage.rss) for usage in usages))
        waiter.join(0.02)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return peak / 1e6


class AcceptingBackend(ThreadingHTTPServer):
    """This backend accepts everything. It keeps the bodies undecoded, so it takes no time from what is measured."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _AcceptingHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies: list[bytes] = []

    def count_spans(self) -> int:
        count = 0
        for body in self.bodies:
            for by_resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                count += sum(len(by_scope.spans) for by_scope in by_resource.scope_spans)
        return count


@contextmanager
def backend() -> Iterator[AcceptingBackend]:
    """Run a backend on loopback."""
    with AcceptingBackend() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


class _AcceptingHandler(BaseHTTPRequestHandler):
    """This handler answers every request with an empty 200."""

    protocol_version = "HTTP/1.1"
    server: AcceptingBackend

    def do_POST(self) -> None:
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-type", "application/x-protobuf")
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def _start(command: Command, home: Path) -> subprocess.Popen[bytes]:
    environment = {"HOME": str(home), "OTELBRIDGE_HOME": str(home / "bridge"), "PATH": os.defpath, "LANG": "C.UTF-8"}
    return subprocess.Popen(command, env=environment, cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def _finish(process: subprocess.Popen[bytes]) -> None:
    _, errors = process.communicate()
    if process.returncode:
        raise RuntimeError(f"{process.args!r} failed: {errors.decode()}")
