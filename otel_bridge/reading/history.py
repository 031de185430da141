"""The views ask a history for rounds and traces. It reads only the files that can change the answer."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from otel_bridge.archive.chunks import Chunk
from otel_bridge.archive.intake import FileIntake
from otel_bridge.archive.store import MemoryStore
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.filters import Filters
from otel_bridge.model.rounds import RoundSummary
from otel_bridge.model.span import Kind, Span
from otel_bridge.privacy.level import Level
from otel_bridge.reading.tree_filter import TreeFilter
from otel_bridge.settings.by_directory import SettingsByDirectory
from otel_bridge.settings.load import Settings

if TYPE_CHECKING:
    from otel_bridge.assembly.assembler import Output
    from otel_bridge.extension.jobs import Job
    from otel_bridge.reading.batches import Reading
    from otel_bridge.reading.chunk_reader import ChunkReader

_SMALL = 16 * 1024 * 1024  # This many bytes are read whole in well under a second.

Planner = Callable[[Sequence[InputFile]], "list[Job]"]


class _Resumed(NamedTuple):
    """Joins a job to the one that reads only what has come since its checkpoint."""

    whole: "Job"
    rest: "Job"
    checkpoint: bytes


class History:
    """Joins files and a store. Call one `update` method, and then ask for rounds and traces.

    `plan` turns files into jobs, and `on_batch` hears of what was wrong in them. Nothing here loads an assembler while
    no file has changed.
    """

    def __init__(
        self,
        files: Sequence[InputFile],
        store: MemoryStore,
        settings: SettingsByDirectory,
        filters: Filters,
        plan: Planner,
        on_batch: Callable[["Output"], None],
    ) -> None:
        self.filters = filters
        self.open_traces: set[bytes] = set()  # What was read shows open work in these.
        self.sums = store.sums
        self._files = files
        self._store = store
        self._settings = settings
        self._plan = plan
        self._on_batch = on_batch
        self._intake = store.intake
        self._changed = set(filter(self._intake.has_changed, files) if self._intake else files)
        self._resumed: dict[int, _Resumed] = {}  # by the `id` of the job
        self._is_large = sum(file.size for file in self._changed) > _SMALL
        self._jobs_by_trace: dict[bytes, list[Job]] = {}  # of what this command has read

    def lay_open_work_over(self, chunks: Sequence[Chunk]) -> None:
        """Take what live tracing knows of open work. Call this before an update, so that it wins over the files."""
        self._store.lay_over(chunks)
        self.open_traces.update(chunk.trace_id for chunk in chunks)

    @property
    def masks(self) -> dict[str, tuple[str, ...]]:
        """Return the user's patterns that apply to the traces, by project."""
        return {project: settings.mask for project, settings in self._settings.of_every_project().items()}

    def update(self) -> None:
        """Read every changed file that may hold a round which passes the filters."""
        jobs = []
        for group in self._changed_groups():
            if not self._is_too_old(group):
                jobs += [job for job in self._changed_jobs(group) if not self._is_too_old(job.files)]
        self._read(jobs)

    def update_latest(self, count: int, is_wanted: Callable[[RoundSummary], bool] | None = None) -> None:
        """Read the files that were written to last, until no older one can hold one of the last `count` rounds."""
        if not self._is_large:
            self.update()
            return

        def is_complete_from(time_ns: int) -> bool:
            if time_ns < self.filters.since_ns:
                return True
            recent = self._store.rounds(replace(self.filters, since_ns=time_ns))
            real_work = [each for each in recent if each.start_ns >= time_ns and each.kind != Kind.WARMUP]
            return len({each.trace_id for each in real_work if is_wanted is None or is_wanted(each)}) >= count

        for group in sorted(self._changed_groups(), key=_modified_ns, reverse=True):
            if is_complete_from(_modified_ns(group)):
                return
            for job in sorted(self._changed_jobs(group), key=lambda job: _modified_ns(job.files), reverse=True):
                if is_complete_from(_modified_ns(job.files)):
                    break
                if is_wanted is not None or id(job) in self._resumed or not self._read_end(job, count):
                    self._read([job])

    def rounds(self) -> list[RoundSummary]:
        """Return the rounds that pass the filters, the oldest first."""
        return self._store.rounds(self.filters)

    def traces(self, rounds: Sequence[RoundSummary], *, with_text: bool) -> Iterator[list[Span]]:
        """Yield the trace of each of these rounds once. The archive may have erased the summaries of old ones."""
        trace_ids = list(dict.fromkeys(summary.trace_id for summary in rounds))
        for spans in self._store.traces(trace_ids, with_text=with_text):
            if self.filters and sum(span.is_root for span in spans) > 1:
                # These rounds share their caller's trace, and not all of them may pass.
                tree_filter = TreeFilter(self.filters)
                spans = tree_filter.filter(spans) + tree_filter.finish()
            if spans:
                yield spans

    def traces_with_summaries(self, rounds: Sequence[RoundSummary]) -> Iterable[list[Span]]:
        """Return the traces of one session with all summaries that can be had, or those of many as they are stored."""
        if len({summary.session for summary in rounds}) == 1:
            return self.traces_to_display(rounds, Level.SUMMARY)
        return self.traces(rounds, with_text=True)

    def traces_to_display(self, rounds: Sequence[RoundSummary], level: Level) -> list[list[Span]]:
        """Return traces with the text of a content level. What the store lacks comes from files that still exist."""
        traces = list(self.traces(rounds, with_text=level is not Level.NONE))
        if level is Level.NONE:
            return traces

        trace_ids = [spans[0].trace_id for spans in traces]
        paths = self._store.archived_files(trace_ids, only_if_text_is_erased=level is not Level.FULL)
        jobs: dict[int, Job] = {}
        if level is Level.FULL:
            jobs = {id(job): job for trace_id in trace_ids for job in self._jobs_by_trace.get(trace_id, ())}
        covered = {file for job in jobs.values() for file in job.files}
        files = [file for file in self._files if paths and os.path.abspath(file.path) in paths and file not in covered]

        spans = {(span.trace_id, span.span_id): span for trace in traces for span in trace}
        for job in [*jobs.values(), *(self._plan(files) if files else ())]:
            for batch in self._reading(self._settings_of(job), level).batches(job):
                for from_file in batch.spans:
                    if span := spans.pop((from_file.trace_id, from_file.span_id), None):
                        _add_text(span, from_file)
                if not spans:
                    return traces  # An early round does not need the rest of its file.
        return traces

    def _changed_groups(self) -> list[Sequence[InputFile]]:
        if not self._changed:
            return []
        if sum(file.size for file in self._files) <= _SMALL:
            return [self._files]

        from otel_bridge.reading.groups import independent_groups

        return [group for group in independent_groups(self._files) if not self._changed.isdisjoint(group)]

    def _changed_jobs(self, group: Sequence[InputFile]) -> list["Job"]:
        """Plan the jobs of a group that have to be read."""
        if self._intake is None:
            return self._plan(group)

        changed = [file for file in group if file in self._changed]
        jobs = self._continuing_jobs(self._intake, changed, group) or self._plan(group)
        planned = {file.path for job in jobs for file in job.files}
        self._intake.note_foreign([file for file in changed if file.path not in planned])
        changed_paths = {file.path for file in changed}
        jobs = [job for job in jobs if any(file.path in changed_paths for file in job.files)]
        for job in jobs:
            self._intake.expect_job(job.files)
            self._try_to_resume(self._intake, job)
        return jobs

    def _continuing_jobs(self, intake: FileIntake, changed: list[InputFile], group: Sequence[InputFile]) -> list["Job"]:
        """Plan only the sessions that have grown, which is enough if each can go on from its checkpoint."""
        files = intake.files_read_with(changed, group)
        if len(files) == len(group) or not any(intake.checkpoint_for([file]) for file in files):
            return []
        jobs = self._plan(files)
        return jobs if all(self._try_to_resume(intake, job) for job in jobs) else []

    def _try_to_resume(self, intake: FileIntake, job: "Job") -> bool:
        """Look for a job that reads only the new bytes of this one, and say whether there is one."""
        if id(job) not in self._resumed:
            checkpoint = intake.checkpoint_for(job.files)
            if checkpoint and (rest := job.resumed(msgspec.json.decode(checkpoint))):
                self._resumed[id(job)] = _Resumed(job, rest, checkpoint)
        return id(job) in self._resumed

    def _is_too_old(self, files: Sequence[InputFile]) -> bool:
        return self._is_large and _modified_ns(files) < self.filters.since_ns

    def _read(self, jobs: Sequence["Job"]) -> None:
        if not jobs:
            return

        from otel_bridge.reading.routing import run_routed

        plans = [self._resumed.get(id(job)) or _Resumed(job, job, b"") for job in jobs]
        to_run = [plan.rest for plan in plans]
        with closing(run_routed(to_run, self._settings, lambda each: self._chunk_reader(each).read)) as results:
            for (job, _, checkpoint), (_, (read, out)) in zip(plans, results, strict=True):
                self._on_batch(out)
                self._store.add_job(job.files, job.working_directory if self._intake else "", read, checkpoint)
                self.open_traces.update(chunk.trace_id for chunk in read.provisional)
                for chunk in (*read.finished, *read.tail, *read.provisional):
                    self._jobs_by_trace.setdefault(chunk.trace_id, []).append(job)

    def _read_end(self, job: "Job", count: int) -> bool:
        """Look for the last rounds in the end of a large job, and say whether enough of them were there."""
        from otel_bridge.extension.jobs import size_of

        if size_of(job) <= _SMALL or self.filters:
            return False

        for end, since_ns in job.ends():
            ((read, _),) = self._chunk_reader(self._settings_of(job)).read(end)
            chunks = read.finished + read.provisional
            trial = MemoryStore()
            trial.lay_over(chunks)
            rounds = [each for each in trial.rounds(self.filters) if each.kind == Kind.ROUND]
            # The first round may have begun before this end did.
            whole = {each.trace_id for each in rounds[1:] if each.start_ns >= since_ns}
            if len(whole) >= count:
                self._store.lay_over(chunk for chunk in chunks if chunk.trace_id in whole)
                self.open_traces.update(chunk.trace_id for chunk in read.provisional)
                for trace_id in whole:
                    self._jobs_by_trace[trace_id] = [end]
                return True
        return False

    def _settings_of(self, job: "Job") -> Settings:
        return self._settings.of_session(job.working_directory)

    def _chunk_reader(self, settings: Settings) -> "ChunkReader":
        from otel_bridge.archive.policy import masked_resource
        from otel_bridge.reading.chunk_reader import ChunkReader

        reading = self._reading(settings, Level.SUMMARY)
        reading = reading.with_options(replace(reading.options, checkpoints=self._intake is not None))
        return ChunkReader(reading, masked_resource(self._settings.saved_resource_attributes(settings), reading.policy))

    def _reading(self, settings: Settings, level: Level) -> "Reading":
        from otel_bridge.extension.jobs import EndOfInput
        from otel_bridge.pipeline.configuration import options_from
        from otel_bridge.privacy.content import ContentPolicy
        from otel_bridge.reading.batches import Reading

        options = options_from(settings, level)
        if self._intake is not None:
            options = replace(options, was_sent=self._intake.live_root_ids.__contains__)
        return Reading(options, ContentPolicy(level, settings.mask), EndOfInput(time.time_ns(), preview=True))


def _add_text(span: Span, from_file: Span) -> None:
    """Give a stored span the text of the same span as it was just read."""
    span.attributes = from_file.attributes | span.attributes
    span.error = span.error or from_file.error
    span.directory = span.directory or from_file.directory
    if len(from_file.events) == len(span.events):
        span.events = from_file.events


def _modified_ns(files: Sequence[InputFile]) -> int:
    return max((file.modified_ns for file in files), default=0)
