"""`show` finds the newest traces of a large history without reading all of it."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from otel_bridge.assembly.assembler import Output
from otel_bridge.extension.jobs import Job, size_of
from otel_bridge.extension.source import RecognisedFile, Source
from otel_bridge.files.discovery import InputFile
from otel_bridge.reading.batches import Reading
from otel_bridge.reading.recognition import recognise
from otel_bridge.sources.registry import all_sources
from otel_bridge.views.selection import Criteria, Selection
from otel_bridge.views.traces import Trace

_SMALL = 16 * 1024 * 1024  # This many bytes are read whole in well under a second.


class TraceSearch:
    """Reads the jobs that were written to last first, and stops when no older one can change the result."""

    def __init__(self, reading: Reading, criteria: Criteria, on_batch: Callable[[Output], None]) -> None:
        self._reading = reading
        self._criteria = criteria
        self._on_batch = on_batch
        self._selection = Selection(criteria)

    def run(self, files: Sequence[InputFile], plan: Callable[[Sequence[InputFile]], list[Job]]) -> list[Trace]:
        """Return the traces that meet the criteria, the oldest first."""
        is_large = sum(file.size for file in files) > _SMALL
        groups = _independent_groups(files) if is_large else [files]
        for group in sorted(groups, key=_modified_ns, reverse=True):
            if is_large and self._selection.is_complete_from(_modified_ns(group)):
                break
            for job in sorted(plan(group), key=lambda job: _modified_ns(job.files), reverse=True):
                if is_large and self._selection.is_complete_from(_modified_ns(job.files)):
                    break
                if not self._read_end(job):
                    self._read_whole(job)
        return self._selection.traces()

    def _read_end(self, job: Job) -> bool:
        """Look for the last rounds in the end of a large job, and say whether they were all there."""
        if self._criteria.last is None or size_of(job) <= _SMALL:
            return False

        for end, since_ns in job.ends():
            trial = Selection(self._criteria)
            for batch in self._reading.batches(end):
                trial.add(batch.spans)
            if trial.is_complete_from(since_ns):
                for trace in trial.traces():
                    self._selection.add(trace.spans.values())
                return True
        return False

    def _read_whole(self, job: Job) -> None:
        for batch in self._reading.batches(job):
            self._on_batch(batch)
            self._selection.add(batch.spans)
        self._selection.finish_open()


def _independent_groups(files: Sequence[InputFile]) -> list[Sequence[InputFile]]:
    """Split files into groups that give the same jobs when each is planned alone."""
    sources = all_sources()
    groups: dict[tuple[Source, str], list[InputFile]] = defaultdict(list)
    loose = []
    for file in files:
        if key := _group_of(file, sources):
            groups[key].append(file)
        else:
            loose.append(file)

    # A loose file of a source that has groups, such as a hook log, may belong with any of them.
    grouped_formats = {name for source, _ in groups for name in source.formats}
    for file in loose:
        found = recognise(file, sources)
        if isinstance(found, RecognisedFile) and found.format in grouped_formats:
            return [files]
    return [*groups.values(), loose]


def _group_of(file: InputFile, sources: Sequence[Source]) -> tuple[Source, str] | None:
    for source in sources:
        if name := source.group_of(file.path):
            return source, name
    return None


def _modified_ns(files: Sequence[InputFile]) -> int:
    return max((file.modified_ns for file in files), default=0)
