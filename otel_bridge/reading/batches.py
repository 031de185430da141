"""Runs a job, and hands on its spans in batches that have passed the content policy."""

from collections.abc import Iterator
from dataclasses import dataclass

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.extension.jobs import CLOSE, EndOfInput, Job
from otel_bridge.model.findings import Location
from otel_bridge.model.recent import Recent
from otel_bridge.model.span import Span
from otel_bridge.pipeline.trace_limit import TraceLimit
from otel_bridge.privacy.content import ContentPolicy

_SPANS_PER_BATCH = 200  # still in the processor's cache when they are encoded
_SPANS_PER_BATCH_WITH_CONTENT = 100
_TRACES_REMEMBERED = 10_000


@dataclass(frozen=True, slots=True)
class Reading:
    options: Options
    policy: ContentPolicy
    end_of_input: EndOfInput = CLOSE
    since_ns: int = 0

    def batches(self, job: Job) -> Iterator[Output]:
        out = Output()
        since = _Since(self.since_ns)
        limit = TraceLimit()
        location = Location(job.files[0].label, 0)
        enough = _SPANS_PER_BATCH_WITH_CONTENT if self.options.level == "full" else _SPANS_PER_BATCH

        def take() -> Output:
            batch = out.take()
            spans = limit.filter(since.filter(batch.spans) if self.since_ns else batch.spans, batch, location)
            batch.spans = list(map(self.policy.apply, spans))
            return batch

        for _ in job.run(out, self.options, self.end_of_input):
            if len(out.spans) + len(out.findings) >= enough:
                yield take()
        yield take()


class _Since:
    """Keeps or leaves out whole traces, so that no span loses its parent."""

    def __init__(self, since_ns: int) -> None:
        self._since_ns = since_ns
        self._undecided: dict[bytes, list[Span]] = {}
        self._wanted: Recent[bytes, bool] = Recent(_TRACES_REMEMBERED)

    def filter(self, spans: list[Span]) -> list[Span]:
        kept: list[Span] = []
        for span in spans:
            wanted = self._wanted.get(span.trace_id)
            if wanted is None:
                self._undecided.setdefault(span.trace_id, []).append(span)
                if span.end_ns >= self._since_ns or span.is_root:
                    self._wanted[span.trace_id] = wanted = span.end_ns >= self._since_ns
                    earlier = self._undecided.pop(span.trace_id)
                    kept += earlier if wanted else ()
            elif wanted:
                kept.append(span)
        return kept
