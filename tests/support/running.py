"""This module runs otel-bridge as a user does."""

import io
import json
import socket
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from otel_bridge.cli.main import main
from tests.support.spans import spans_of

COMMAND = [sys.executable, "-m", "otel_bridge"]


class Result(NamedTuple):
    """This is the exit status of a command, with what it printed."""

    status: int
    out: str
    err: str


def cli(*arguments):
    """Run a command in this process, which is quick."""
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    err = io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Result(status, out.buffer.getvalue().decode(), err.getvalue())


def cli_process(*arguments, stdin=b"", **options):
    """Run a command in a process of its own."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, **options)
    return Result(done.returncode, done.stdout.decode(), done.stderr.decode())


def convert(*arguments):
    """Return the spans that `import --output` writes."""
    result = cli("import", *arguments, "--output", "-")
    assert result.status == 0, result.err
    return spans_of(map(json.loads, result.out.split("\n")[:-1]))


def wait_for(condition, timeout=30, what="the condition"):
    """Call `condition` until it gives a true value, and return that value."""
    deadline = time.monotonic() + timeout
    while True:
        if value := condition():
            return value
        assert time.monotonic() < deadline, f"{what} did not come about in {timeout} s"
        time.sleep(0.02)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
