"""A trace store is the archive with an overlay in memory, or that overlay alone.

The overlay holds what was read from files and does not belong in the archive: open work, work beyond the horizon, and
everything when a command was given paths.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from otel_bridge.archive.chunks import Chunk, JobChunks, decode_chunk
from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.intake import FileIntake
from otel_bridge.archive.reading import ArchiveReader
from otel_bridge.archive.sums import SumCache
from otel_bridge.files.discovery import InputFile
from otel_bridge.model import names
from otel_bridge.model.filters import Filters
from otel_bridge.model.rounds import RoundSummary, summarise_trace
from otel_bridge.model.span import Span
from otel_bridge.settings.by_directory import SettingsByDirectory

if TYPE_CHECKING:
    from otel_bridge.privacy.content import ContentPolicy


class MemoryStore:
    """Keeps chunks in memory for as long as one command runs."""

    intake: FileIntake | None = None  # It knows what the archive has of each file.
    sums: SumCache | None = None

    def __init__(self) -> None:
        self._chunks: dict[bytes, list[Chunk]] = {}
        self._summaries: dict[bytes, list[RoundSummary]] = {}  # A trace has none until it is asked for.

    def add_job(self, files: Sequence[InputFile], directory: str, read: JobChunks, resumed_from: bytes = b"") -> None:
        """Take all that a job has read from these files, from their start or from a checkpoint."""
        if self.intake is None:
            self.lay_over([*read.finished, *read.tail])
        else:
            self.lay_over(self.intake.add_job(files, directory, read, resumed_from))
        self.lay_over(read.provisional)

    def lay_over(self, chunks: Iterable[Chunk]) -> None:
        """Add chunks for this command only."""
        for chunk in chunks:
            self._chunks.setdefault(chunk.trace_id, []).append(chunk)
            self._summaries.pop(chunk.trace_id, None)

    def rounds(self, filters: Filters) -> list[RoundSummary]:
        """Return the rounds that pass the filters, the oldest first."""
        if not self._chunks:
            return self._archived_rounds(filters)
        unsummarised = [trace_id for trace_id in self._chunks if trace_id not in self._summaries]
        for trace_id, spans in zip(unsummarised, self.traces(unsummarised, with_text=False), strict=True):
            self._summaries[trace_id] = summarise_trace(spans)

        rounds = [summary for summary in self._archived_rounds(filters) if summary.trace_id not in self._chunks]
        for trace_id in self._chunks:
            rounds += [summary for summary in self._summaries[trace_id] if summary.passes(filters)]
        return sorted(rounds, key=lambda summary: (summary.start_ns, summary.trace_id))

    def traces(self, trace_ids: Sequence[bytes], *, with_text: bool) -> Iterator[list[Span]]:
        """Yield the spans of each of these traces. The first span with an id wins, so a finished one does."""
        for trace_id, archived in zip(trace_ids, self._archived_traces(trace_ids, with_text), strict=True):
            if trace_id not in self._chunks:
                yield archived
                continue
            spans = {span.span_id: span for span in archived}
            for chunk in self._chunks[trace_id]:
                decoded = decode_chunk(trace_id, chunk.spans, chunk.texts if with_text else None)
                superseded = self._superseded_among(decoded) if archived else ()
                for span in decoded:
                    if span.span_id not in superseded:
                        spans.setdefault(span.span_id, span)
            yield list(spans.values())

    def archived_files(self, trace_ids: Sequence[bytes], *, only_if_text_is_erased: bool) -> set[str]:
        """Return the paths of the files that the archive has these traces from."""
        return set()

    def _archived_rounds(self, filters: Filters) -> list[RoundSummary]:
        return []

    def _archived_traces(self, trace_ids: Sequence[bytes], with_text: bool) -> Iterator[list[Span]]:
        return ([] for _ in trace_ids)

    def _superseded_among(self, spans: Sequence[Span]) -> set[bytes]:
        return set()


class ArchiveStore(MemoryStore):
    """Keeps finished work in the archive. Every method may raise ArchiveError."""

    intake: FileIntake

    def __init__(self, file: ArchiveFile, settings: SettingsByDirectory, files: Sequence[InputFile]) -> None:
        """`files` are those that the agents' histories have now."""
        super().__init__()
        self.intake = FileIntake(file, settings, files)
        self.sums = SumCache(file)
        self._reader = ArchiveReader(file)
        self._settings = settings
        self._has_masks = any(each.mask for each in settings.of_every_project().values())
        self._policies: dict[tuple[str, ...], ContentPolicy] = {}  # by their masks

    def is_empty(self) -> bool:
        return self._reader.is_empty()

    def archived_files(self, trace_ids: Sequence[bytes], *, only_if_text_is_erased: bool) -> set[str]:
        return self._reader.files_of(trace_ids, only_if_text_is_erased=only_if_text_is_erased)

    def _archived_rounds(self, filters: Filters) -> list[RoundSummary]:
        return self._reader.rounds(filters)

    def _archived_traces(self, trace_ids: Sequence[bytes], with_text: bool) -> Iterator[list[Span]]:
        traces = self._reader.traces(trace_ids, with_text=with_text)
        return map(self._masked_again, traces) if self._has_masks else traces

    def _masked_again(self, spans: list[Span]) -> list[Span]:
        """Apply the masks that the trace's project has now, since the user may have added some."""
        from otel_bridge.archive.policy import archive_policy

        if not spans:
            return spans
        settings = self._settings.of(self._reader.directory_of(spans[0].trace_id))
        if settings.mask not in self._policies:
            self._policies[settings.mask] = archive_policy(settings)
        for span in spans:
            span.summary = str(span.attributes.pop(names.SUMMARY, ""))
        return list(map(self._policies[settings.mask].apply, spans))

    def _superseded_among(self, spans: Sequence[Span]) -> set[bytes]:
        return self._reader.superseded_among(span.span_id for span in spans)
