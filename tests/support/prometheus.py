"""This module runs the real Prometheus on loopback, with the shipped configuration and rules."""

import json
from urllib.error import HTTPError
from urllib.parse import urlencode

from tests.support.backends import adapted
from tests.support.places import program
from tests.support.running import free_port
from tests.support.servers import Server, open_url


class Prometheus(Server):
    """This Prometheus scrapes and runs its rules every second. `targets` maps each shipped address to a Collector."""

    def __init__(self, folder, config, targets):
        replacements = {name: f"127.0.0.1:{collector.env['METRICS_PORT']}" for name, collector in targets.items()}
        replacements["scrape_interval: 15s"] = "scrape_interval: 1s"
        (folder / config).parent.mkdir(parents=True)
        (folder / config).write_text(adapted(config, replacements))
        rules = adapted("prometheus-rules.yaml", {"interval: 1m": "interval: 1s"})
        (folder / "prometheus-rules.yaml").write_text(rules)

        port = free_port()
        command = [
            program("prometheus"),
            f"--config.file={folder / config}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{port}",
        ]
        super().__init__(command, {}, folder / "prometheus.log", port)
        self.url = f"http://127.0.0.1:{port}"

    def is_ready(self):
        try:
            return super().is_ready() and bool(self.get("query", query="1"))
        except HTTPError:
            return False

    def get(self, path, **parameters):
        """Return the data of an answer of its API."""
        with open_url(f"{self.url}/api/v1/{path}?{urlencode(parameters)}", timeout=60) as response:
            return json.load(response)["data"]
