"""Turns the events in the journal into spans, in a thread of its own."""

import json
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing

import msgspec

from otel_bridge.archive.sink import ArchiveSink, LiveArchive
from otel_bridge.assembly.assembler import Output
from otel_bridge.faults.description import describe_fault
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.pipeline.configuration import options_from
from otel_bridge.pipeline.destination import Destination, OutboxSink
from otel_bridge.pipeline.pipeline import Pipeline
from otel_bridge.settings.load import Settings
from otel_bridge.sources.claude_mpm.assembly.assembler import MpmAssembler
from otel_bridge.sources.claude_mpm.assembly.events import MpmEvent
from otel_bridge.sources.claude_mpm.assembly.session import SessionCheckpoint
from otel_bridge.sources.claude_mpm.server.journal import EventJournal, StoredEvent

# Without new events, the thread looks at the clock, or tries a failing disk again, this often.
_TICK_SECONDS = 1.0
_decode_event = msgspec.json.Decoder(MpmEvent).decode


class JournalProcessor:
    """Feeds stored events to the assembler, and deletes them once the outbox has their spans."""

    def __init__(
        self, settings: Settings, journal: EventJournal, destination: Destination, warn: Callable[[str], None]
    ) -> None:
        self.open_rounds: Sequence[str] = ()  # Each is described for the user, as of the last step.
        self._journal = journal
        self._destination = destination
        self._warn = warn
        self._out = Output()
        self._assembler = MpmAssembler(self._out, options_from(settings))
        self._archive = LiveArchive(settings.state, warn)
        self._pipeline = Pipeline(OutboxSink(settings, destination), ArchiveSink(settings, self._archive, os.getcwd()))
        self._last_fed_line = 0
        # These sessions have events in the journal. Each has the checkpoint that this process last saved, if any.
        self._saved_checkpoints: dict[str, SessionCheckpoint | None] = {}
        self._wakeup = threading.Event()
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="otel-bridge-serve", daemon=True)
        self._restore_sessions()

    def start(self) -> None:
        """Start the thread, which goes on from where the last `serve` stopped."""
        self._thread.start()

    def wake(self) -> None:
        """Tell the thread that the journal has a new event."""
        self._wakeup.set()

    def stop(self, *, close_rounds: bool) -> None:
        """End the thread and process what is left. Open rounds stay in the journal, unless `close_rounds` is set."""
        self._is_stopping = True
        self._wakeup.set()
        self._thread.join()
        with closing(self._archive):
            self.step(time.time_ns())
            if close_rounds:
                self._assembler.close()
                self.step(time.time_ns())

    def step(self, now_ns: int) -> None:
        """Process all new events, and close the sessions that are overdue.

        This raises BridgeError if the disk fails. The next step then goes on from there.
        """
        # What an earlier step could not store comes first, so that spans do not pile up in memory.
        self._store()
        while batch := self._journal.events_after(self._last_fed_line):
            for stored in batch:
                self._feed(stored)
            self._store()
        self.open_rounds = self._assembler.advance(now_ns)
        self._store()

    @property
    def _location(self) -> Location:
        return Location(self._journal.path.name, self._last_fed_line)

    def _restore_sessions(self) -> None:
        for session, state in self._journal.states():
            try:
                self._assembler.restore(session, json.loads(state))
            except (ValueError, LookupError, TypeError):
                self._warn(f"a session in {self._journal.path} is damaged, so its rounds are numbered afresh")

    def _run(self) -> None:
        while not self._is_stopping:
            self._wakeup.clear()
            try:
                self.step(time.time_ns())
            except BridgeError as error:
                self._warn(str(error))
            except Exception as error:
                # The thread must go on, or events would pile up unseen.
                self._warn(f"an event could not be processed: {describe_fault(error)}. Please report this.")
            self._warn_if_undeliverable()
            self._wakeup.wait(_TICK_SECONDS)

    def _warn_if_undeliverable(self) -> None:
        sender = self._destination.sender
        if sender.is_stuck():
            name = self._destination.outbox.destination
            self._warn(f"cannot deliver to {name}: {sender.problem or 'no answer'}. Spans wait in the outbox.")

    def _feed(self, stored: StoredEvent) -> None:
        # The line moves first, so that an event on which the assembler fails is not fed again for ever.
        self._last_fed_line = stored.line
        self._saved_checkpoints.setdefault(stored.session, None)
        try:
            event = _decode_event(stored.body)
        except (msgspec.DecodeError, TypeError, UnicodeError):
            self._warn(f"an event in {self._journal.path} is damaged, and was left out")
            return
        self._assembler.feed_event(event, self._location)

    def _store(self) -> None:
        """Store the finished spans. Only when they are safe may the events behind them go."""
        batch = self._out.take()
        try:
            self._pipeline.submit(batch, self._location)
        finally:
            for finding in batch.findings:
                if finding.costs_data:
                    self._warn(finding.message)
        self._save_checkpoints()

    def _save_checkpoints(self) -> None:
        """Save the checkpoints that have moved, which deletes the events before them."""
        moved = {}
        still_needing_events: dict[str, SessionCheckpoint | None] = {}
        for session, saved in self._saved_checkpoints.items():
            checkpoint = self._assembler.checkpoint(session)
            if checkpoint is None or checkpoint != saved:
                moved[session] = checkpoint
            if checkpoint is not None and checkpoint.line is not None:
                still_needing_events[session] = checkpoint
        if moved:
            self._journal.save_checkpoints(moved, self._last_fed_line)
            self._saved_checkpoints = still_needing_events
