"""This program starts a real viewer, imports a recording into it, and prints what the viewer's API then says.

Run it in a network namespace of its own, since Phoenix listens for gRPC on every address:

    unshare --map-root-user --net python -m tests.backends.viewer_visit phoenix PROGRAM FOLDER RECORDING
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from tests.support.running import cli_process, convert, wait_for

PORT = 6006
ADDRESS = f"http://127.0.0.1:{PORT}"
START_SECONDS = 600
SET_INTERFACE_FLAGS = 0x8914
INTERFACE_IS_UP = 1

PHOENIX_QUERY = """{ projects(first: 10) { edges { node {
  spans(first: 1000) { edges { node {
    name spanKind input { value } output { value } tokenCountTotal costSummary { total { cost } }
  } } }
  sessions(first: 10) { edges { node { sessionId firstInput { value } lastOutput { value } } } }
} } } }"""


def ask(path, body=None):
    data = None if body is None else json.dumps(body).encode()
    request = Request(ADDRESS + path, data, {"content-type": "application/json"})
    with build_opener(ProxyHandler({})).open(request, timeout=120) as response:
        return response.read()


@contextmanager
def serving(command, folder, health_path, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)} | variables
    server = psutil.Popen(command, cwd=folder, env=environment, stdout=sys.stderr, stdin=subprocess.DEVNULL)

    def answers():
        assert server.poll() is None, "the viewer has ended"
        with suppress(OSError):
            ask(health_path)
            return True

    try:
        wait_for(answers, START_SECONDS, "the viewer's start")
        yield
    finally:
        with suppress(psutil.Error):
            for process in [server, *server.children(recursive=True)]:
                process.kill()


def send(recording, *flags):
    result = cli_process("import", recording, "--close", "--content", "full", "--endpoint", ADDRESS, *flags)
    assert result.status == 0, result.err
    assert "warning" not in result.err, result.err


def visit_phoenix(program, folder, recording):
    variables = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(PORT),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }
    expected_spans = len(convert(recording))

    def read_back():
        time.sleep(0.5)  # Asking without a pause would keep Phoenix from its work.
        answer = json.loads(ask("/graphql", {"query": PHOENIX_QUERY}))
        assert "errors" not in answer, answer
        (edge,) = answer["data"]["projects"]["edges"]
        found = {name: [each["node"] for each in edge["node"][name]["edges"]] for name in ("spans", "sessions")}
        # Phoenix stores and prices spans in the background.
        is_priced = all(span["costSummary"] for span in found["spans"] if span["spanKind"] == "llm")
        return found if is_priced and len(found["spans"]) == expected_spans else None

    with serving([program, "serve"], folder, "/healthz", **variables):
        send(recording, "--viewer", "phoenix")
        return wait_for(read_back, 120, "Phoenix's spans")


def visit_mlflow(program, folder, recording):
    store = f"sqlite:///{folder}/mlflow.db"
    command = [program, "server", "--backend-store-uri", store, "--port", str(PORT), "--workers", "1"]
    variables = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with serving(command, folder, "/health", **variables):
        send(recording, "--viewer", "mlflow", "--header", "x-mlflow-experiment-id=0")
        location = {"type": "MLFLOW_EXPERIMENT", "mlflow_experiment": {"experiment_id": "0"}}
        traces = json.loads(ask("/api/3.0/mlflow/traces/search", {"locations": [location]}))["traces"]
        return [json.loads(ask(f"/api/3.0/mlflow/traces/get?trace_id={each['trace_id']}"))["trace"] for each in traces]


def main(viewer, program, folder, recording):
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", INTERFACE_IS_UP))
    visit = {"phoenix": visit_phoenix, "mlflow": visit_mlflow}[viewer]
    print(json.dumps(visit(program, Path(folder), recording)))


if __name__ == "__main__":
    main(*sys.argv[1:])
