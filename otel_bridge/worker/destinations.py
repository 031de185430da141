"""The worker has one open destination for each endpoint that a session uses, or that spans wait for."""

from collections.abc import Callable, Collection
from contextlib import closing, suppress
from dataclasses import replace

from otel_bridge.delivery.database import OutboxError
from otel_bridge.delivery.kept_endpoints import forget_endpoint, keep_endpoint, kept_endpoints
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.pipeline.destination import Destination
from otel_bridge.settings.accounts import endpoint_for
from otel_bridge.settings.load import Settings, saved_endpoints

# This is in seconds. A backend that has come back gets its spans within this time.
_LONGEST_RETRY_PAUSE = 10.0


class OpenDestinations:
    """Opens and closes destinations. Each has its own thread, so one that is down holds up no other."""

    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        """`settings` are those at the top of config.toml."""
        self._settings = settings
        self._warn = warn
        self._saved = saved_endpoints(settings.config)
        self._open: dict[Destination, Settings] = {}
        self._has_resumed = False

    def of(self, settings: Settings) -> Destination:
        """Return the destination of a session's settings. Sessions that send in the same way share one."""
        for destination, its_settings in self._open.items():
            if (its_settings.endpoint, its_settings.max_disk_mb) == (settings.endpoint, settings.max_disk_mb):
                return destination
        if all(saved.name != settings.endpoint.name for saved in self._saved):
            keep_endpoint(settings.state, settings.endpoint)
        destination = Destination(settings, warn=self._warn, longest_pause=_LONGEST_RETRY_PAUSE)
        self._open[destination] = settings
        destination.sender.wake()
        return destination

    def store(self) -> None:
        """Store the spans that earlier steps could not, or raise OutboxError."""
        if not self._has_resumed:
            self._resume()
        for destination in self._open:
            destination.store()

    def close_unused(self, used: Collection[Destination]) -> None:
        """Close the destinations that no session uses and no span waits for."""
        for destination in list(self._open):
            if destination not in used and not destination.backlog and not destination.outbox.has_waiting():
                self._close(destination)

    def has_waiting(self) -> bool:
        return any(destination.outbox.has_waiting() for destination in self._open)

    def try_again_now(self) -> None:
        for destination in self._open:
            destination.sender.try_again_now()

    def close(self) -> None:
        for destination in list(self._open):
            self._close(destination)

    def _resume(self) -> None:
        """Go on with the spans that an earlier process has left, as far as their credentials are known."""
        state = self._settings.state
        kept = kept_endpoints(state)
        for endpoint in self._saved:
            with closing(Outbox(state, endpoint.name, warn=self._warn, account=endpoint.account)) as outbox:
                outbox.note_account()
        with closing(Outbox(state, self._settings.endpoint.name, warn=self._warn)) as outbox:
            waiting = [name for name, balance in outbox.balances().items() if balance.waiting]

        # A kept endpoint without spans is opened too, since closing it is what deletes its credentials.
        for name in dict.fromkeys([*waiting, *(endpoint.name for endpoint in kept)]):
            is_open = any(settings.endpoint.name == name for settings in self._open.values())
            if not is_open and (found := endpoint_for(name, [*self._saved, *kept])):
                self.of(replace(self._settings, endpoint=found))
        self._has_resumed = True

    def _close(self, destination: Destination) -> None:
        name = self._open.pop(destination).endpoint.name
        destination.close()
        if any(settings.endpoint.name == name for settings in self._open.values()):
            return
        with suppress(OutboxError, OSError), closing(destination.outbox) as outbox:
            if not outbox.balance().on_disk:
                forget_endpoint(self._settings.state, name)
