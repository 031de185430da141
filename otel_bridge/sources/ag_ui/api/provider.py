"""Taps whose spans go to the application's own TracerProvider."""

import os
from collections.abc import Callable
from functools import cache, lru_cache

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otel_bridge.assembly.assembler import Options
from otel_bridge.faults.guard import Guard
from otel_bridge.instrument.configuration import current_policy, current_tracer
from otel_bridge.instrument.replay import Replay, Replayer
from otel_bridge.model.ids import format_traceparent
from otel_bridge.model.limits import DEFAULT_STALL_MS
from otel_bridge.model.span import Kind, Span
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.sources.ag_ui.api.tap import Setup, Stopwatch, Tap
from otel_bridge.sources.ag_ui.assembly.run import RunAssembler
from otel_bridge.sources.ag_ui.assembly.threads import ThreadRegistry

_READING_SETTINGS = Guard("reading its settings, so a stall is the default")


class InProcess:
    def __init__(self, agent: str | None, record: str | os.PathLike[str] | None, stall_ms: float | None) -> None:
        if stall_ms is not None and not (isinstance(stall_ms, int | float) and stall_ms > 0):
            raise ValueError(f"stall_ms must be a number above 0, not {stall_ms!r}")
        self._agent = str(agent or "")
        self._record = record
        self._stall_ms = stall_ms

    def is_on(self) -> bool:
        return self._record is not None or current_tracer() is not None

    def tap(self, watch: Stopwatch, request: Callable[[], object], caller: dict[str, str], around: Context) -> Tap:
        """`caller` holds the request's trace headers, and `around` is the context in which it was taken up."""
        policy = current_policy()
        # The price list would take the application 0.3 s to load, in the middle of a stream.
        options = Options(policy.level, stall_ms=self._stall_ms or _configured_stall_ms(), prices=False)
        replayer, threads = _shared(policy, trace.get_tracer_provider())
        parent = _parent(caller, around)
        above = trace.get_current_span(parent).get_span_context()
        traceparent = (
            format_traceparent(above.trace_id.to_bytes(16), above.span_id.to_bytes(8)) if above.is_valid else ""
        )
        sink = _ToProvider(replayer, parent) if current_tracer() is not None else None
        return Tap(Setup(options, policy, threads, self._agent, self._record), sink, watch, request, traceparent)


class _ToProvider:
    def __init__(self, replayer: Replayer, parent: Context) -> None:
        self._replayer = replayer
        self._parent = parent
        self._replay: Replay | None = None

    def __call__(self, spans: list[Span], run: RunAssembler | None) -> None:
        ends = [index + 1 for index, span in enumerate(spans) if span.kind == Kind.ROUND]
        for start, end in zip([0, *ends], ends, strict=False):
            replay = self._replay or self._replayer.begin(self._parent)
            self._replay = None
            replay.add(spans[start:end])
            replay.close()
        rest = spans[ends[-1] :] if ends else spans
        if rest and run is not None:
            if self._replay is None:  # a long run, whose first spans go out before its own
                name = self._replayer.policy.label(run.name)
                root = self._replayer.tracer.start_span(name, self._parent, start_time=run.tree.start.ns)
                self._replay = self._replayer.begin(self._parent, root, run.tree.root_id)
            self._replay.add(rest)


@lru_cache(maxsize=1)
def _shared(policy: ContentPolicy, provider: trace.TracerProvider) -> tuple[Replayer, ThreadRegistry]:
    """The next run of a thread may come through another wrapper."""
    return Replayer(policy, provider), ThreadRegistry()


@cache
def _configured_stall_ms() -> float:
    from otel_bridge.settings.load import load_settings

    with _READING_SETTINGS:
        return load_settings().stall_ms
    return DEFAULT_STALL_MS


def _parent(caller: dict[str, str], around: Context) -> Context:
    """The application's span if it continues the caller's trace, as an instrumented server's does."""
    remote = TraceContextTextMapPropagator().extract(caller, around)
    own, theirs = (trace.get_current_span(each).get_span_context() for each in (around, remote))
    return around if own.trace_id == theirs.trace_id else remote
