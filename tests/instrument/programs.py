"""This module runs a traced program in a process of its own, which may fork and handle signals as it likes."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

_START = """
import os, signal, sys, threading, time
import otel_bridge
ENDPOINT = sys.argv[1]
"""


def run_program(code, endpoint, **variables):
    """Return the finished process. One that hangs fails the test, and is ended together with its children."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", _START + code, endpoint]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | variables, text=True, process_group=0, **pipes) as process:
        try:
            out, err = process.communicate(timeout=60)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    assert process.returncode == 0, err
    return subprocess.CompletedProcess(command, 0, out, err)
