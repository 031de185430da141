"""A job's spans are encoded where they are assembled, so that only bytes travel to the writer of the outbox."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from otel_bridge.archive.chunks import JobChunks
from otel_bridge.assembly.assembler import Output
from otel_bridge.delivery.otlp import Resources
from otel_bridge.delivery.parcels import Parcel, pack
from otel_bridge.delivery.protobuf import Encoder
from otel_bridge.extension.jobs import Job
from otel_bridge.files.discovery import InputFile
from otel_bridge.model.span import ResourceAttributes
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.reading.batches import Reading
from otel_bridge.reading.chunk_reader import ChunkCollector
from otel_bridge.reading.tally import Tally


class EncodedBatch(msgspec.Struct):
    """Holds one batch of a job."""

    parcels: list[Parcel]
    tally: Tally
    out: Output  # It holds everything but the spans.
    ends_job: bool = False
    for_archive: JobChunks | None = None  # The last batch has this, if the archive wants that job.


class Archiving(NamedTuple):
    """Says which jobs are also packed for the archive, and how."""

    files: frozenset[InputFile]  # A job is packed if it has one of these.
    policy: ContentPolicy
    resource: ResourceAttributes


class JobEncoder(msgspec.Struct):
    """Reads jobs into encoded batches."""

    reading: Reading
    resources: Resources
    archiving: Archiving | None = None
    _encoder: Encoder | None = None  # Each process makes its own, and keeps its caches from job to job.

    def batches(self, job: Job) -> Iterator[EncodedBatch]:
        """Yield the batches of a job. There is at least one."""
        if self._encoder is None:
            self._encoder = Encoder(self.resources)
        collectors = []
        if self.archiving is not None and not self.archiving.files.isdisjoint(job.files):
            collectors.append(ChunkCollector(self.archiving.policy, self.archiving.resource))

        # Each batch waits for the next, so that the last can end the job. Most jobs have only one.
        batch = None
        for out in self.reading.batches(job, *collectors):
            if batch is not None:
                yield batch
            for collector in collectors:
                collector.end_batch(out)
            out.checkpoint = None
            spans = out.take_spans()
            tally = Tally(held=out.held)
            tally.count(spans)
            batch = EncodedBatch(pack(map(self._encoder.encode, spans)), tally, out)
        assert batch is not None
        batch.ends_job = True
        batch.for_archive = collectors[0].finish() if collectors else None
        yield batch
