"""A flush delivers all that the outbox holds, for every destination at once."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from otel_bridge.delivery.background import BackgroundSender
from otel_bridge.delivery.balance import UNKNOWN_DESTINATION, Balance, balance_for
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.settings.endpoint import HELD_PREFIX, Endpoint, parse_url
from otel_bridge.settings.folders import config_file
from otel_bridge.settings.load import Settings, same_server, saved_endpoint

# Someone is waiting at a terminal, so the pause between attempts stays this many seconds or fewer.
_LONGEST_PAUSE = 2.0


class FlushResult(NamedTuple):
    """This says how a flush went for one destination."""

    destination: str
    before: Balance
    after: Balance
    problem: str
    drained: bool


class Flush:
    """A flush measures its results against the balances at the time that it was made."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._outbox = self._open_outbox(settings.endpoint.name)
        balances = self._outbox.balances()
        self._before = {name: self._outbox.without_new_damage(balance) for name, balance in balances.items()}

    def find_destinations(self, url: str) -> list[str]:
        """Return the destinations in the outbox that a user may mean by `url`."""
        return [name for name in self._before if name == url or same_server(name, url)]

    def take_over(self, destinations: list[str]) -> int:
        """Move the spans of these destinations to the configured endpoint, and return how many they were."""
        return sum(map(self._outbox.take_over, destinations))

    def pending(self) -> dict[str, Balance]:
        """Return the destinations that have spans on disk, or whose balance has changed and must be reported."""
        balances = self._outbox.balances()
        pending = {}
        for name, balance in balances.items():
            if balance.waiting or balance.refused or balance != self._before.get(name):
                # A loss that has no destination is reported with the configured one.
                reported_name = self._settings.endpoint.name if name == UNKNOWN_DESTINATION else name
                pending[reported_name] = balance_for(reported_name, balances)
        return pending

    def discard_refused(self, destination: str) -> int:
        """Delete a destination's refused spans, and return how many they were. The flush does not report that loss."""
        with closing(self._open_outbox(destination)) as outbox:
            earlier = outbox.balance()
            discarded = outbox.discard_refused()
            newly_dropped = outbox.balance().since(earlier).dropped

        before = self._before.get(destination, Balance())
        self._before[destination] = replace(before, dropped=Counter(before.dropped) + Counter(newly_dropped))
        return discarded

    def deliver(self, destinations: list[str], *, retry_refused: bool) -> Iterator[FlushResult]:
        """Send to all destinations at once, so that several that are down take no longer than one."""
        running = []
        for destination in destinations:
            endpoint = self._endpoint_of(destination)
            outbox = self._open_outbox(endpoint.name)
            if retry_refused:
                outbox.retry_refused()
            sender = BackgroundSender(outbox, endpoint, _LONGEST_PAUSE)
            sender.wake()
            running.append((outbox, sender))

        for outbox, sender in running:
            drained = sender.drain()
            sender.stop()
            # Refused spans have not been delivered, however long ago that was, so each flush reports them.
            before = replace(balance_for(outbox.destination, self._before), refused={})
            after = outbox.balance()
            outbox.close()
            yield FlushResult(outbox.destination, before, after, sender.problem, drained)

    def close(self) -> None:
        self._outbox.close()

    def _open_outbox(self, destination: str) -> Outbox:
        return Outbox(self._settings.state, destination, self._settings.max_disk_mb)

    def _endpoint_of(self, destination: str) -> Endpoint:
        if destination == self._settings.endpoint.name:
            return self._settings.endpoint
        saved = saved_endpoint(config_file())
        if destination == saved.name:
            return saved
        if destination.startswith(HELD_PREFIX):
            variable = destination.removeprefix(HELD_PREFIX)
            return Endpoint(destination, problem=f"{variable} could not be used when these spans were made")
        # Credentials are not stored with spans, so an endpoint that the settings no longer name is tried without any.
        url, protocol, _ = parse_url(destination, "http/protobuf", verbatim=True)
        return Endpoint(url, protocol)
