"""This command measures what a history costs in the cluster: CPU time and disk for each span, imported and live."""

import argparse
import ssl
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.measuring import backend
from tests.support.cluster import TOKEN, Cluster
from tests.support.opensearch import SPAN_INDICES, running_opensearch
from tests.support.team import Sender, wait_until_stored

_TIMEOUT = 3600
# A Jaeger that has just started may wait this long for its gateway's next attempt.
_QUIET_SECONDS = 15
_LIVE_REQUESTS = 3000
_LIVE_CONNECTIONS = 20
# Live tracing sends spans as they end, which is typically a model call and its tool call.
_SPANS_A_LIVE_REQUEST = 2


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster_costs", description=__doc__)
    parser.add_argument("history", type=Path, help="a folder of sessions, which stay on this machine")
    history = parser.parse_args().history.resolve()

    with tempfile.TemporaryDirectory() as name, running_opensearch() as opensearch:
        folder = Path(name)
        with Cluster(folder, opensearch) as cluster:
            for level in ("full", "summary", "none"):
                sender = Sender(folder / f"developer-{level}", history)
                requests = _requests_of(sender, level)
                spans = sum(1 for _ in _spans_in(requests))
                print(f"\nImport of {spans:,} spans at the content level {level}:")
                with measure_tiers(cluster, spans):
                    sender.send(cluster, "--content", level)
                    wait_until_stored(cluster, spans, _TIMEOUT)
                    wait_until_idle(cluster)
                print(f"Bytes a span as OTLP: {sum(request.ByteSize() for request in requests) / spans:,.0f}")
                _print_disk(cluster, spans)
                opensearch.request("DELETE", f"/{SPAN_INDICES}")
            _measure_live(cluster, requests)


@contextmanager
def measure_tiers(cluster: Cluster, spans: int) -> Iterator[None]:
    """Print the rates of a block that ends with `wait_until_idle`. They are for both servers of a tier together."""
    before = cluster.cpu_seconds()
    began = time.perf_counter()
    yield
    wall = time.perf_counter() - began - _QUIET_SECONDS
    used = {tier: seconds - before[tier] for tier, seconds in cluster.cpu_seconds().items()}
    used["all"] = sum(used.values())
    print(f"Spans a wall second: {spans / wall:,.0f} ({wall:,.0f} s)")
    for tier, seconds in used.items():
        print(f"Spans a CPU second, {tier}: {spans / max(seconds, 0.01):,.0f} ({seconds:,.1f} s)")
    servers = {"a gateway": cluster.gateways[1], "a Jaeger": cluster.jaegers[1], "OpenSearch": cluster.opensearch}
    print("Memory:", ", ".join(f"{name} {server.megabytes():,.0f} MB" for name, server in servers.items()), flush=True)


def wait_until_idle(cluster: Cluster) -> None:
    """Wait until OpenSearch has had no write for a while, so that the second copy of each span is counted too."""
    writes = None
    last_write = time.perf_counter()
    while time.perf_counter() - last_write < _QUIET_SECONDS:
        stats = cluster.opensearch.request("GET", f"/{SPAN_INDICES}/_stats/indexing")
        latest = stats["_all"]["primaries"]["indexing"]["index_total"]
        if latest != writes:
            writes = latest
            last_write = time.perf_counter()
        time.sleep(1)


def _requests_of(sender: Sender, level: str) -> list[ExportTraceServiceRequest]:
    with backend() as server:
        result = sender.run_import("--endpoint", server.url, "--content", level)
    if result.status != 0:
        raise RuntimeError(result.err)
    return [ExportTraceServiceRequest.FromString(body) for body in server.bodies]


def _spans_in(requests: list[ExportTraceServiceRequest]) -> Iterator[tuple]:
    for request in requests:
        for by_resource in request.resource_spans:
            for by_scope in by_resource.scope_spans:
                for span in by_scope.spans:
                    yield by_resource.resource, by_scope.scope, span


def _print_disk(cluster: Cluster, spans: int) -> None:
    """Print the size of the indices, which includes the replaced copies that no merge has removed yet."""
    cluster.opensearch.request("POST", f"/{SPAN_INDICES}/_flush")
    cluster.opensearch.request("POST", f"/{SPAN_INDICES}/_refresh")
    stats = cluster.opensearch.request("GET", f"/{SPAN_INDICES}/_stats/store,docs")["_all"]["primaries"]
    print(f"Bytes a span on disk: {stats['store']['size_in_bytes'] / spans:,.0f}")
    print(f"Lucene documents a span: {stats['docs']['count'] / spans:.1f}")


def _measure_live(cluster: Cluster, requests: list[ExportTraceServiceRequest]) -> None:
    """Send the same spans in small requests, each over a new TLS connection."""
    spans = list(_spans_in(requests))[: _LIVE_REQUESTS * _SPANS_A_LIVE_REQUEST]
    bodies = []
    for first in range(0, len(spans), _SPANS_A_LIVE_REQUEST):
        request = ExportTraceServiceRequest()
        for resource, scope, span in spans[first : first + _SPANS_A_LIVE_REQUEST]:
            request.resource_spans.add(resource=resource).scope_spans.add(scope=scope, spans=[span])
        bodies.append(request.SerializeToString())

    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=cluster.authority)))
    headers = {"content-type": "application/x-protobuf", "authorization": f"Bearer {TOKEN}"}

    def post(body: bytes) -> None:
        opener.open(Request(f"{cluster.load_balancer.url}/v1/traces", body, headers), timeout=_TIMEOUT).close()

    print(f"\nLive traffic of {len(spans):,} spans in {len(bodies):,} requests:")
    with measure_tiers(cluster, len(spans)):
        with ThreadPoolExecutor(_LIVE_CONNECTIONS) as pool:
            list(pool.map(post, bodies))
        wait_until_stored(cluster, len(spans), _TIMEOUT)
        wait_until_idle(cluster)


if __name__ == "__main__":
    main()
