"""This benchmark times a decorated call, against the SDK's own `start_as_current_span` with the same attributes.

It also times the end of a span, which is when our exporter writes to the outbox and the archive.
"""

import logging
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from tempfile import TemporaryDirectory
from unittest.mock import patch

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

import otel_bridge
from benchmarks.figure import Figure
from otel_bridge.instrument import configuration
from otel_bridge.instrument.exporter import OutboxExporter
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import load_settings

CALLS = 2000
ROUNDS = 15
ENDS = 200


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
    yield from _ends_of_spans()


def _ends_of_spans() -> Iterator[Figure]:
    """Time `span.end()` with no backend. The CPU time is that of all threads, since a helper does the writing."""
    ways = {"the SDK alone": None, "the outbox": "0", "the outbox and the archive": "365"}
    attributes = {"otel_bridge.kind": "tool", "otel_bridge.outcome": "ok", "gen_ai.tool.name": "forecast"}
    with TemporaryDirectory() as folder, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        providers = {way: TracerProvider(shutdown_on_exit=False) for way in ways}
        for way, days in ways.items():
            if days is not None:
                variables = {"OTELBRIDGE_HOME": f"{folder}/{days}", "OTELBRIDGE_ARCHIVE_DAYS": days}
                settings = load_settings(variables, endpoint=f"http://127.0.0.1:{closed.getsockname()[1]}")
                providers[way].add_span_processor(OutboxExporter(settings).processor())

        cpu_times: dict[str, list[float]] = {way: [] for way in ways}
        for _ in range(ROUNDS):
            for way, provider in providers.items():
                tracer = provider.get_tracer("otel_bridge")
                spans = [tracer.start_span("execute_tool forecast", attributes=attributes) for _ in range(ENDS)]
                began = time.process_time()
                for span in spans:
                    span.end()
                cpu_times[way].append((time.process_time() - began) / ENDS * 1e6)
        with patch.object(logging.getLogger("otel_bridge"), "disabled", True):  # It would say that spans wait.
            for provider in providers.values():
                provider.shutdown()

    medians = {way: statistics.median(samples) for way, samples in cpu_times.items()}
    for way, median in medians.items():
        yield Figure(f"CPU time of a span's end with {way}", median, "µs")
    ratio = medians["the outbox and the archive"] / medians["the outbox"]
    yield Figure("end of a span with the outbox and the archive, against the outbox alone", ratio, "x")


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
