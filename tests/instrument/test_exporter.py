"""The durable exporter runs under the standard SDK, and loses no span without saying so."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path
from urllib import request

import pytest
from opentelemetry import context, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider

from otel_bridge import DurableSpanExporter
from otel_bridge.instrument import exporter as exporting
from otel_bridge.instrument.scrubbing import Scrubber
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import load_settings
from tests.delivery.making import balance_of
from tests.support.running import cli, wait_for
from tests.support.spans import one, tree

KEY = "sk-ant-" + "planted1" * 3
PASSWORD = "correct-horse"
# The burst is over twice as long as the queue of the SDK's BatchSpanProcessor.
BURST = """
import os, signal, sys
from opentelemetry.sdk.trace import TracerProvider
from otel_bridge import DurableSpanExporter

provider = TracerProvider()
provider.add_span_processor(DurableSpanExporter(sys.argv[1]).processor())
tracer = provider.get_tracer("burst")
for n in range(5000):
    tracer.start_span("work", attributes={"n": n}).end()
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def program(sink):
    """Return a function that starts one more program's provider and tracer."""
    providers = []

    def start(**options):
        providers.append(TracerProvider(shutdown_on_exit=False, **options))
        providers[-1].add_span_processor(DurableSpanExporter(sink.url).processor())
        return providers[-1], providers[-1].get_tracer("any")

    yield start
    for provider in providers:
        provider.shutdown()


def test_a_burst_survives_an_outage_and_a_kill(sink):
    sink.stop()
    assert subprocess.run([sys.executable, "-c", BURST, sink.url]).returncode == -signal.SIGKILL
    sink.start()
    assert cli("flush").status == 0
    assert sorted(span["n"] for span in sink.spans) == list(range(5000))


def test_a_span_arrives_as_it_was(program, sink):
    provider, tracer = program(resource=Resource({"service.name": "shop"}))
    attributes = {"text": "é", "n": 1, "share": 0.5, "flag": True, "list": ["a", "b"], "max_tokens": 5}
    with tracer.start_as_current_span("outer") as outer:
        inner = tracer.start_span("inner", attributes=attributes, links=[trace.Link(outer.context)], start_time=10)
        inner.add_event("tick", {"n": 2}, 15)
        inner.set_status(trace.StatusCode.ERROR, "broken")
        inner.end(20)
    assert provider.force_flush()
    span = one(sink.spans, "inner")
    assert tree(sink.spans) == "outer\n  inner\n"
    assert span.attributes == attributes
    assert span.resource == {"service.name": "shop"}
    assert span.message == "broken"
    assert span.start == 10
    assert span.end == 20
    assert span.events == [("tick", 15, {"n": 2})]
    assert span.links == [(span.trace, span.parent, {})]


def test_delivery_resumes_by_itself_after_an_outage(program, sink):
    sink.stop()
    provider, tracer = program()
    tracer.start_span("during").end()
    assert not provider.force_flush()
    sink.start()
    assert tree(wait_for(lambda: sink.spans)) == "during\n"


def test_the_next_run_delivers_what_an_exit_left(program, sink, caplog):
    sink.stop()
    provider, tracer = program()
    tracer.start_span("left").end()
    provider.shutdown()
    assert "`otel-bridge flush`" in caplog.text
    sink.start()
    program()
    assert tree(wait_for(lambda: sink.spans)) == "left\n"


def test_threads(program, sink):
    provider, tracer = program()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: tracer.start_span(str(n)).end(), range(400)))
    assert provider.force_flush()
    assert sorted(int(span.name) for span in sink.spans) == list(range(400))


def test_its_own_requests_are_not_traced(program, sink, monkeypatch):
    """Otherwise an instrumented urllib would make a span of each delivery, for ever."""
    suppressed = []
    original = request.OpenerDirector.open

    def instrumented(*arguments, **options):
        suppressed.append(context.get_value("suppress_instrumentation"))
        return original(*arguments, **options)

    monkeypatch.setattr(request.OpenerDirector, "open", instrumented)
    provider, tracer = program()
    tracer.start_span("one").end()
    assert provider.force_flush()
    assert suppressed == [True]


def test_secrets_reach_neither_the_disk_nor_the_backend(program, sink, home):
    sink.stop()
    provider, tracer = program(resource=Resource({"process.command_args": ["app", "--password", PASSWORD]}))
    attributes = {
        "url.full": f"https://ada:{PASSWORD}@example.com/",
        "http.request.header.authorization": [PASSWORD],
        "db.password": PASSWORD,
        "body": json.dumps({"user": "ada", "api_key": PASSWORD, "note": f'token="{PASSWORD}"'}),
        "raw": KEY.encode(),
    }
    with pytest.raises(OSError), tracer.start_as_current_span(f"GET /{KEY}", attributes=attributes):
        raise OSError(f"refused {KEY}")
    stored = b"".join(path.read_bytes() for path in home.rglob("outbox.db*"))
    assert b"example.com" in stored
    assert KEY.encode() not in stored
    assert PASSWORD.encode() not in stored
    sink.start()
    (span,) = wait_for(lambda: provider.force_flush() and sink.spans)
    assert json.loads(span["body"])["user"] == "ada"


