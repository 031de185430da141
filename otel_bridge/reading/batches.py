"""One job is run through the pipeline, which gives its spans in batches."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.extension.jobs import CLOSE, EndOfInput, Job, size_of
from otel_bridge.model.filters import NO_FILTERS, Filters
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Span
from otel_bridge.pipeline.pipeline import CallbackSink, Pipeline, Sink
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.reading.tree_filter import TreeFilter

_SPANS_PER_BATCH = 200  # This many are still in the processor's cache when they are encoded.
_SPANS_PER_BATCH_WITH_CONTENT = 100


class Reading(msgspec.Struct, frozen=True):
    """Says how a command reads its jobs."""

    options: Options
    policy: ContentPolicy
    end_of_input: EndOfInput = CLOSE
    filters: Filters = NO_FILTERS

    def with_options(self, options: Options) -> "Reading":
        """Return the same reading with other options for the assemblers."""
        return msgspec.structs.replace(self, options=options)

    def batches(self, job: Job, *other_sinks: Sink) -> Iterator[Output]:
        """Yield a job's output, with spans that have passed the pipeline. `bytes_read` adds up to the job's size."""
        passed: list[Span] = []
        pipeline = Pipeline(CallbackSink(self.policy, passed.extend), *other_sinks)
        location = Location(job.files[0].label, 0)
        for batch in self._assembled(job):
            pipeline.submit(batch, location)
            batch.spans += passed
            passed.clear()
            yield batch

    def _assembled(self, job: Job) -> Iterator[Output]:
        out = Output()
        tree_filter = TreeFilter(self.filters)
        unread = size_of(job)
        batch_size = _SPANS_PER_BATCH_WITH_CONTENT if self.options.level == Level.FULL else _SPANS_PER_BATCH

        def take() -> Output:
            batch = out.take()
            if self.filters:
                batch.spans = tree_filter.filter(batch.spans)
            batch.bytes_read = min(batch.bytes_read, unread)  # A compressed file gives more bytes than it has.
            return batch

        options = replace(self.options, for_views=True) if self.end_of_input.preview else self.options
        for _ in job.run(out, options, self.end_of_input):
            if len(out.spans) + len(out.findings) >= batch_size or out.checkpoint is not None:
                batch = take()
                unread -= batch.bytes_read
                yield batch

        last = take()
        last.spans += tree_filter.finish()
        last.bytes_read = unread
        yield last
