"""The wrapper and the middleware send their spans to the host's own TracerProvider through this module."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_bridge.instrument.configuration import current_options, current_policy, current_tracer
from otel_bridge.instrument.replay import Replay, Replayer
from otel_bridge.model.ids import format_traceparent
from otel_bridge.model.span import Kind, Span
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.sources.ag_ui.api.stream_tracer import RequestClock, StreamSetup, StreamTracer
from otel_bridge.sources.ag_ui.assembly.run import RunAssembler
from otel_bridge.sources.ag_ui.assembly.stream import ResponseStream
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry


class ProviderTracing:
    """This holds the arguments of one wrapper or middleware, and makes the tracer for each of its streams."""

    def __init__(
        self, agent: str | None, recording_folder: str | os.PathLike[str] | None, stall_ms: float | None
    ) -> None:
        if stall_ms is not None and not (isinstance(stall_ms, int | float) and stall_ms > 0):
            raise ValueError(f"stall_ms must be a number above 0, not {stall_ms!r}")

        self._agent = str(agent or "")
        self._recording_folder = recording_folder
        self._stall_ms = stall_ms

    def is_enabled(self) -> bool:
        """Return whether there is a recording to write or a provider to send spans to."""
        return self._recording_folder is not None or current_tracer() is not None

    def make_tracer(
        self,
        clock: RequestClock,
        read_request: Callable[[], object],
        trace_headers: dict[str, str],
        host_context: Context,
    ) -> StreamTracer:
        """Return the tracer for one stream. `host_context` is the context in which the host took up the request."""
        options = current_options()
        if self._stall_ms is not None:
            options = replace(options, stall_ms=self._stall_ms)

        policy = current_policy()
        replayer, threads = _process_wide_state(policy, trace.get_tracer_provider())
        setup = StreamSetup(options, policy, threads, self._agent, self._recording_folder)

        parent = _choose_parent(trace_headers, host_context)
        make_sinks = None if current_tracer() is None else lambda stream: [_ProviderSink(replayer, parent, stream)]
        return StreamTracer(setup, make_sinks, clock, read_request, _traceparent_of(parent))


class _ProviderSink:
    """This sink replays the spans of one stream, with a replay of its own for each run.

    A run's own span comes after all its other spans. Most runs arrive whole. A long one gives out its first spans
    while it goes on, so its span is started early for them to go under.
    """

    def __init__(self, replayer: Replayer, parent: Context, stream: ResponseStream) -> None:
        self.policy = replayer.policy
        self._replayer = replayer
        self._parent = parent
        self._stream = stream
        self._open_run_replay: Replay | None = None

    def write(self, spans: list[Span]) -> None:
        spans_of_run = []
        for span in spans:
            spans_of_run.append(span)
            if span.kind == Kind.ROUND:
                self._write_ended_run(spans_of_run)
                spans_of_run = []

        if spans_of_run and self._stream.run is not None:
            self._write_open_run(spans_of_run, self._stream.run)

    def _write_ended_run(self, spans: list[Span]) -> None:
        replay = self._open_run_replay or self._replayer.begin(self._parent)
        self._open_run_replay = None
        replay.write(spans)
        replay.close()

    def _write_open_run(self, spans: list[Span], run: RunAssembler) -> None:
        if self._open_run_replay is None:
            name = self.policy.label(run.name)
            root = self._replayer.tracer.start_span(name, self._parent, start_time=run.tree.start.ns)
            self._open_run_replay = self._replayer.begin(self._parent, root, run.tree.root_id)
        self._open_run_replay.write(spans)


@lru_cache(maxsize=1)
def _process_wide_state(policy: ContentPolicy, provider: trace.TracerProvider) -> tuple[Replayer, ThreadRegistry]:
    """Return what links a run to the earlier runs of its thread, which may have come through another wrapper."""
    return Replayer(policy, provider), ThreadRegistry()


def _choose_parent(trace_headers: dict[str, str], host_context: Context) -> Context:
    """Return the caller's context, unless an instrumented server has continued the caller's trace already."""
    caller_context = TraceContextTextMapPropagator().extract(trace_headers, host_context)
    if _span_context_in(host_context).trace_id == _span_context_in(caller_context).trace_id:
        return host_context
    return caller_context


def _traceparent_of(parent: Context) -> str:
    span_context = _span_context_in(parent)
    if not span_context.is_valid:
        return ""
    return format_traceparent(span_context.trace_id.to_bytes(16), span_context.span_id.to_bytes(8))


def _span_context_in(context: Context) -> trace.SpanContext:
    return trace.get_current_span(context).get_span_context()
