"""This module runs the real OpenSearch, as one node on loopback."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request

from tests.support.backends import CONFIGS
from tests.support.places import program
from tests.support.running import free_port
from tests.support.servers import Server, open_url

SPAN_INDICES = "otel-bridge-jaeger-span-*"
_NOBODY = 65534


@contextmanager
def running_opensearch(*, quick_start=False):
    """Run an empty OpenSearch. It refuses to run as root, so root runs it as `nobody`.

    `quick_start` turns off Java's optimising compiler, which only pays in a long run.
    """
    installed = program("opensearch").resolve().parents[3]
    # It gets a copy of the program, since it writes there and since `nobody` cannot enter root's home.
    with tempfile.TemporaryDirectory(prefix="opensearch-") as name:
        folder = Path(name)
        shutil.copytree(installed, folder / "program", symlinks=True)
        (folder / "program" / "libexec" / "opensearch" / "plugins").mkdir(exist_ok=True)
        account = {}
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", "-h", f"{_NOBODY}:{_NOBODY}", folder], check=True)
            account = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
        with OpenSearch(folder, quick_start, **account) as opensearch:
            yield opensearch


class OpenSearch(Server):
    """This is the node. Its program and its data are in `folder`."""

    start_timeout = 600

    def __init__(self, folder, quick_start, **account):
        port = free_port()
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            # Otherwise the result would depend on how full the machine's disk is.
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        command = [folder / "program" / "bin" / "opensearch", *(f"-E{key}={value}" for key, value in settings.items())]
        env = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(folder / "program" / "lib" / "jvm"),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m",
            "OPENSEARCH_TMPDIR": str(folder),
        }
        if quick_start:
            env["OPENSEARCH_JAVA_OPTS"] += " -XX:TieredStopAtLevel=1"
        super().__init__(command, env, folder / "opensearch.log", port, cwd=folder, **account)
        self.url = f"http://127.0.0.1:{port}"

    def is_ready(self):
        try:
            return super().is_ready() and self.request("GET", "/_cluster/health")["status"] != "red"
        except HTTPError:
            return False

    def request(self, method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = Request(self.url + path, data, {"content-type": "application/json"}, method=method)
        with open_url(request, timeout=600) as response:
            return json.load(response)

    def run_script(self, name):
        """Run a shipped script against this node, and return what it printed."""
        env = {"PATH": os.environ["PATH"], "OPENSEARCH_URL": self.url}
        done = subprocess.run(["sh", CONFIGS / name], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def stored_spans(self):
        """Return how many spans a search would find."""
        try:
            return self.request("GET", f"/{SPAN_INDICES}/_count")["count"]
        except HTTPError as error:
            if error.code != 503:  # An index is still being made.
                raise
            return 0

    def empty(self):
        """Delete all indices, and all that Jaeger and the setup script have added."""
        for path in ("/otel-bridge-*", "/_template/*", "/_ingest/pipeline/*"):
            self.request("DELETE", path)
