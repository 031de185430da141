"""`import` takes the sessions whose files are gone from the archive. Each becomes a job like any other."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from otel_bridge.archive.database import FILE_NAME, ArchiveFile
from otel_bridge.archive.reading import ArchiveReader
from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.extension.jobs import EndOfInput, Job
from otel_bridge.files.discovery import InputFile
from otel_bridge.model import names
from otel_bridge.model.filters import Filters
from otel_bridge.model.rounds import RoundSummary


@dataclass(slots=True)
class ArchivedJob(Job):
    """Gives out the archived traces of one session."""

    state: Path
    directory: str
    rounds: list[RoundSummary]

    @property
    def files(self) -> Sequence[InputFile]:
        """Return a file that stands for these traces, and whose fingerprint changes when they do."""
        path = f"{self.state / FILE_NAME}#{self.rounds[0].trace_id.hex()}"
        revision = crc32(repr([(summary.trace_id, summary.revision) for summary in self.rounds]).encode())
        return [InputFile(path, len(self.rounds), revision, named=False, label=path)]

    @property
    def working_directory(self) -> str:
        return self.directory

    def run(self, out: Output, options: Options, end_of_input: EndOfInput) -> Iterator[None]:
        trace_ids = dict.fromkeys(summary.trace_id for summary in self.rounds)
        with closing(ArchiveFile(self.state)) as file:
            for spans in ArchiveReader(file).traces(trace_ids, with_text=True, with_exported=False):
                for span in spans:
                    # Here the project's content level applies to it.
                    span.summary = str(span.attributes.pop(names.SUMMARY, ""))
                out.spans += spans
                yield


def archived_jobs(file: ArchiveFile, agents: Collection[str], already_read: Collection[bytes]) -> list[ArchivedJob]:
    """Plan a job for each session of these agents that has finished traces which no file holds."""
    reader = ArchiveReader(file)
    directories = reader.traces_without_files()
    if not directories or not agents:
        return []

    sessions = defaultdict(list)
    for summary in reader.rounds(Filters(agents=tuple(agents))):
        if summary.kind and summary.trace_id in directories and summary.trace_id not in already_read:
            sessions[summary.agent, summary.session, directories[summary.trace_id]].append(summary)
    return [ArchivedJob(file.path.parent, directory, rounds) for (_, _, directory), rounds in sessions.items()]
