"""An import has a target for each destination that it feeds."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from otel_bridge.delivery.background import BackgroundSender
from otel_bridge.delivery.outbox import Outbox, OutboxFull
from otel_bridge.model.errors import BridgeError
from otel_bridge.reading.tally import Tally
from otel_bridge.settings.endpoint import destination_name
from otel_bridge.settings.load import Settings

if TYPE_CHECKING:
    from otel_bridge.delivery.parcels import Parcel
    from otel_bridge.reading.encoding import EncodedBatch

_LONGEST_RETRY_PAUSE = 2.0  # seconds; somebody is waiting at the terminal
_READS_ON_FOR = 10.0  # seconds while nothing gets through, which is enough for most histories to reach the outbox
_FULL_OUTBOX_PAUSE = 0.1  # seconds


class ImportTarget:
    """Stores an import's spans for one destination, and counts them."""

    def __init__(self, settings: Settings, *, again: bool) -> None:
        endpoint = settings.endpoint
        self.settings = settings
        self.outbox = Outbox(settings.state, endpoint.name, settings.max_disk_mb, account=endpoint.account)
        self.sender = BackgroundSender(self.outbox, endpoint, _LONGEST_RETRY_PAUSE)
        self.tally = Tally()
        self.expects_spans = False
        self.gave_up = False  # Nothing got through, so the rest was left in its files.
        self.balance_before = self.outbox.without_new_damage(self.outbox.balance())
        self.has_new_key = endpoint.account.replaces is not None and not self.balance_before.added
        self._again = again
        self._started = time.monotonic()
        replaced = endpoint.account.replaces
        if self.has_new_key and replaced is not None and not replaced.key:
            # The account has had no key so far, so whatever waits for it has most likely been waiting for this one.
            self.outbox.take_over(destination_name(endpoint.address, replaced))

    def expect_spans(self) -> None:
        """Note that the reading of jobs for this destination begins."""
        self.expects_spans = True
        self._started = time.monotonic()

    def store(self, batches: Sequence["EncodedBatch"], targets: Sequence["ImportTarget"]) -> bool:
        """Put the batches' spans into the outbox, which all `targets` share. Return False if that has been given up."""
        if self.gave_up:
            return False
        parcels = [parcel for batch in batches for parcel in batch.parcels]
        while not self._add(parcels, targets):
            for target in targets:
                target.sender.wake()
            if self.gives_up():
                return False
            time.sleep(_FULL_OUTBOX_PAUSE)
        for batch in batches:
            self.tally.merge(batch.tally)
        self.gives_up()
        return True

    def gives_up(self) -> bool:
        """Tell whether nothing has got through for so long that the rest should stay in its files."""
        self.gave_up = self.gave_up or (self.sender.is_stuck() and time.monotonic() > self._started + _READS_ON_FOR)
        return self.gave_up

    def is_emptying(self) -> bool:
        """Tell whether this target is making room in the outbox."""
        return self.expects_spans and self.outbox.has_waiting() and not self.sender.is_stuck()

    def _add(self, parcels: list["Parcel"], targets: Sequence["ImportTarget"]) -> bool:
        """Store spans, or return False while the outbox is full and being emptied."""
        is_emptying = any(target.is_emptying() for target in targets)
        try:
            self.tally.new += self.outbox.add_parcels(parcels, again=self._again)
        except OutboxFull as error:
            if is_emptying or self.outbox.has_waiting():
                return False
            raise BridgeError(f"{error}, filled by spans that cannot be sent. See `otel-bridge status`.") from error
        finally:
            self.sender.wake()
        return True
