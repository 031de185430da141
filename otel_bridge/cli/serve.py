"""Take the events that claude-mpm's hooks post to its dashboard, and send them on as spans."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from otel_bridge.cli.arguments import add_delivery_arguments, settings_of
from otel_bridge.cli.delivery_report import report_delivery
from otel_bridge.cli.messages import say, say_some, warn
from otel_bridge.faults.rate_limit import OnceAMinute
from otel_bridge.serving import LOOPBACK, listen, require_server_extra, run_server

_DASHBOARD_PORT = 8765


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--port",
        type=int,
        default=_DASHBOARD_PORT,
        help=f"the port to listen on, on loopback; 0 for any (default: {_DASHBOARD_PORT})",
    )
    add_delivery_arguments(parser)
    parser.add_argument("--close", action="store_true", help="when stopped, also send the rounds that are still open")


def run(arguments: Namespace) -> int:
    require_server_extra("serve")
    from otel_bridge.sources.claude_mpm.server.app import PATH, make_app
    from otel_bridge.sources.claude_mpm.server.journal import Journal
    from otel_bridge.sources.claude_mpm.server.processor import Processor
    from otel_bridge.sources.claude_mpm.server.receiver import Receiver

    settings = settings_of(arguments)
    warn_once = OnceAMinute(warn)
    name = settings.endpoint.name
    with (
        listen(LOOPBACK, arguments.port) as listener,
        closing(Journal(settings.state, settings.max_disk_mb, warn)) as journal,
    ):
        processor = Processor(settings, journal, warn_once)
        with closing(processor.dispatch) as dispatch:
            before = dispatch.outbox.without_repairs(dispatch.outbox.balance())
            processor.start()
            try:
                app = make_app(Receiver(settings, journal, processor.wake, warn_once), warn_once)
                run_server(app, listener, f"for claude-mpm's posts to {PATH}. Spans go to {name}.")
            finally:
                processor.stop(close_rounds=arguments.close)
            report_delivery(name, before, dispatch.outbox.balance(), dispatch.sender.problem)
    if processor.running:
        say(f"{len(processor.running):,} still open. The next `serve` goes on from here, and --close ends them:")
        say_some(list(processor.running))
    return 0
