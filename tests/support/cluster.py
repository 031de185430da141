"""This module runs the stack of collector-config/team/docker-compose.yml as plain processes on loopback."""

import os
from contextlib import ExitStack

from tests.support.backends import Collector, Jaeger, adapted, write_gateway_files
from tests.support.places import program
from tests.support.running import free_port
from tests.support.servers import Server

GATEWAY_CONFIGS = ["gateway.yaml", "gateway-two-jaegers.yaml", "collector-metrics.yaml"]
JAEGER_CONFIGS = ["jaeger-opensearch.yaml", "jaeger-metrics.yaml"]
TOKEN = "first-token"


class LoadBalancer(Server):
    """This is the real nginx with the shipped configuration, in which only the addresses are changed."""

    def __init__(self, folder, gateways, jaegers):
        ports = {shipped: free_port() for shipped in (4317, 4318, 16686)}
        replacements = {f"listen {shipped};": f"listen 127.0.0.1:{port};" for shipped, port in ports.items()}
        # Without names to look up, Docker's resolver is not needed.
        replacements["resolver 127.0.0.11"] = "# resolver"
        replacements[" resolve "] = " "
        for number, (gateway, jaeger) in enumerate(zip(gateways, jaegers, strict=True), 1):
            replacements[f"gateway-{number}:4317"] = gateway.grpc_address
            replacements[f"gateway-{number}:4318"] = gateway.url.removeprefix("http://")
            replacements[f"jaeger-{number}:16686"] = jaeger.page.removeprefix("http://")
        folder.mkdir()
        (folder / "nginx.conf").write_text(adapted("team/nginx.conf", replacements))

        nginx = program("nginx").resolve()
        stream_module = nginx.parents[1] / "lib" / "nginx" / "modules" / "ngx_stream_module.so"
        options = f"daemon off; master_process off; pid nginx.pid; load_module {stream_module};"
        if os.geteuid() == 0:
            options += " user root;"  # Its default is the group `nobody`, which Debian does not have.
        command = [nginx, "-p", folder, "-e", "stderr", "-c", "nginx.conf", "-g", options]
        super().__init__(command, {}, folder / "nginx.log", ports[4318])
        self.url = f"https://127.0.0.1:{ports[4318]}"
        self.grpc_url = f"grpcs://127.0.0.1:{ports[4317]}"
        self.page = f"http://127.0.0.1:{ports[16686]}"


class Cluster:
    """A cluster is a load balancer, two gateways and two Jaegers, on an OpenSearch that is already running."""

    def __init__(self, folder, opensearch):
        self.opensearch = opensearch
        self.authority = folder / "ca.pem"
        # Only the Monitor tab would ask Prometheus, so nothing has to listen there.
        storage = {
            "OPENSEARCH_URL": opensearch.url,
            "OPENSEARCH_REPLICAS": "0",
            "PROMETHEUS_URL": f"http://127.0.0.1:{free_port()}",
        }
        self.jaegers = [Jaeger(folder / f"jaeger-{number}", JAEGER_CONFIGS, **storage) for number in (1, 2)]
        variables = write_gateway_files(folder)
        variables["JAEGER_ADDRESS"] = self.jaegers[0].grpc_address
        variables["SECOND_JAEGER_ADDRESS"] = self.jaegers[1].grpc_address
        self.gateways = [
            Collector(folder / f"gateway-{number}", GATEWAY_CONFIGS, METRICS_PORT=str(free_port()), **variables)
            for number in (1, 2)
        ]
        self.load_balancer = LoadBalancer(folder / "load-balancer", self.gateways, self.jaegers)
        # This one is never started. It only reads through the load balancer, as a user's browser does.
        self.reader = Jaeger(folder / "reader")
        self.reader.page = self.load_balancer.page

    def __enter__(self):
        self.opensearch.run_script("opensearch-setup.sh")
        with ExitStack() as stack:
            for server in (*self.jaegers, *self.gateways, self.load_balancer):
                stack.enter_context(server)
            self._servers = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._servers.close()

    def cpu_seconds(self):
        """Return the CPU time that each tier has used so far."""
        return {
            "load balancer": self.load_balancer.cpu_seconds(),
            "gateways": sum(gateway.cpu_seconds() for gateway in self.gateways),
            "Jaegers": sum(jaeger.cpu_seconds() for jaeger in self.jaegers),
            "OpenSearch": self.opensearch.cpu_seconds(),
        }