def test_values_that_otlp_or_jaeger_would_refuse(program, sink):
    provider, tracer = program()
    attributes = {"huge": 2**70, "long": "é" * 100_000, "half": "\ud800", "json": json.dumps(["x" * 100_000])}
    tracer.start_span("odd \udc00", attributes=attributes, start_time=-5).end()
    assert provider.force_flush()
    (span,) = sink.spans
    assert span["huge"] == str(2**70)
    assert span["half"] == "\ufffd"
    assert len(span["long"].encode()) < 60_000
    assert json.loads(span["json"])[0].endswith("[cut]")


def test_while_the_disk_fails_spans_wait_in_memory_and_the_rest_is_counted(program, sink, home, monkeypatch, caplog):
    monkeypatch.setattr(exporting, "_BACKLOG_LIMIT", 3)
    obstacle = load_settings().state
    obstacle.parent.mkdir(exist_ok=True)
    obstacle.write_text("a file where the folder should be")
    provider, tracer = program()
    for n in range(5):
        tracer.start_span(str(n)).end()
    assert "in memory" in caplog.text
    obstacle.unlink()
    wait_for(provider.force_flush)
    assert [span.name for span in sink.spans] == ["0", "1", "2"]
    assert balance_of(sink.url).dropped == {"the outbox could not be written": 2}


def test_at_the_cap_drops_are_counted(program, sink, monkeypatch, caplog):
    monkeypatch.setenv("OTELBRIDGE_MAX_DISK_MB", "1")
    sink.stop()
    _, tracer = program()
    for _ in range(30):
        tracer.start_span("large", attributes={"text": "x" * 50_000}).end()
    found = balance_of(sink.url)
    assert found.added == 30
    assert found.waiting + found.undeliverable == 30
    assert found.undeliverable
    assert "at its cap" in caplog.text


@pytest.mark.real
def test_under_opentelemetry_instrument(sink):
    code = "from opentelemetry import trace; trace.get_tracer('app').start_span('work').end()"
    variables = {
        "OTEL_TRACES_EXPORTER": "otel_bridge",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_LOGS_EXPORTER": "none",
        "OTEL_SERVICE_NAME": "shop",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_EXPORTER_OTLP_ENDPOINT": sink.url,
    }
    command = [Path(sys.executable).with_name("opentelemetry-instrument"), sys.executable, "-c", code]
    sink.stop()
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert balance_of(sink.url).waiting == 1, done.stderr
    sink.start()
    assert cli("flush").status == 0
    assert [(span.name, span.resource["service.name"]) for span in sink.spans] == [("work", "shop")]


def test_a_loss_is_told_though_another_warning_has_just_been_given(program, caplog):
    obstacle = load_settings().state
    obstacle.parent.mkdir(exist_ok=True)
    obstacle.write_text("a file where the folder should be")
    provider, tracer = program()
    for _ in range(3):
        tracer.start_span("lost").end()
    provider.shutdown()
    assert [message.partition(":")[0] for message in caplog.messages if "its archive" not in message] == [
        "otel_bridge keeps up to 2,048 spans in memory",
        "otel_bridge is dropping spans",
    ]


def test_a_process_that_keeps_the_outbox_locked_does_not_stop_the_program(program, sink, monkeypatch, caplog):
    """An import that was suspended with Ctrl-Z keeps it locked."""
    monkeypatch.setattr(exporting, "_BACKLOG_LIMIT", 3)
    monkeypatch.setattr(exporting, "_LOCK_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(exporting, "_MIN_PAUSE_SECONDS", 3600)
    balance_of(sink.url)
    provider, tracer = program()
    with closing(sqlite3.connect(load_settings().state / "outbox.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with ThreadPoolExecutor(1) as pool:
            ended = pool.submit(lambda: [tracer.start_span(str(n)).end() for n in range(500)])
            is_done = not wait([ended], timeout=25).not_done  # one usual wait for the lock takes 30 s
            other.execute("ROLLBACK")
    assert is_done
    assert "database is locked" in caplog.text
    wait_for(provider.force_flush)
    assert [span.name for span in sink.spans] == ["0", "1", "2"]
    assert balance_of(sink.url).dropped == {"the outbox could not be written": 497}


@pytest.mark.parametrize("value", [["x" * 900] * 900, {str(n): "x" * 900 for n in range(900)}], ids=["list", "map"])
def test_no_value_is_larger_than_jaeger_can_store(value):
    scrubbed = Scrubber(ContentPolicy(Level.NONE)).scrub(ReadableSpan("large", attributes={"value": value}))
    assert 1000 < len(json.dumps(scrubbed.attributes["value"])) < 60_000
