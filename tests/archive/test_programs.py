"""The spans that a program sends through our exporter reach the archive, and so the views, with no backend."""

import logging
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from otel_bridge import DurableSpanExporter
from tests.archive.looking import archived_spans, texts_in
from tests.support.running import cli, free_port

KEY = "sk-ant-" + "planted1" * 3
PROGRAM = """
import multiprocessing, os, signal, sys
import otel_bridge

otel_bridge.configure("shop", endpoint=sys.argv[1], content="full")

@otel_bridge.tool
def search(query):
    return "the whole result"

def work(prompt):
    with otel_bridge.agent_round("helper", prompt=prompt):
        search("fence paint " + sys.argv[2])

work("in the parent")
child = multiprocessing.get_context("fork").Process(target=work, args=["in the child"])
child.start()
child.join()
work("before the kill")
os.kill(os.getpid(), signal.SIGKILL)
"""
OURS = {"otel_bridge.kind": "tool", "otel_bridge.outcome": "ok"}


@pytest.fixture
def provider(sink):
    provider = TracerProvider(resource=Resource.create({"service.name": "shop", "user.name": "ada"}))
    provider.add_span_processor(DurableSpanExporter(sink.url).processor())
    yield provider
    provider.shutdown()


def test_the_views_show_a_program_that_forks_and_is_killed(archive):
    subprocess.run([sys.executable, "-c", PROGRAM, f"http://127.0.0.1:{free_port()}", KEY], capture_output=True)

    shown = cli("show", "--all").out
    for prompt in ("in the parent", "in the child", "before the kill"):
        assert prompt in shown
    assert len(archived_spans(archive)) == 6
    assert "fence paint" in texts_in(archive)
    assert KEY not in texts_in(archive)
    assert "the whole result" not in texts_in(archive)


def test_of_other_libraries_every_span_is_kept_but_no_unknown_text(provider, archive):
    other = provider.get_tracer("other")
    with other.start_as_current_span("GET /", attributes={"url.full": "/private"}):
        provider.get_tracer("otel_bridge").start_span("execute_tool search", attributes=OURS).end()
        other.start_span("SELECT", attributes={"db.query.text": "private"}).end()

    spans = archived_spans(archive)
    assert [span.name for span in spans] == ["execute_tool search", "SELECT", "GET /"]
    assert spans[0].parent_id == spans[2].span_id
    assert dict(spans[0].resource)["user.name"] == "ada"
    assert "private" not in texts_in(archive)


def test_spans_that_meet_a_lock_go_in_later_without_a_warning(provider, archive, caplog):
    tracer = provider.get_tracer("otel_bridge")
    tracer.start_span("first", attributes=OURS).end()
    with closing(sqlite3.connect(archive, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        tracer.start_span("second", attributes=OURS).end()
    provider.force_flush()
    assert {span.name for span in archived_spans(archive)} == {"first", "second"}
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_a_damaged_archive_is_named_and_costs_the_backend_nothing(provider, archive, sink, caplog):
    archive.parent.mkdir(parents=True, exist_ok=True)
    archive.write_bytes(b"no database" * 100)
    provider.get_tracer("otel_bridge").start_span("work", attributes=OURS).end()
    assert provider.force_flush()
    assert len(sink.spans) == 1
    assert f"{archive} is damaged" in caplog.text


def test_an_archive_that_is_deleted_while_in_use_is_made_again(provider, archive):
    tracer = provider.get_tracer("otel_bridge")
    tracer.start_span("first", attributes=OURS).end()
    archive.unlink()
    assert archived_spans(archive) == []
    tracer.start_span("second", attributes=OURS).end()
    assert [span.name for span in archived_spans(archive)] == ["second"]


def test_zero_days_keeps_a_program_out(monkeypatch, request, archive):
    monkeypatch.setenv("OTELBRIDGE_ARCHIVE_DAYS", "0")
    provider = request.getfixturevalue("provider")
    provider.get_tracer("otel_bridge").start_span("work", attributes=OURS).end()
    assert provider.force_flush()
    assert not archive.exists()
