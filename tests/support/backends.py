"""This module runs the real Jaeger and the real Collector on loopback, with the shipped configuration files."""

import json
import subprocess
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import trustme

from tests.support.places import ROOT, program
from tests.support.running import free_port
from tests.support.servers import Server
from tests.support.spans import spans_of

CONFIGS = ROOT / "collector-config"


class Backend(Server):
    """A backend is a process that receives OTLP on free ports. `variables` fill in its configuration files."""

    def __init__(self, name, folder, configs, **variables):
        env = {"OTLP_GRPC_PORT": str(free_port()), "OTLP_HTTP_PORT": str(free_port())} | variables
        command = [program(name), *(f"--config={CONFIGS / config}" for config in configs)]
        super().__init__(command, env, folder / f"{name}.log", int(env["OTLP_HTTP_PORT"]))
        self.grpc_address = f"127.0.0.1:{env['OTLP_GRPC_PORT']}"
        self.url = f"http://127.0.0.1:{env['OTLP_HTTP_PORT']}"

    def validate(self):
        """Run the program's own check of its configuration, which starts nothing."""
        executable, *configs = self.command
        return subprocess.run([executable, "validate", *configs], env=self.env, capture_output=True, text=True)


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


def write_gateway_files(folder):
    """Write a certificate, its key, its authority `ca.pem` and some tokens. Return a gateway's variables for them."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    server = authority.issue_cert("127.0.0.1")
    server.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    server.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "tokens").write_bytes(b"first-token laptop\n\nthird-token\r\nsecond-token build server\n")
    files = {"TLS_CERT_FILE": "cert.pem", "TLS_KEY_FILE": "key.pem", "TOKENS_FILE": "tokens"}
    return {variable: str(folder / name) for variable, name in files.items()}


def adapted(name, replacements):
    """Return the text of a shipped file that takes no variables, with its addresses replaced."""
    text = (CONFIGS / name).read_text()
    for old, new in replacements.items():
        assert old in text, f"{name} no longer has {old}"
        text = text.replace(old, new)
    return text


def _spans(text):
    """Read an answer of Jaeger's API, which is a series of JSON objects."""
    decoder = json.JSONDecoder()
    position = 0
    results = []
    while text[position:].strip():
        answer, position = decoder.raw_decode(text, text.index("{", position))
        results.append(answer["result"])
    return spans_of(results)
