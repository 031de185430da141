"""This module runs the real Jaeger and the real Collector on loopback, with the shipped configuration files."""

import json
import socket
import subprocess
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from tests.support.places import ROOT, program
from tests.support.running import free_port, wait_for
from tests.support.spans import spans_of

CONFIGS = ROOT / "collector-config"


class Backend:
    """A backend is a process that receives OTLP on free ports. `variables` fill in its configuration files."""

    def __init__(self, name, folder, configs, **variables):
        folder.mkdir(parents=True, exist_ok=True)
        self.log = folder / f"{name}.log"
        self.env = {"OTLP_GRPC_PORT": str(free_port()), "OTLP_HTTP_PORT": str(free_port())} | variables
        self.grpc_address = f"127.0.0.1:{self.env['OTLP_GRPC_PORT']}"
        self.url = f"http://127.0.0.1:{self.env['OTLP_HTTP_PORT']}"
        self._command = [program(name), *(f"--config={CONFIGS / config}" for config in configs)]
        self._process = None

    def start(self):
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(self._command, env=self.env, stdout=log, stderr=log)
        wait_for(self._listens, 60, "the backend's start")
        return self

    def validate(self):
        """Run the program's own check of its configuration, which starts nothing."""
        executable, *configs = self._command
        return subprocess.run([executable, "validate", *configs], env=self.env, capture_output=True, text=True)

    def stop(self, *, kill=False):
        if self._process is None:
            return
        if kill:
            self._process.kill()
        else:
            self._process.terminate()
        self._process.wait(60)
        self._process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(kill=True)

    def _listens(self):
        assert self._process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(self.env["OTLP_HTTP_PORT"]))) == 0


class Collector(Backend):
    """This is the real OpenTelemetry Collector, with its queue in `folder`."""

    def __init__(self, folder, configs=("collector.yaml",), **variables):
        super().__init__("otelcol", folder, configs, QUEUE_DIR=str(folder / "queue"), **variables)


class Jaeger(Backend):
    """This is the real Jaeger, with its store in `folder`."""

    def __init__(self, folder, configs=("jaeger.yaml",), **variables):
        ports = {"QUERY_HTTP_PORT": str(free_port()), "QUERY_GRPC_PORT": str(free_port())}
        super().__init__("jaeger", folder, configs, DATA_DIR=str(folder), **(ports | variables))
        self.page = f"http://127.0.0.1:{self.env['QUERY_HTTP_PORT']}"

    def get(self, path, **query):
        """Return the text of a page of Jaeger's API, or no text if there is no such page."""
        try:
            with build_opener(ProxyHandler({})).open(f"{self.page}{path}?{urlencode(query)}", timeout=60) as response:
                return response.read().decode()
        except HTTPError as error:
            if error.code != 404:
                raise
            return ""

    def trace(self, trace_id):
        """Return the spans of a trace. They are asked for raw, so that Jaeger does not hide one that it got twice."""
        return _spans(self.get(f"/api/v3/traces/{trace_id}", raw_traces="true"))

    def spans(self, service):
        """Return all spans of every trace that the service has a part in."""
        query = {
            "query.service_name": service,
            "query.start_time_min": "2020-01-01T00:00:00Z",
            "query.start_time_max": "2100-01-01T00:00:00Z",
            "query.num_traces": 10_000,
            "query.search_depth": 10_000,
            "query.raw_traces": "true",
        }
        return _spans(self.get("/api/v3/traces", **query))


def _spans(text):
    """Read an answer of Jaeger's API, which is a series of JSON objects."""
    decoder = json.JSONDecoder()
    position = 0
    results = []
    while text[position:].strip():
        answer, position = decoder.raw_decode(text, text.index("{", position))
        results.append(answer["result"])
    return spans_of(results)
