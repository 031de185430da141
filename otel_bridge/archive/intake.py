"""The intake decides which history files the archive still needs, and stores what their jobs have read."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from hashlib import blake2b

from otel_bridge import __version__
from otel_bridge.archive.chunks import Chunk, JobChunks, storable_time
from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.jobs import TO_READ_AGAIN, JobRecord, checkpoint_of, file_records
from otel_bridge.archive.reading import ArchiveReader
from otel_bridge.archive.terms import DAY, terms_of
from otel_bridge.archive.tidying import horizon_of, tidy
from otel_bridge.archive.writing import ArchiveWriter, JobUpdate
from otel_bridge.files.discovery import InputFile
from otel_bridge.settings.by_directory import SettingsByDirectory

# A checkpoint holds less than an assembler knows. So a session that was read in parts is read whole after this pause.
_QUIET_NS = DAY


class FileIntake:
    """Serves one command. Every method may raise ArchiveError."""

    def __init__(self, file: ArchiveFile, settings: SettingsByDirectory, files: Sequence[InputFile]) -> None:
        """`files` are those that the agents' histories have now."""
        self.file = file
        self._settings = settings
        self._writer = ArchiveWriter(file)
        self._now_ns = time.time_ns()
        self._cap_horizon_ns = tidy(file, settings.here.archive_limits)
        self._records = file_records(file)
        self._how_read_by_directory: dict[str, str] = {}
        self._unstored_jobs: Counter[str] = Counter()  # for each path, since several jobs may share a file
        self._paths_to_read_again: set[str] = set()
        self._has_added = False

        if deleted := _deleted_among(self._records.keys(), files):
            self._writer.note_deleted_files(deleted)

    def has_changed(self, file: InputFile) -> bool:
        """Say whether reading the file could give something that the archive lacks."""
        record = self._records.get(_path_of(file))
        if record is None:
            return True
        if record.job is None:
            return record.state != _foreign_state_of(file)
        return record.state != _state_of(file) or not self._is_current(record.job)

    @cached_property
    def live_root_ids(self) -> frozenset[bytes]:
        """Return the ids of the rounds that live tracing has archived, which a job must give to the same rounds."""
        return ArchiveReader(self.file).live_root_ids()

    def files_read_with(self, changed: Iterable[InputFile], files: Iterable[InputFile]) -> list[InputFile]:
        """Return those of `files` that have changed, or that were last read by the same job as one that has."""
        paths = set(map(_path_of, changed))
        keys = {self._key_of(path) for path in paths} - {None}
        return [file for file in files if _path_of(file) in paths or self._key_of(_path_of(file)) in keys]

    def checkpoint_for(self, files: Sequence[InputFile]) -> bytes:
        """Return the checkpoint from which the job of these files may go on, or no bytes."""
        record = self._records.get(min(map(_path_of, files)))
        if record is None or record.job is None or not self._is_current(record.job):
            return b""
        return checkpoint_of(self.file, record.job.key) if record.job.key == _job_key(files) else b""

    def expect_job(self, files: Sequence[InputFile]) -> None:
        """Announce a job, so that a file which it shares does not count as read before this job has been stored."""
        self._unstored_jobs.update(map(_path_of, files))

    def add_job(
        self, files: Sequence[InputFile], directory: str, read: JobChunks, resumed_from: bytes = b""
    ) -> list[Chunk]:
        """Store what an expected job has finished. Return the chunks that were left out."""
        update, left_out = self._prepare(files, directory, read, resumed_from)
        if update is None:
            return left_out
        if not resumed_from:
            self._writer.replace_jobs([update])
        elif not self._writer.extend_job(update, resumed_from):
            return [*read.finished, *read.tail]
        return left_out

    def add_jobs(self, jobs: Iterable[tuple[Sequence[InputFile], str, JobChunks]]) -> None:
        """Do as `add_job` does for many jobs that were read from their start, in one transaction."""
        updates = [self._prepare(files, directory, read)[0] for files, directory, read in jobs]
        self._writer.replace_jobs(update for update in updates if update is not None)

    def note_foreign(self, files: Sequence[InputFile]) -> None:
        """Take note of files that no job reads."""
        if files:
            self._writer.note_foreign_files({_path_of(file): _foreign_state_of(file) for file in files})

    def finish(self) -> None:
        """Bring the file back under its cap, once the command needs nothing more from it."""
        if self._has_added:
            tidy(self.file, self._settings.here.archive_limits)

    def _prepare(
        self, files: Sequence[InputFile], directory: str, read: JobChunks, resumed_from: bytes = b""
    ) -> tuple[JobUpdate | None, list[Chunk]]:
        """Return what is to be stored of a job, if its project is archived, and the chunks that are left out."""
        settings = self._settings.of(directory)
        if not settings.archive_days:
            if self._key_of(min(map(_path_of, files))):
                self._writer.remove_project(directory)
            return None, [*read.finished, *read.tail]

        if resumed_from and not read.checkpoint:
            read = read._replace(finished=[], tail=read.finished, checkpoint=resumed_from)
        horizon_ns = max(self._cap_horizon_ns, horizon_of(settings.archive_days))
        too_old = [chunk for chunk in (*read.finished, *read.tail) if chunk.end_ns < horizon_ns]
        quiet_at_ns = storable_time(max(file.modified_ns for file in files) + _QUIET_NS)
        record = JobRecord(
            key=_job_key(files),
            directory=directory,
            how_read=self._how_read(directory),
            read_whole_at_ns=quiet_at_ns if resumed_from else 0,
            checkpoint=b"" if too_old else read.checkpoint,
        )
        update = JobUpdate(
            record=record,
            terms=terms_of(settings, directory),
            file_states=self._states_after(files, is_complete=not (read.is_open or read.provisional or too_old)),
            chunks=[chunk for chunk in read.finished if chunk.end_ns >= horizon_ns],
            tail=[chunk for chunk in read.tail if chunk.end_ns >= horizon_ns],
        )
        self._has_added = True
        return update, too_old

    def _key_of(self, path: str) -> str | None:
        record = self._records.get(path)
        return record.job.key if record and record.job else None

    def _is_current(self, job: JobRecord) -> bool:
        return job.how_read == self._how_read(job.directory) and not 0 < job.read_whole_at_ns < self._now_ns

    def _how_read(self, directory: str) -> str:
        """Return a digest that changes when the same files could give other spans, or be kept in another way."""
        if directory not in self._how_read_by_directory:
            settings = self._settings.of(directory)
            terms = terms_of(settings, None)
            spans = (__version__, settings.mask, settings.prices, settings.inherit_traceparent)
            keeping = (terms.keeps_text, terms.days if terms.has_own_days else None)
            labels = self._settings.saved_resource_attributes(settings)
            self._how_read_by_directory[directory] = _digest(repr((spans, keeping, labels)))
        return self._how_read_by_directory[directory]

    def _states_after(self, files: Sequence[InputFile], *, is_complete: bool) -> dict[str, str]:
        states = {}
        for file in files:
            path = _path_of(file)
            self._unstored_jobs[path] -= 1
            if not is_complete:
                self._paths_to_read_again.add(path)
            is_read = self._unstored_jobs[path] <= 0 and path not in self._paths_to_read_again
            states[path] = _state_of(file) if is_read else TO_READ_AGAIN
        return states


def _deleted_among(paths: Set[str], files: Sequence[InputFile]) -> list[str]:
    """Return the paths that are gone. That `files` lacks one proves nothing, since `--agent` may have left it out."""
    unlisted = paths - set(map(_path_of, files))
    if not unlisted:
        return []
    databases = {os.path.abspath(file.disk_path) for file in files if file.entry}

    def is_deleted(path: str) -> bool:
        database = path.rpartition("#")[0]
        return database in databases or not (os.path.exists(path) or os.path.isfile(database))

    return list(filter(is_deleted, unlisted))


def _path_of(file: InputFile) -> str:
    # A history has thousands of files, and their paths are nearly always absolute already.
    return file.path if file.path.startswith("/") else os.path.abspath(file.path)


def _state_of(file: InputFile) -> str:
    return f"{file.size} {file.modified_ns}"


def _foreign_state_of(file: InputFile) -> str:
    return f"{_state_of(file)} {__version__}"  # A later version may know its format.


def _job_key(files: Sequence[InputFile]) -> str:
    return _digest(min(map(_path_of, files)))


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="backslashreplace"), digest_size=8).hexdigest()
