"""The pipeline takes finished spans through the trace limit, and then to each sink through that sink's policy."""

from collections.abc import Callable
from typing import Protocol

import msgspec

from otel_bridge.assembly.assembler import Output
from otel_bridge.model.errors import BridgeError
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Span
from otel_bridge.pipeline.trace_limit import TraceLimit
from otel_bridge.privacy.content import ContentPolicy


class Sink(Protocol):
    """A sink is a place where spans end up, together with the policy for what may go there."""

    @property
    def policy(self) -> ContentPolicy:
        """The pipeline applies this policy to each span before the sink sees it."""

    def write(self, spans: list[Span]) -> None:
        """Store these spans, after any that earlier calls could not store. The list may be empty.

        A sink that cannot store now keeps the spans in a `Backlog` and raises BridgeError. It must not change a span,
        since another sink may have been given the same one.
        """


class CallbackSink(msgspec.Struct, frozen=True):
    """This sink hands its spans to a function, such as the `extend` of a list."""

    policy: ContentPolicy
    callback: Callable[[list[Span]], object]

    def write(self, spans: list[Span]) -> None:
        if spans:
            self.callback(spans)


class Pipeline:
    """A pipeline serves one thread at a time. It is cheap, so each job, session or stream may have its own."""

    def __init__(self, *sinks: Sink) -> None:
        self._sinks = sinks
        self._trace_limit = TraceLimit()

    def submit(self, batch: Output, location: Location) -> None:
        """Take the spans out of `batch` and write them to every sink.

        A trace that is over the limit is reported at `location`, in the findings of `batch`. If a sink cannot store
        now, the others are still served and its BridgeError is raised afterwards. That sink has kept the spans, so
        they must not be submitted again: the next `submit` or `flush` stores them.
        """
        spans = self._trace_limit.filter(batch.take_spans(), batch, location)
        self._write(spans)

    def flush(self) -> None:
        """Store what the sinks have kept, or raise BridgeError. Call this before saving a checkpoint."""
        self._write([])

    def _write(self, spans: list[Span]) -> None:
        errors = []
        stripped_by_mask: dict[tuple[str, ...], list[Span]] = {}  # so that labels are masked once for all sinks
        for sink in self._sinks:
            policy = sink.policy
            if policy.mask not in stripped_by_mask:
                stripped_by_mask[policy.mask] = list(map(policy.strip, spans))
            allowed = policy.complete(stripped_by_mask[policy.mask], spans)
            try:
                sink.write(allowed)
            except BridgeError as error:
                errors.append(error)
        if errors:
            raise errors[0]
