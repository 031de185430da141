"""A trace store is the archive with an overlay in memory, or that overlay alone.

The overlay holds what was read from files and does not belong in the archive: open work, work beyond the horizon, and
everything when a command was given paths.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b

from otel_bridge import __version__
from otel_bridge.archive.chunks import Chunk, decode_chunk
from otel_bridge.archive.database import ArchiveFile
from otel_bridge.archive.reading import ArchiveReader
from otel_bridge.archive.terms import terms_of
from otel_bridge.archive.writing import TO_READ_AGAIN, ArchiveWriter, horizon_of
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.filters import Filters
from otel_bridge.model.rounds import RoundSummary, summarise_trace
from otel_bridge.model.span import Span
from otel_bridge.settings.load import Settings


class MemoryStore:
    """Keeps chunks in memory for as long as one command runs."""

    def __init__(self) -> None:
        self._chunks: dict[bytes, list[Chunk]] = {}
        self._summaries: dict[bytes, list[RoundSummary]] = {}  # A trace has none until it is asked for.

    def has_changed(self, file: InputFile) -> bool:
        """Say whether reading the file could give something that the store lacks."""
        return True

    def add_job(
        self, files: Sequence[InputFile], finished: Sequence[Chunk], provisional: Sequence[Chunk], *, is_open: bool
    ) -> None:
        """Take all that a job has read from these files."""
        self.lay_over([*finished, *provisional])

    def note_foreign(self, files: Sequence[InputFile]) -> None:
        """Take note of files that no job reads."""

    def lay_over(self, chunks: Iterable[Chunk]) -> None:
        """Add chunks for this command only."""
        for chunk in chunks:
            self._chunks.setdefault(chunk.trace_id, []).append(chunk)
            self._summaries.pop(chunk.trace_id, None)

    def rounds(self, filters: Filters) -> list[RoundSummary]:
        """Return the rounds that pass the filters, the oldest first."""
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
                for span in decode_chunk(trace_id, chunk.spans, chunk.texts if with_text else None):
                    spans.setdefault(span.span_id, span)
            yield list(spans.values())

    def archived_files(self, trace_ids: Sequence[bytes], *, only_if_text_is_erased: bool) -> set[str]:
        """Return the paths of the files that the archive has these traces from."""
        return set()

    def _archived_rounds(self, filters: Filters) -> list[RoundSummary]:
        return []

    def _archived_traces(self, trace_ids: Sequence[bytes], with_text: bool) -> Iterator[list[Span]]:
        return ([] for _ in trace_ids)


class ArchiveStore(MemoryStore):
    """Keeps finished work in the archive. Every method may raise ArchiveError."""

    def __init__(self, settings: Settings, file: ArchiveFile) -> None:
        super().__init__()
        self._writer = ArchiveWriter(file)
        self._reader = ArchiveReader(file)
        self._terms = terms_of(settings, "")
        self._horizon_ns = max(self._writer.tidy(settings.archive_limits), horizon_of(settings.archive_days))
        self._file_states = self._reader.file_states()
        # A file is read again when anything changes that could give other spans.
        how_read = repr((__version__, settings.mask, settings.prices, self._terms.keeps_text))
        self._how_read = _digest(how_read)

    def has_changed(self, file: InputFile) -> bool:
        return self._file_states.get(os.path.abspath(file.path)) != self._state_of(file)

    def add_job(
        self, files: Sequence[InputFile], finished: Sequence[Chunk], provisional: Sequence[Chunk], *, is_open: bool
    ) -> None:
        recent = [chunk for chunk in finished if chunk.end_ns >= self._horizon_ns]
        too_old = [chunk for chunk in finished if chunk.end_ns < self._horizon_ns]
        self.lay_over([*too_old, *provisional])

        states = self._states_of(files)
        if is_open or too_old or provisional:
            states = dict.fromkeys(states, TO_READ_AGAIN)
        self._writer.replace_job(_digest(min(states)), recent, states, self._terms)

    def note_foreign(self, files: Sequence[InputFile]) -> None:
        if files:
            self._writer.note_foreign_files(self._states_of(files))

    def archived_files(self, trace_ids: Sequence[bytes], *, only_if_text_is_erased: bool) -> set[str]:
        return self._reader.files_of(trace_ids, only_if_text_is_erased=only_if_text_is_erased)

    def _archived_rounds(self, filters: Filters) -> list[RoundSummary]:
        return self._reader.rounds(filters)

    def _archived_traces(self, trace_ids: Sequence[bytes], with_text: bool) -> Iterator[list[Span]]:
        return self._reader.traces(trace_ids, with_text=with_text)

    def _states_of(self, files: Sequence[InputFile]) -> dict[str, str]:
        return {os.path.abspath(file.path): self._state_of(file) for file in files}

    def _state_of(self, file: InputFile) -> str:
        return f"{file.size} {file.modified_ns} {self._how_read}"


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="backslashreplace"), digest_size=8).hexdigest()
