"""An import reads jobs into the outbox while background senders empty it.

Each job has the settings of its working directory, so one import may feed several destinations. The outbox remembers
each file that was read whole. A job is read again when one of its files has changed, and the outbox drops the spans
that it has had. An import that finds nothing new loads no assembler.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING

from otel_bridge.files.discovery import InputFile
from otel_bridge.privacy.level import Level
from otel_bridge.reading.import_archive import ImportArchive
from otel_bridge.reading.import_target import ImportTarget
from otel_bridge.reading.sent_spans import SentSpans
from otel_bridge.reading.tally import Tally
from otel_bridge.settings.by_directory import SettingsByDirectory
from otel_bridge.settings.load import Settings

if TYPE_CHECKING:
    from otel_bridge.assembly.assembler import Output
    from otel_bridge.extension.jobs import Job
    from otel_bridge.reading.batches import Reading
    from otel_bridge.reading.encoding import EncodedBatch

_BYTES_PER_TRANSACTION = 1536 * 1024  # Each transaction rewrites much of the record of sent ids, so they are large.
_LONGEST_TRANSACTION = 0.5  # seconds of gathering, so that the progress bar moves

_Routed = tuple[Settings, "EncodedBatch"]


class Importer:
    """Imports the files that are added to it. With `again`, it also sends the spans that were sent before."""

    def __init__(self, settings: SettingsByDirectory, archive: ImportArchive | None, *, again: bool) -> None:
        self.targets: list[ImportTarget] = []
        self.tally = Tally()
        self._settings = settings
        self._archive = archive
        self._unread: set[InputFile] = set()
        self._again = again
        # A file's destination is not known before it is planned, so its mark holds for these project tables only.
        self._mark_suffix = settings.routes_fingerprint()
        self._marks = self._target_of(settings.here).outbox
        self.unchanged: set[InputFile] = set()  # An earlier import has read these.

    def add_files(self, files: Sequence[InputFile], *, reread: bool = False) -> None:
        """Name the files of the jobs that `read` is given next."""
        if not self._again and not reread:
            marks = list(map(self._mark_of, files))
            marked = self._marks.files_read(marks)
            self.unchanged.update(file for file, mark in zip(files, marks, strict=True) if mark in marked)
        self._unread = set(files) - self.unchanged

    @property
    def has_news(self) -> bool:
        """Say whether any of the files that were added last has changed since it was imported."""
        return bool(self._unread)

    @property
    def has_given_up(self) -> bool:
        return any(target.gave_up for target in self.targets)

    @property
    def has_left_out(self) -> bool:
        """Say whether anything was passed over because an earlier import has taken it."""
        return bool(self.unchanged) or self.tally.new < self.tally.spans

    def changed(self, jobs: Sequence["Job"]) -> list["Job"]:
        """Return the jobs that have to be read."""
        return [job for job in jobs if any(file not in self.unchanged for file in job.files)]

    def resume_waiting(self) -> None:
        """Also deliver what waits for any project, since it may come from the files that are not read again."""
        if not self.unchanged:
            return
        waiting = {name for name, balance in self._marks.balances().items() if balance.waiting}
        for settings in self._settings.of_every_project().values():
            if settings.endpoint.name in waiting:
                self._target_of(settings)

    def read(
        self, jobs: Sequence["Job"], reading_for: Callable[[Settings], "Reading"], on_batch: Callable[["Output"], None]
    ) -> None:
        """Store the spans of these jobs, and remember which files were read whole."""
        from otel_bridge.archive.policy import ExpiringPolicy, assembly_level, masked_resource
        from otel_bridge.reading.encoding import Archiving, JobEncoder
        from otel_bridge.reading.routing import resources_of, run_routed

        to_archive = self._archive.wanted_files(jobs) if self._archive else frozenset()
        live_root_ids = self._archive.live_root_ids if self._archive else frozenset()

        def work_for(settings: Settings) -> Callable[["Job"], Iterator["EncodedBatch"]]:
            target = self._target_of(settings)
            target.expect_spans()
            sent = stack.enter_context(closing(SentSpans(settings.state, target.outbox.ledger_name(), live_root_ids)))
            reading = reading_for(settings)
            options = replace(reading.options, was_sent=sent.has)
            archiving = None
            if to_archive and settings.archive_days:
                policy = ExpiringPolicy(settings)
                options = replace(options, level=assembly_level(settings), checkpoints=True)
                if settings.content is Level.NONE:
                    options = replace(options, summaries_since_ns=policy.oldest_text_ns)
                resource = masked_resource(self._settings.saved_resource_attributes(settings), policy)
                archiving = Archiving(to_archive, policy, resource)
            return JobEncoder(reading.with_options(options), resources_of(settings), archiving).batches

        unfinished = dict(enumerate(jobs))
        index = 0
        is_whole = True
        with ExitStack() as stack, closing(run_routed(jobs, self._settings, work_for)) as batches:
            for transaction in self._stored(batches):
                for_archive = []
                for batch, is_stored in transaction:
                    on_batch(batch.out)
                    is_whole = is_whole and is_stored and not batch.tally.held
                    if batch.for_archive:
                        for_archive.append((jobs[index], batch.for_archive))
                    if batch.ends_job:
                        if is_whole:
                            del unfinished[index]
                        index += 1
                        is_whole = True
                if self._archive:
                    self._archive.add_jobs(for_archive)

        self.tally = Tally()
        for target in self.targets:
            self.tally.merge(target.tally)
        if not reading_for(self._settings.here).filters:
            self._mark_files_read(unfinished.values())

    def drain(self) -> list[ImportTarget]:
        """Deliver to all targets at once, and return those for which nothing waits any more."""
        for target in self.targets:
            if target.outbox.has_waiting():
                target.sender.wake()
        return [target for target in self.targets if target.sender.drain()]

    def _target_of(self, settings: Settings) -> ImportTarget:
        for target in self.targets:
            if target.settings.endpoint.name == settings.endpoint.name:
                return target
        self.targets.append(ImportTarget(settings, again=self._again))
        return self.targets[-1]

    def _stored(self, batches: Iterable[_Routed]) -> Iterator[list[tuple["EncodedBatch", bool]]]:
        """Yield batches, each with whether its spans are in the outbox. A destination that is down stops no other."""
        for transaction in _transactions(batches):
            routed = [(self._target_of(settings), batch) for settings, batch in transaction]
            is_stored = {}
            for target in dict.fromkeys(target for target, _ in routed):
                own_batches = [batch for its_target, batch in routed if its_target is target]
                is_stored[target] = target.store(own_batches, self.targets)
            yield [(batch, is_stored[target]) for target, batch in routed]
            if all(target.gave_up for target in self.targets if target.expects_spans):
                return

    def _mark_of(self, file: InputFile) -> str:
        return file.fingerprint + self._mark_suffix

    def _mark_files_read(self, unfinished: Iterable["Job"]) -> None:
        to_read_again = {file for job in unfinished for file in job.files}
        done = {file for file in self._unread if file not in to_read_again and not file.is_copy}
        self._marks.mark_files_read(map(self._mark_of, done))


def _transactions(batches: Iterable[_Routed]) -> Iterator[list[_Routed]]:
    """Gather batches until they are worth a transaction."""
    gathered = []
    size = 0
    due = time.monotonic() + _LONGEST_TRANSACTION
    for settings, batch in batches:
        gathered.append((settings, batch))
        size += sum(len(parcel.data) for parcel in batch.parcels)
        if size >= _BYTES_PER_TRANSACTION or time.monotonic() >= due:
            yield gathered
            gathered = []
            size = 0
            due = time.monotonic() + _LONGEST_TRANSACTION
    if gathered:
        yield gathered
