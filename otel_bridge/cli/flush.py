"""Deliver everything that waits, now: hook events that the worker has not read, and the spans in the outbox."""

import shlex
from argparse import ArgumentParser, Namespace
from contextlib import closing

from otel_bridge.cli.arguments import add_delivery_arguments, may_send, settings_of
from otel_bridge.cli.delivery_report import report_delivery
from otel_bridge.cli.messages import say, warn
from otel_bridge.delivery.flushing import Flush
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.endpoint import address_of
from otel_bridge.views.text import counted
from otel_bridge.worker.status import WorkerStatus, catch_up


def add_arguments(parser: ArgumentParser) -> None:
    add_delivery_arguments(parser, content=False)
    refused = parser.add_mutually_exclusive_group()
    refused.add_argument("--retry-refused", action="store_true", help="also offer the spans that were set aside")
    refused.add_argument("--discard-refused", action="store_true", help="delete those spans, and count them as dropped")
    parser.add_argument("--from", dest="other", metavar="OLD", help="send what waits for the endpoint OLD to this one")


def run(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    if not may_send(settings):
        return 0

    current = settings.endpoint.name
    with closing(Flush(settings, has_key_flag=bool(arguments.header))) as flush:
        worker_problem = catch_up(settings.state)
        if worker_problem:
            say(f"error: {worker_problem}")
        if arguments.other:
            _take_over(flush, arguments.other, current)

        pending = flush.pending()
        address = settings.endpoint.address
        wanted = [name for name in pending if address_of(name) == address or not arguments.endpoint]
        if arguments.discard_refused:
            _discard_refused(flush, wanted)
            pending = flush.pending()
            wanted = [name for name in wanted if name in pending]

        chosen = flush.endpoints(wanted)
        succeeded = not worker_problem
        for result in flush.deliver(chosen.values(), retry_refused=arguments.retry_refused):
            if not report_delivery(
                result.destination, result.before, result.after, result.problem, drained=result.drained
            ):
                succeeded = False

    # Refused spans fail only the flush that was meant for them.
    unfinished = [name for name, balance in pending.items() if balance.waiting or (balance.refused and name in wanted)]
    left_waiting = [name for name in unfinished if name not in chosen]
    for name in left_waiting:
        waiting = f"{counted(pending[name].on_disk, 'span')} for {name} still wait."
        remedy = "Their key is not saved. Give it with --endpoint and --header, or add" if name in wanted else "Add"
        warn(f"{waiting} {remedy} --from {shlex.quote(name)} to send them here.")
    if not chosen and not worker_problem:
        say(f"Nothing waits for {current}." if left_waiting else "Nothing waits.")
    if open_sessions := WorkerStatus.read(settings.state).open_sessions:
        say(f"Work is still open in {counted(open_sessions, 'session')}. The worker sends it when it ends.")
    return 0 if succeeded and not left_waiting else 1


def _discard_refused(flush: Flush, destinations: list[str]) -> None:
    discarded = {name: flush.discard_refused(name) for name in destinations}
    for name, spans in discarded.items():
        if spans:
            say(f"Discarded {counted(spans, 'span')} that {name} had refused.")
    if not any(discarded.values()):
        say("There are no refused spans to discard.")


def _take_over(flush: Flush, old_url: str, current: str) -> None:
    old_destinations = flush.find_destinations(old_url)
    if current in old_destinations:
        raise BridgeError("--from names the endpoint that is sent to. Give the new one with --endpoint.")
    moved = flush.take_over(old_destinations)
    if not moved:
        raise BridgeError(
            "no spans wait for the endpoint after --from. `otel-bridge status` names those that have some."
        )
    say(f"Took over {counted(moved, 'span')}. Those that {current} has had are not sent again.")
