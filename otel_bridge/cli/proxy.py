"""Stand in front of an AG-UI server, pass every request and response on unchanged, and send each run as a trace."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from otel_bridge.cli.arguments import add_delivery_arguments, settings_of
from otel_bridge.cli.delivery_report import report_delivery
from otel_bridge.cli.messages import warn
from otel_bridge.faults.rate_limit import OnceAMinute
from otel_bridge.model.errors import BridgeError
from otel_bridge.serving import LOOPBACK, listen, require_server_extra, run_server
from otel_bridge.sources.ag_ui.proxy.upstream import parse_upstream

_PORT = 8100  # agents' own servers mostly take 8000 and the ports just above it
_SECONDS_AT_EXIT = 3.0


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--upstream", required=True, metavar="URL", help="the AG-UI server: http://127.0.0.1:8000")
    parser.add_argument("--host", default=LOOPBACK, help=f"the address to listen on (default: {LOOPBACK})")
    parser.add_argument("--port", type=int, default=_PORT, help=f"the port to listen on; 0 for any (default: {_PORT})")
    parser.add_argument("--agent", metavar="NAME", default="", help="the agent's name in spans and reports")
    parser.add_argument("--record", metavar="FOLDER", help="also write each stream there, with all its content")
    parser.add_argument("--stall-ms", metavar="MS", help="the gap in a stream that counts as a stall (default: 500)")
    add_delivery_arguments(parser)


def run(arguments: Namespace) -> int:
    require_server_extra("proxy")
    from otel_bridge.pipeline.dispatch import Dispatch
    from otel_bridge.sources.ag_ui.api.recorder import prepare_folder
    from otel_bridge.sources.ag_ui.proxy.forwarding import Proxy
    from otel_bridge.sources.ag_ui.proxy.tracing import Tracing

    upstream = parse_upstream(arguments.upstream)
    settings = settings_of(arguments)
    warn_once = OnceAMinute(warn)
    if arguments.record is not None:
        prepare_folder(arguments.record)
    name = settings.endpoint.name
    with listen(arguments.host, arguments.port) as listener:
        if upstream.is_at(*listener.getsockname()[:2]):
            raise BridgeError("--upstream is the proxy's own address. Choose another --port.")
        with closing(Dispatch(settings)) as dispatch:
            before = dispatch.outbox.balance()
            with Tracing(settings, dispatch, arguments.agent, arguments.record, warn_once) as tracing:
                app = Proxy(upstream, tracing.tap, warn_once)
                run_server(app, listener, f"for requests to {upstream.origin}. Spans go to {name}.")
            dispatch.sender.drain(_SECONDS_AT_EXIT, stall_timeout=0)
            report_delivery(name, before, dispatch.outbox.balance(), dispatch.sender.problem)
    return 0
