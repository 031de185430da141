"""This module runs the proxy from its first request to the delivery of its last span."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from otel_bridge.delivery.balance import Balance
from otel_bridge.model.errors import BridgeError
from otel_bridge.pipeline.destination import Destination
from otel_bridge.serving import listen, run_server
from otel_bridge.settings.load import Settings
from otel_bridge.sources.ag_ui.api.recorder import prepare_folder
from otel_bridge.sources.ag_ui.proxy.forwarding import ReverseProxy
from otel_bridge.sources.ag_ui.proxy.tracing import OutboxTracing
from otel_bridge.sources.ag_ui.proxy.upstream import Upstream

# A healthy backend needs less, and what is left is safe on disk.
_DELIVERY_TIMEOUT_SECONDS = 3.0


class ProxyResult(NamedTuple):
    """These are the outbox's counts before and after the proxy ran, and the reason if delivery is failing."""

    before: Balance
    after: Balance
    problem: str


def run_proxy(
    upstream: Upstream,
    settings: Settings,
    *,
    host: str,
    port: int,
    agent: str,
    recording_folder: str | None,
    warn: Callable[[str], None],
) -> ProxyResult:
    """Serve until SIGINT or SIGTERM, and then try for a few seconds to deliver the spans that wait."""
    if recording_folder is not None:
        prepare_folder(recording_folder)

    with listen(host, port) as listener:
        own_host, own_port = listener.getsockname()[:2]
        if upstream.is_at(own_host, own_port):
            raise BridgeError("--upstream is the proxy's own address. Choose another --port.")

        with closing(Destination(settings, warn=warn)) as destination:
            before = destination.outbox.balance()
            with OutboxTracing(settings, destination, agent, recording_folder, warn) as tracing:
                app = ReverseProxy(upstream, tracing.make_tracer, warn)
                run_server(app, listener, f"for requests to {upstream.origin}. Spans go to {settings.endpoint.name}.")

            destination.sender.drain(_DELIVERY_TIMEOUT_SECONDS, stall_timeout=0)
            return ProxyResult(before, destination.outbox.balance(), destination.sender.problem)
