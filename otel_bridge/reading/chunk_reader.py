"""A job is read into chunks, which are small enough to keep in memory and to send between processes."""

from collections.abc import Callable, Iterator

import msgspec

from otel_bridge.archive.chunks import Chunk, JobChunks, encode_chunks
from otel_bridge.assembly.assembler import Output, Record
from otel_bridge.extension.jobs import Job
from otel_bridge.model.span import ResourceAttributes, Span, roots_among
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.reading.batches import Reading

_MOST_WAITING_SPANS = 20_000  # These take about 30 MB. Real rounds reach 468 spans.


class ChunkCollector:
    """This sink packs the spans of one job into chunks, one for each trace where it can.

    Call `end_batch` after each batch that has passed the pipeline, and `finish` after the last.
    """

    def __init__(self, policy: ContentPolicy, resource: ResourceAttributes) -> None:
        self.policy = policy
        self._resource = resource
        self._incoming: list[Span] = []
        self._waiting: list[Span] = []  # for their roots
        self._finished: list[Chunk] = []
        self._provisional: list[Chunk] = []
        self._checkpoint: Callable[[], Record | None] | None = None
        self._chunks_before_checkpoint = 0
        self._is_open = False

    def write(self, spans: list[Span]) -> None:
        self._incoming += spans

    def end_batch(self, batch: Output) -> None:
        """Take note of what a batch says about the spans that were just written."""
        spans = self._incoming
        self._incoming = []
        self._is_open = self._is_open or bool(batch.held)
        if batch.provisional:
            provisional = [span for span in spans if span.span_id in batch.provisional]
            self._provisional += encode_chunks(provisional, self._resource)
            spans = [span for span in spans if span.span_id not in batch.provisional]

        self._waiting += spans
        if batch.checkpoint is not None or len(self._waiting) > _MOST_WAITING_SPANS:
            self._pack_all()
        elif ended := {span.trace_id for span in roots_among(spans)}:
            self._pack([span for span in self._waiting if span.trace_id in ended])
            self._waiting = [span for span in self._waiting if span.trace_id not in ended]
        if batch.checkpoint is not None:
            self._checkpoint = batch.checkpoint
            self._chunks_before_checkpoint = len(self._finished)

    def finish(self) -> JobChunks:
        """Return all that the job has given."""
        self._pack_all()
        state = self._checkpoint() if self._checkpoint else None
        if state is None:
            return JobChunks(self._finished, [], self._provisional, b"", self._is_open)
        count = self._chunks_before_checkpoint
        checkpoint = msgspec.json.encode(state)
        return JobChunks(self._finished[:count], self._finished[count:], self._provisional, checkpoint, self._is_open)

    def _pack_all(self) -> None:
        self._pack(self._waiting)
        self._waiting = []

    def _pack(self, spans: list[Span]) -> None:
        self._finished += encode_chunks(spans, self._resource, summarise=True)


class ChunkReader(msgspec.Struct, frozen=True):
    """Reads jobs with a policy of the level `summary`."""

    reading: Reading
    resource: ResourceAttributes = ()

    def read(self, job: Job) -> Iterator[tuple[JobChunks, Output]]:
        """Yield one result for the whole job, with an output that holds everything but the spans."""
        collector = ChunkCollector(self.reading.policy, self.resource)
        out = Output()
        for batch in self.reading.batches(job):
            collector.write(batch.spans)
            collector.end_batch(batch)
            out.findings += batch.findings
            out.skipped += batch.skipped
            out.held += batch.held
            out.bytes_read += batch.bytes_read
        yield collector.finish(), out
