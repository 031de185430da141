"""Take the events that claude-mpm's hooks post to its dashboard, and send them on as spans."""

from argparse import ArgumentParser, Namespace

from otel_bridge.cli.arguments import add_delivery_arguments, settings_of
from otel_bridge.cli.delivery_report import report_delivery
from otel_bridge.cli.messages import say, say_some, warn
from otel_bridge.serving import require_server_extra

# claude-mpm posts to this port unless it is told otherwise.
_DASHBOARD_PORT = 8765


def add_arguments(parser: ArgumentParser) -> None:
    """Add the flags of `serve`."""
    parser.add_argument(
        "--port",
        type=int,
        default=_DASHBOARD_PORT,
        help=f"the port to listen on, on loopback; 0 for any (default: {_DASHBOARD_PORT})",
    )
    add_delivery_arguments(parser)
    parser.add_argument("--close", action="store_true", help="when stopped, also send the rounds that are still open")


def run(arguments: Namespace) -> int:
    """Serve until a signal comes, and then say what was delivered and what is still open."""
    require_server_extra("serve")
    # This import needs the extra.
    from otel_bridge.sources.claude_mpm.server.lifecycle import serve

    settings = settings_of(arguments)
    summary = serve(settings, arguments.port, warn, close_rounds=arguments.close)
    report_delivery(settings.endpoint.name, summary.balance_before, summary.balance_after, summary.delivery_problem)
    if summary.open_rounds:
        say(f"{len(summary.open_rounds):,} still open. The next `serve` goes on from here, and --close ends them:")
        say_some(list(summary.open_rounds))
    return 0
