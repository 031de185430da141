"""An import reads jobs into the outbox while a background sender empties it.

The outbox remembers each file that was read whole. A job is read again when one of its files has changed, and the
outbox drops the spans that it has had. An import that finds nothing new loads no assembler.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

from otel_bridge.delivery.background import BackgroundSender
from otel_bridge.delivery.outbox import Outbox, OutboxFull
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.errors import BridgeError
from otel_bridge.reading.sent_spans import SentSpans
from otel_bridge.reading.tally import Tally
from otel_bridge.settings.load import Settings

if TYPE_CHECKING:
    from otel_bridge.assembly.assembler import Output
    from otel_bridge.delivery.protobuf import EncodedSpan
    from otel_bridge.extension.jobs import Job
    from otel_bridge.reading.batches import Reading
    from otel_bridge.reading.encoding import EncodedBatch

_LONGEST_RETRY_PAUSE = 2.0  # seconds; somebody is waiting at the terminal
_READS_ON_FOR = 10.0  # seconds while nothing gets through, which is enough for most histories to reach the outbox
_FULL_OUTBOX_PAUSE = 0.1  # seconds
_BYTES_PER_TRANSACTION = 1536 * 1024  # Each transaction rewrites much of the record of sent ids, so they are large.
_LONGEST_TRANSACTION = 0.5  # seconds of gathering, so that the progress bar moves


class Importer:
    """Imports one list of files. With `again`, it also sends the spans that were sent before."""

    def __init__(self, settings: Settings, files: Sequence[InputFile], *, again: bool, reread: bool) -> None:
        self.outbox = Outbox(settings.state, settings.endpoint.name, settings.max_disk_mb)
        self.sender = BackgroundSender(self.outbox, settings.endpoint, _LONGEST_RETRY_PAUSE)
        self.tally = Tally()
        self.gave_up = False  # Nothing got through, so the rest was left in its files.
        self._settings = settings
        self._files = files
        self._again = again
        self._started = time.monotonic()
        self.unchanged: set[str] = set()  # These are the fingerprints of the files that an earlier import read.
        if not again and not reread:
            self.unchanged = self.outbox.files_read(file.fingerprint for file in files)

    @property
    def has_news(self) -> bool:
        """Say whether any file has changed since it was last imported."""
        return len(self.unchanged) < len(self._files)

    def changed(self, jobs: Sequence["Job"]) -> list["Job"]:
        """Return the jobs that have to be read."""
        return [job for job in jobs if any(file.fingerprint not in self.unchanged for file in job.files)]

    def read(self, jobs: Sequence["Job"], reading: "Reading", on_batch: Callable[["Output"], None]) -> None:
        """Store the spans of these jobs, and remember which files were read whole."""
        from otel_bridge.delivery.otlp import Resources
        from otel_bridge.reading.encoding import JobEncoder
        from otel_bridge.reading.pool import run_jobs

        sent = SentSpans(self.outbox.folder, self.outbox.destination)
        reading = replace(reading, options=replace(reading.options, was_sent=sent.has))
        encoder = JobEncoder(reading, Resources(self._settings.service_name, self._settings.resource_attributes))
        unfinished = dict(enumerate(jobs))
        index = 0
        has_held_back = False
        self._started = time.monotonic()
        with closing(sent), closing(run_jobs(jobs, encoder.batches)) as batches:
            for batch in self._stored(batches):
                on_batch(batch.out)
                self.tally.merge(batch.tally)
                has_held_back = has_held_back or bool(batch.tally.held)
                if batch.ends_job:
                    if not has_held_back:
                        del unfinished[index]
                    index += 1
                    has_held_back = False

        if not reading.filters:
            self._mark_files_read(unfinished.values())

    def _stored(self, batches: Iterable["EncodedBatch"]) -> Iterator["EncodedBatch"]:
        """Yield each batch once its spans are in the outbox."""
        for transaction in _transactions(batches):
            spans = [span for batch in transaction for span in batch.spans]
            while not self._add(spans):
                if self._gives_up():
                    return
                time.sleep(_FULL_OUTBOX_PAUSE)
            yield from transaction
            if self._gives_up():
                return

    def _add(self, spans: list["EncodedSpan"]) -> bool:
        """Store spans, or return False while the outbox is full and being emptied."""
        was_waiting = self.outbox.has_waiting()
        try:
            self.tally.new += self.outbox.add(spans, again=self._again)
        except OutboxFull as error:
            if was_waiting or self.outbox.has_waiting():
                return False
            raise BridgeError(f"{error}, filled by spans that cannot be sent. See `otel-bridge status`.") from error
        finally:
            self.sender.wake()
        return True

    def _gives_up(self) -> bool:
        self.gave_up = self.sender.is_stuck() and time.monotonic() > self._started + _READS_ON_FOR
        return self.gave_up

    def _mark_files_read(self, unfinished: Iterable["Job"]) -> None:
        to_read_again = {file for job in unfinished for file in job.files}
        done = {file.fingerprint for file in self._files if file not in to_read_again and not file.is_copy}
        self.outbox.mark_files_read(done - self.unchanged)


def _transactions(batches: Iterable["EncodedBatch"]) -> Iterator[list["EncodedBatch"]]:
    """Gather batches until they are worth a transaction."""
    gathered = []
    size = 0
    due = time.monotonic() + _LONGEST_TRANSACTION
    for batch in batches:
        gathered.append(batch)
        size += sum(len(span.data) for span in batch.spans)
        if size >= _BYTES_PER_TRANSACTION or time.monotonic() >= due:
            yield gathered
            gathered = []
            size = 0
            due = time.monotonic() + _LONGEST_TRANSACTION
    if gathered:
        yield gathered
