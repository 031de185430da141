"""Deliver everything that waits in the outbox, now."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from otel_bridge.cli.arguments import add_delivery_arguments, settings_of
from otel_bridge.cli.delivery_report import report_delivery
from otel_bridge.cli.messages import say
from otel_bridge.delivery.courier import Courier
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.model.errors import BridgeError
from otel_bridge.views.text import counted

_LONGEST_PAUSE = 2.0


def add_arguments(parser: ArgumentParser) -> None:
    add_delivery_arguments(parser, content=False)
    parser.add_argument("--retry-refused", action="store_true", help="also offer the spans that were set aside")
    parser.add_argument("--from", dest="other", metavar="OLD", help="also send what waits for the endpoint OLD")


def run(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    name = settings.endpoint.name
    with closing(Outbox(settings.state, name, settings.max_disk_mb)) as outbox:
        if arguments.other and not outbox.take_over(arguments.other):
            raise BridgeError(f"no spans wait for {arguments.other}. `otel-bridge status` names the endpoints.")
        if arguments.retry_refused:
            outbox.retry_refused()
        before, courier = outbox.balance(), Courier(outbox, settings.endpoint, _LONGEST_PAUSE)
        try:
            courier.drain()
        finally:
            courier.stop()
        after = outbox.balance()
    if not before.waiting:
        say(f"Nothing waits for {name}.")
    return 0 if report_delivery(name, before, after, courier.problem) else 1
