"""Starts the parts of `serve`, and stops them in an order that loses nothing."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import NamedTuple

from otel_bridge.delivery.balance import Balance
from otel_bridge.faults.rate_limit import OnceAMinute
from otel_bridge.pipeline.destination import Destination
from otel_bridge.serving import LOOPBACK, listen, run_server
from otel_bridge.settings.load import Settings
from otel_bridge.sources.claude_mpm.server.app import PATH, make_app
from otel_bridge.sources.claude_mpm.server.journal import EventJournal
from otel_bridge.sources.claude_mpm.server.processor import JournalProcessor
from otel_bridge.sources.claude_mpm.server.receiver import EventReceiver

# Docker kills a process 10 seconds after the stop signal, and open requests may have taken 5 of them.
_LAST_DELIVERY_SECONDS = 3.0
# A backend that takes nothing for this long is not waited for. The spans stay in the outbox.
_STALL_SECONDS = 1.0


class ServeSummary(NamedTuple):
    """Says what one run of `serve` delivered, and what it left open."""

    balance_before: Balance
    balance_after: Balance
    delivery_problem: str
    open_rounds: Sequence[str]


def serve(settings: Settings, port: int, warn: Callable[[str], None], *, close_rounds: bool) -> ServeSummary:
    """Take posts on loopback until SIGINT or SIGTERM. With `close_rounds`, then send the open rounds as they are."""
    warn_once_a_minute = OnceAMinute(warn)
    with (
        listen(LOOPBACK, port) as listener,
        closing(EventJournal(settings.state, settings.max_disk_mb, warn)) as journal,
        closing(Destination(settings, warn=warn_once_a_minute)) as destination,
    ):
        balance_before = destination.outbox.without_new_damage(destination.outbox.balance())
        processor = JournalProcessor(settings, journal, destination, warn_once_a_minute)
        receiver = EventReceiver(settings, journal, processor.wake, warn_once_a_minute)
        # Spans of an earlier run may be waiting in the outbox.
        destination.sender.wake()
        processor.start()
        try:
            purpose = f"for claude-mpm's posts to {PATH}. Spans go to {settings.endpoint.name}."
            run_server(make_app(receiver, warn_once_a_minute), listener, purpose)
        finally:
            processor.stop(close_rounds=close_rounds)
            destination.sender.try_again_now()
            destination.sender.drain(_LAST_DELIVERY_SECONDS, stall_timeout=_STALL_SECONDS)
        balance_after = destination.outbox.balance()
        return ServeSummary(balance_before, balance_after, destination.sender.problem, processor.open_rounds)
