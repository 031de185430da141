"""A flush delivers all that the outbox holds, for every destination at once."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from otel_bridge.delivery.background import BackgroundSender
from otel_bridge.delivery.balance import UNKNOWN_DESTINATION, Balance, balance_for
from otel_bridge.delivery.kept_endpoints import kept_endpoints
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.accounts import endpoint_for, is_named_by_key
from otel_bridge.settings.endpoint import (
    HELD_PREFIX,
    Account,
    Endpoint,
    address_of,
    destination_name,
    parse_url,
    same_server,
)
from otel_bridge.settings.load import Settings, saved_endpoints

# Someone is waiting at a terminal, so the pause between attempts stays this many seconds or fewer.
_LONGEST_PAUSE = 2.0
# The reason for a failed attempt begins with one of these if the backend has turned the key away.
_DENIALS = ("HTTP 401", "HTTP 403", "gRPC UNAUTHENTICATED", "gRPC PERMISSION_DENIED")


class FlushResult(NamedTuple):
    """This says how a flush went for one destination."""

    destination: str
    before: Balance
    after: Balance
    problem: str
    drained: bool


class Flush:
    """A flush measures its results against the balances at the time that it was made."""

    def __init__(self, settings: Settings, *, has_key_flag: bool = False) -> None:
        """`has_key_flag` says that the user has typed the key for this flush, rather than left it in a variable."""
        self._settings = settings
        self._has_key_flag = has_key_flag
        endpoint = settings.endpoint
        self._outbox = Outbox(settings.state, endpoint.name, settings.max_disk_mb, account=endpoint.account)
        self._outbox.note_account()
        balances = self._outbox.balances()
        self._before = {name: self._outbox.without_new_damage(balance) for name, balance in balances.items()}

    def find_destinations(self, url: str) -> list[str]:
        """Return the destinations in the outbox that a user may mean by `url`. They are never two accounts."""
        balances = self._outbox.balances()
        if "#" in url:
            return [name for name in balances if name == url]
        found = [name for name in balances if name and same_server(address_of(name), url)]
        with_spans = [name for name in found if balances[name].on_disk]
        if url in with_spans:
            return [url]
        if len(with_spans) > 1:
            raise BridgeError(f"spans wait for several accounts there. Name one of {', '.join(with_spans)}.")
        return with_spans or found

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
        with closing(Outbox(self._settings.state, destination)) as outbox:
            earlier = outbox.balance()
            discarded = outbox.discard_refused()
            newly_dropped = outbox.balance().since(earlier).dropped

        before = self._before.get(destination, Balance())
        self._before[destination] = replace(before, dropped=Counter(before.dropped) + Counter(newly_dropped))
        return discarded

    def endpoints(self, destinations: list[str]) -> dict[str, Endpoint]:
        """Return the endpoint, with its credentials, for each of the destinations whose credentials are known."""
        current = self._settings.endpoint
        known = [current, *saved_endpoints(self._settings.config), *kept_endpoints(self._settings.state)]
        endpoints = {name: endpoint for name in destinations if (endpoint := endpoint_for(name, known))}
        if predecessor := self._predecessor(destinations, endpoints):
            endpoints[predecessor] = replace(current, account=Account(predecessor.partition("#")[2]))
        for name in destinations:
            if name.startswith(HELD_PREFIX):
                variable = name.removeprefix(HELD_PREFIX)
                endpoints[name] = Endpoint(name, problem=f"{variable} could not be used when these spans were made")
            elif name not in endpoints and name == address_of(name):
                # An endpoint that the settings no longer name may need no credentials.
                url, protocol, _ = parse_url(name, "http/protobuf", verbatim=True)
                endpoints[name] = Endpoint(url, protocol)
        return {name: endpoints[name] for name in destinations if name in endpoints}

    def deliver(self, endpoints: Iterable[Endpoint], *, retry_refused: bool) -> Iterator[FlushResult]:
        """Send to all endpoints at once, so that several that are down take no longer than one."""
        running = []
        for endpoint in endpoints:
            outbox = Outbox(self._settings.state, endpoint.name, self._settings.max_disk_mb)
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

    def _predecessor(self, destinations: list[str], endpoints: dict[str, Endpoint]) -> str | None:
        """Return the one destination whose key the current one has evidently replaced.

        The key may as well be another account's, which must not get these spans. So it takes two of four signs: the
        user has typed it for this flush, it has never been used, the old key was turned away, or there was none.
        """
        current = self._settings.endpoint
        replaced = current.account.replaces
        if replaced is None:
            # A saved key may follow one that was given once, and is no longer known.
            candidates = [name for name in destinations if is_named_by_key(name) and name not in endpoints]
        else:
            replaced_name = destination_name(current.address, replaced)
            candidates = [name for name in destinations if is_named_by_key(name) or name == replaced_name]
        candidates = [name for name in candidates if address_of(name) == current.address and name != current.name]
        if not current.account.key or len(candidates) != 1:
            return None

        (name,) = candidates
        had_no_key = not is_named_by_key(name) and replaced is not None and not replaced.key
        balances = self._outbox.balances()
        is_denied = balances[name].problem.startswith(_DENIALS)
        signs = [self._has_key_flag, current.name not in balances, is_denied, had_no_key]
        return name if sum(signs) >= 2 else None
