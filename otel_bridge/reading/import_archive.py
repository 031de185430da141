"""An import of the default histories adds to the archive, and sends what only the archive still has."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from otel_bridge.archive.chunks import JobChunks
from otel_bridge.archive.database import ArchiveError, ArchiveFile
from otel_bridge.archive.index import index_stale_traces
from otel_bridge.archive.intake import FileIntake
from otel_bridge.files.discovery import InputFile
from otel_bridge.settings.by_directory import SettingsByDirectory

if TYPE_CHECKING:
    from otel_bridge.extension.jobs import Job


class ImportArchive:
    """Serves one import. After a failure, which is told to `warn`, the import goes on without the archive."""

    def __init__(
        self,
        settings: SettingsByDirectory,
        files: Sequence[InputFile],
        agents: Collection[str],
        warn: Callable[[str], None],
        *,
        adds: bool,
    ) -> None:
        """Without `adds`, nothing that the import reads is archived."""
        self.live_root_ids: frozenset[bytes] = frozenset()
        self._file = ArchiveFile(settings.here.state)
        self._history = frozenset(files)
        self._agents = agents
        self._warn = warn
        self._adds = adds
        self._intake: FileIntake | None = None
        if adds or self._file.path.exists():
            with self._giving_up_on_failure():
                self._intake = FileIntake(self._file, settings, files)
                self.live_root_ids = self._intake.live_root_ids

    def wanted_files(self, jobs: Sequence["Job"]) -> frozenset[InputFile]:
        """Return the files for whose jobs `add_jobs` must be called."""
        intake = self._intake
        if intake is None or not self._adds:
            return frozenset()
        wanted = frozenset(filter(intake.has_changed, self._history))
        for job in jobs:
            if not wanted.isdisjoint(job.files):
                intake.expect_job(job.files)
        return wanted

    def add_jobs(self, finished: Sequence[tuple["Job", JobChunks]]) -> None:
        """Store what these jobs have read."""
        intake = self._intake
        if intake is None or not finished:
            return
        with self._giving_up_on_failure():
            intake.add_jobs((job.files, job.working_directory, read) for job, read in finished)

    def jobs_without_files(self, already_read: Collection[bytes]) -> Sequence["Job"]:
        """Return the jobs that give the archived traces whose files are gone, apart from those with these ids."""
        from otel_bridge.reading.archived_jobs import archived_jobs

        if self._intake is not None:
            with self._giving_up_on_failure():
                return archived_jobs(self._file, self._agents, already_read)
        return []

    def close(self) -> None:
        if self._intake is not None and self._adds:
            with self._giving_up_on_failure():
                self._intake.finish()
                index_stale_traces(self._file)
        self._file.close()

    @contextmanager
    def _giving_up_on_failure(self) -> Iterator[None]:
        try:
            yield
        except ArchiveError as error:
            self._intake = None
            self._warn(f"{error}. Only the agents' own files are read.")
