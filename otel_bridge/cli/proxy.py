"""Stand in front of an AG-UI server, pass every request and response on unchanged, and send each run as a trace."""

from argparse import ArgumentParser, Namespace

from otel_bridge.cli.arguments import add_delivery_arguments, settings_of
from otel_bridge.cli.delivery_report import report_delivery
from otel_bridge.cli.messages import warn
from otel_bridge.faults.rate_limit import OnceAMinute
from otel_bridge.serving import LOOPBACK, require_server_extra
from otel_bridge.sources.ag_ui.proxy.upstream import parse_upstream

# Agents' own servers mostly take 8000 and the ports just above it.
_PORT = 8100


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
    from otel_bridge.sources.ag_ui.proxy.server import run_proxy

    upstream = parse_upstream(arguments.upstream)
    settings = settings_of(arguments)
    result = run_proxy(
        upstream,
        settings,
        host=arguments.host,
        port=arguments.port,
        agent=arguments.agent,
        recording_folder=arguments.record,
        warn=OnceAMinute(warn),
    )
    report_delivery(settings.endpoint.name, result.before, result.after, result.problem)
    return 0
