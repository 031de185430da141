"""The host's signal handlers may raise, or make spans, in the middle of anything that we do on its main thread."""

import asyncio
import os
import signal
import threading

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

import otel_bridge
from otel_bridge.ag_ui import TracingMiddleware, trace_events
from otel_bridge.delivery import outbox
from otel_bridge.entities import Subscriber
from tests.delivery.making import balance_of
from tests.faults.signalling import SIGNAL, TimeLimit, handling, interrupt
from tests.instrument.programs import run_program
from tests.support.running import wait_for

RUN_STARTED = {"type": "RUN_STARTED", "threadId": "t", "runId": "r"}
ENTITY_EVENT = {"id": "a", "type": "held.start", "timestamp": "2099-01-01T00:00:00Z"}


class Interrupting(dict):
    """The signal arrives while this is being copied."""

    items = interrupt


@pytest.fixture
def provider(sink):
    """Return a program's own provider, with the durable exporter."""
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(otel_bridge.DurableSpanExporter(sink.url).processor())
    yield provider
    provider.shutdown()


def during_the_next_write(monkeypatch, action):
    """Call `action` once, in the middle of the outbox's transaction."""
    request_body = outbox.request_body

    def act_and_go_on(spans):
        monkeypatch.setattr(outbox, "request_body", request_body)
        action()
        return request_body(spans)

    monkeypatch.setattr(outbox, "request_body", act_and_go_on)


def signal_the_main_thread(has_run):
    """Signal until the handler has run. A signal that comes just before a thread blocks does not wake it."""
    while not has_run.is_set():
        signal.pthread_kill(threading.main_thread().ident, SIGNAL)
        has_run.wait(1)


def test_a_time_limit_during_a_write_reaches_the_program_and_costs_no_span(provider, sink, monkeypatch):
    has_run = threading.Event()

    def expire(*_):
        has_run.set()
        raise TimeLimit

    during_the_next_write(monkeypatch, lambda: signal_the_main_thread(has_run))
    with handling(expire), pytest.raises(TimeLimit):
        provider.get_tracer("any").start_span("work").end()
    wait_for(lambda: balance_of(sink.url).delivered)
    assert [span.name for span in sink.spans] == ["work"]


def test_a_handler_that_ends_a_span_and_flushes_during_a_write(provider, sink, monkeypatch):
    tracer = provider.get_tracer("any")
    has_run = threading.Event()
    flushed = []

    def end_a_span(*_):
        has_run.set()
        tracer.start_span("handler").end()
        flushed.append(provider.force_flush())

    during_the_next_write(monkeypatch, lambda: signal_the_main_thread(has_run))
    with handling(end_a_span):
        tracer.start_span("work").end()
    assert flushed == [True]
    assert sorted(span.name for span in sink.spans) == ["handler", "work"]


def test_a_span_that_the_garbage_collector_ends_during_a_write(provider, sink, monkeypatch, caplog):
    tracer = provider.get_tracer("any")
    during_the_next_write(monkeypatch, tracer.start_span("collected").end)
    tracer.start_span("work").end()
    wait_for(lambda: len(sink.spans) == 2)
    assert caplog.messages == []


def test_while_arguments_or_a_result_are_recorded(app):
    otel_bridge.configure(content="full")
    with handling():
        with pytest.raises(TimeLimit):
            otel_bridge.tool("argument")(lambda value: None)(Interrupting())
        with pytest.raises(TimeLimit):
            otel_bridge.tool("result")(lambda: Interrupting())()
        with pytest.raises(TimeLimit), otel_bridge.tool("block", arguments=Interrupting()):
            pass
        with pytest.raises(TimeLimit):
            otel_bridge.Calls().start("callback", arguments=Interrupting())
        with pytest.raises(TimeLimit):
            list(otel_bridge.tool("item")(lambda: (yield Interrupting()))())
    assert [span.name.split()[1] for span in app.spans] == ["argument", "result", "block", "callback", "item"]


@pytest.mark.parametrize("method", ["on_start", "on_end"])
def test_in_a_processor_of_the_programs_own(app, method):
    processor = SpanProcessor()
    setattr(processor, method, interrupt)
    app.provider.add_span_processor(processor)
    with handling(), pytest.raises(TimeLimit):
        otel_bridge.tool(len)("")


def test_in_the_entity_subscriber(app):
    with handling(), Subscriber() as subscriber, pytest.raises(TimeLimit):
        subscriber.feed(ENTITY_EVENT | {"metadata": Interrupting()})


def test_in_the_wrapper_and_the_middleware(app, monkeypatch):
    async def application(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        await send({"type": "http.response.body", "body": b"data: {}\n\n"})

    async def ignore(*_):
        pass

    monkeypatch.setattr("otel_bridge.sources.ag_ui.api.stream_tracer.is_event", interrupt)
    with handling():
        with pytest.raises(TimeLimit):
            list(trace_events([RUN_STARTED]))
        with pytest.raises(TimeLimit):
            asyncio.run(TracingMiddleware(application)({"type": "http"}, ignore, ignore))


@pytest.mark.parametrize("place", ["collecting", "spooling"])
def test_in_the_hook_decorator(place, monkeypatch):
    from otel_bridge.claude_code import traced_hook

    decorator = "otel_bridge.sources.claude_code.api.decorator"
    monkeypatch.setattr(f"{decorator}.peek_at_stdin", interrupt if place == "collecting" else lambda: b"{}")
    monkeypatch.setattr(f"{decorator}._DecoratedHookRun._start_watching", lambda self: None)
    monkeypatch.setattr(f"{decorator}.submit_event", interrupt)
    with handling(), pytest.raises(TimeLimit):
        traced_hook(os.getpid)()


def test_real_time_limits_reach_a_program_that_has_disabled_the_loggers(sink):
    code = """
import logging.config
otel_bridge.configure(endpoint=ENDPOINT)
logging.config.dictConfig({"version": 1})
work = otel_bridge.tool(len)

def expire(*_):
    raise TimeoutError

signal.signal(signal.SIGALRM, expire)
reached = 0
for _ in range(40):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.005)
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            work("")
        time.sleep(0.05)
    except TimeoutError:
        reached += 1
print(reached)
"""
    # Python itself swallows an exception in a finalizer or a weak reference's callback, which the SDK has.
    assert int(run_program(code, sink.url).stdout) >= 37
    assert len({span.id for span in sink.spans}) == len(sink.spans) == balance_of(sink.url).added
