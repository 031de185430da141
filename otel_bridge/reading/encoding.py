"""A job's spans are encoded where they are assembled, so that only bytes travel to the writer of the outbox."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from otel_bridge.assembly.assembler import Output
from otel_bridge.delivery.otlp import Resources
from otel_bridge.delivery.protobuf import EncodedSpan, Encoder
from otel_bridge.extension.jobs import Job
from otel_bridge.reading.batches import Reading
from otel_bridge.reading.tally import Tally


class EncodedBatch(NamedTuple):
    """Holds one batch of a job, or marks the job's end."""

    spans: list[EncodedSpan]
    tally: Tally
    out: Output  # It holds everything but the spans.
    ends_job: bool = False


@dataclass(slots=True)
class JobEncoder:
    """Reads jobs into encoded batches."""

    reading: Reading
    resources: Resources
    _encoder: Encoder | None = None  # Each process makes its own, and keeps its caches from job to job.

    def batches(self, job: Job) -> Iterator[EncodedBatch]:
        """Yield the batches of a job, and then one that marks its end."""
        if self._encoder is None:
            self._encoder = Encoder(self.resources)
        for out in self.reading.batches(job):
            spans = out.take_spans()
            tally = Tally(held=out.held)
            tally.count(spans)
            yield EncodedBatch(list(map(self._encoder.encode, spans)), tally, out)
        yield EncodedBatch([], Tally(), Output(), ends_job=True)
