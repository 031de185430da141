"""Deliver everything that waits, now: hook events that the worker has not read, and the spans in the outbox."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from otel_bridge.cli.arguments import add_delivery_arguments, settings_of
from otel_bridge.cli.delivery_report import report_delivery
from otel_bridge.cli.messages import say, warn
from otel_bridge.delivery.background import BackgroundSender
from otel_bridge.delivery.outbox import Balance, Outbox
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.endpoint import Endpoint, parse_url
from otel_bridge.settings.folders import config_file
from otel_bridge.settings.load import Settings, same_server, saved_endpoint
from otel_bridge.views.text import counted
from otel_bridge.worker.status import WorkerStatus, catch_up

_LONGEST_PAUSE = 2.0


def add_arguments(parser: ArgumentParser) -> None:
    add_delivery_arguments(parser, content=False)
    parser.add_argument("--retry-refused", action="store_true", help="also offer the spans that were set aside")
    parser.add_argument("--from", dest="other", metavar="OLD", help="send what waits for the endpoint OLD to this one")


def run(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    with closing(Outbox(settings.state, settings.endpoint.name, settings.max_disk_mb)) as outbox:
        before = {name: outbox.without_repairs(balance) for name, balance in outbox.balances().items()}
        if problem := catch_up(settings.state):
            say(f"error: {problem}")
        if arguments.other:
            others = [name for name in before if name == arguments.other or same_server(name, arguments.other)]
            if settings.endpoint.name in others:
                raise BridgeError("--from names the endpoint that is sent to. Give the new one with --endpoint.")
            if not (moved := sum(outbox.take_over(name) for name in others)):
                raise BridgeError(
                    "no spans wait for the endpoint after --from. `otel-bridge status` names those that have some."
                )
            say(f"Took over {counted(moved, 'span')}. Those that {outbox.destination} has had are not sent again.")
        stored = outbox.balances()
    names = [name for name, balance in stored.items() if name and (balance != before.get(name) or _has_spans(balance))]
    if stored.get("") != before.get(""):  # a loss that the repair of a damaged outbox could not assign
        names = list(dict.fromkeys([*names, settings.endpoint.name]))
    wanted = [name for name in names if not arguments.endpoint or name == settings.endpoint.name]
    is_delivered = _deliver([_endpoint(name, settings) for name in wanted], settings, before, arguments.retry_refused)
    left = [name for name in names if name not in wanted and stored.get(name, Balance()).waiting]
    for name in left:
        warn(f"{counted(stored[name].waiting, 'span')} for {name} still wait. Add --from {name} to send them here.")
    if not wanted and not problem:
        say("Nothing waits." if not left else f"Nothing waits for {settings.endpoint.name}.")
    if running := WorkerStatus.read(settings.state).open_sessions:
        say(f"Work is still open in {counted(running, 'session')}. The worker sends it when it ends.")
    return 0 if is_delivered and not problem and not left else 1


def _deliver(endpoints: list[Endpoint], settings: Settings, before: dict[str, Balance], retry_refused: bool) -> bool:
    """To all at once, so that several that are down take no longer than one."""
    outboxes = [Outbox(settings.state, endpoint.name, settings.max_disk_mb) for endpoint in endpoints]
    senders = [
        BackgroundSender(outbox, endpoint, _LONGEST_PAUSE) for outbox, endpoint in zip(outboxes, endpoints, strict=True)
    ]
    for outbox, sender in zip(outboxes, senders, strict=True):
        if retry_refused:
            outbox.retry_refused()
        sender.wake()
    is_delivered = True
    for outbox, sender in zip(outboxes, senders, strict=True):
        drained = sender.drain()
        sender.stop()
        earlier = before.get(outbox.destination, Balance())
        after = outbox.balance()
        earlier.refused = {}  # they have not been delivered, however long ago they were refused
        earlier.dropped |= before.get("", earlier).dropped
        is_delivered &= report_delivery(outbox.destination, earlier, after, sender.problem, drained=drained)
        outbox.close()
    return is_delivered


def _has_spans(balance: Balance) -> bool:
    return bool(balance.waiting or balance.refused)


def _endpoint(name: str, settings: Settings) -> Endpoint:
    """Credentials are not kept with spans, so an endpoint that the settings no longer name is tried without any."""
    if name == settings.endpoint.name:
        return settings.endpoint
    saved = saved_endpoint(config_file())
    return saved if name == saved.name else Endpoint(*parse_url(name, "http/protobuf", verbatim=True)[:2])
