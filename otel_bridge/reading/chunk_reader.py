"""A job is read into chunks, which are small enough to keep in memory and to send between processes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from otel_bridge.archive.chunks import Chunk, encode_chunks
from otel_bridge.assembly.assembler import Output
from otel_bridge.extension.jobs import Job
from otel_bridge.reading.batches import Reading


class JobChunks(NamedTuple):
    """Holds all that one job has read."""

    finished: list[Chunk]
    provisional: list[Chunk]  # These spans show open work, and may still change.
    out: Output  # It holds everything but the spans.


@dataclass(frozen=True, slots=True)
class ChunkReader:
    """Reads jobs with a policy of the level `summary`."""

    reading: Reading

    def read(self, job: Job) -> Iterator[JobChunks]:
        """Yield one result for the whole job."""
        result = JobChunks([], [], Output())
        for batch in self.reading.batches(job):
            finished = [span for span in batch.spans if span.span_id not in batch.provisional]
            provisional = [span for span in batch.spans if span.span_id in batch.provisional]
            result.finished.extend(encode_chunks(finished))
            result.provisional.extend(encode_chunks(provisional))
            result.out.findings += batch.findings
            result.out.skipped += batch.skipped
            result.out.held += batch.held
            result.out.bytes_read += batch.bytes_read
        yield result
