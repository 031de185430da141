"""This benchmark times a decorated call, against the SDK's own `start_as_current_span` with the same attributes."""

import time
from collections.abc import Callable, Iterator
from unittest.mock import patch

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

import otel_bridge
from benchmarks.figure import Figure
from otel_bridge.instrument import configuration
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level

CALLS = 2000
ROUNDS = 15


class _LastSpan(SpanProcessor):
    """This processor keeps the span that ended last."""

    span: ReadableSpan

    def on_end(self, span: ReadableSpan) -> None:
        self.span = span


def forecast(city: str, days: int = 3) -> str:
    return city


def run() -> Iterator[Figure]:
    provider = TracerProvider(shutdown_on_exit=False)
    last = _LastSpan()
    decorated = otel_bridge.tool(forecast)
    provider.add_span_processor(last)
    tracer = provider.get_tracer("benchmark")
    for level in Level:
        # A process can set its provider only once, and other benchmarks run in this one.
        with (
            patch.object(trace, "get_tracer_provider", lambda: provider),
            patch.object(configuration, "_policy", ContentPolicy(level)),
        ):
            decorated("Porto", days=5)
            ours, theirs = _best_of(decorated, _by_hand(tracer, last.span))
        what = f"decorated call at content level {level}, against start_as_current_span"
        limit = 1.3 if level is Level.NONE else None
        yield Figure(what, ours / theirs, "x", limit, f"{ours:.0f} µs a call")
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        ours, bare = _best_of(decorated, forecast)
        yield Figure("time that a decorator adds without a TracerProvider", ours - bare, "µs")


def _by_hand(tracer: trace.Tracer, like: ReadableSpan) -> Callable[..., str]:
    """Return `forecast` traced with the SDK alone, so that its span equals `like`."""
    name = like.name
    attributes = dict(like.attributes or {})

    def traced(city: str, days: int = 3) -> str:
        with tracer.start_as_current_span(name, attributes=attributes):
            return forecast(city, days)

    return traced


def _best_of(*functions: Callable[..., str]) -> list[float]:
    """Return the best CPU time of a call to each function, in microseconds. The functions take turns."""
    best = [float("inf")] * len(functions)
    for _ in range(ROUNDS):
        for index, function in enumerate(functions):
            began = time.thread_time()
            for _ in range(CALLS):
                function("Porto", days=5)
            best[index] = min(best[index], (time.thread_time() - began) / CALLS * 1e6)
    return best
