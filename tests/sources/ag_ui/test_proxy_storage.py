"""The proxy keeps spans in memory while the disk fails, and counts every span that it has to drop."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from otel_bridge.delivery.database import OutboxError
from otel_bridge.pipeline.destination import UNWRITABLE, Destination, OutboxSink
from otel_bridge.settings.load import load_settings
from otel_bridge.sources.ag_ui.api.stream_tracer import RequestClock
from otel_bridge.sources.ag_ui.proxy import tracing
from tests.sources.ag_ui.making import finished, started, text, untimed
from tests.support.running import wait_for
from tests.support.spans import tree


@pytest.fixture
def proxy(sink, monkeypatch):
    """Give the proxy's tracing without its server. Its outbox cannot be written while `disk_fails` is set."""
    monkeypatch.setattr(tracing, "_RETRY_SECONDS", 0.01)
    settings = load_settings(endpoint=sink.url)
    with closing(Destination(settings)) as destination:
        proxy = SimpleNamespace(disk_fails=False, warnings=[], outbox=destination.outbox)
        proxy.tracing = tracing.OutboxTracing(settings, destination, "", None, proxy.warnings.append)
        add = destination.outbox.add

        def add_unless_disk_fails(*args, **kwargs):
            if proxy.disk_fails:
                raise OutboxError("the disk is full")
            return add(*args, **kwargs)

        monkeypatch.setattr(destination.outbox, "add", add_unless_disk_fails)
        yield proxy


def stream_one_run(proxy):
    tracer = proxy.tracing.make_tracer(RequestClock(), lambda: None, {})
    for event in untimed([started(), *text((1, "Hello")), finished(2)]):
        tracer.feed(event, tracer.clock.now_ns())
    tracer.close()


def test_spans_arrive_once_the_disk_works_again(proxy, sink):
    proxy.disk_fails = True
    with proxy.tracing:
        stream_one_run(proxy)
        wait_for(lambda: proxy.warnings)
        proxy.disk_fails = False
        wait_for(lambda: len(sink.spans) == 2)

    assert tree(sink.spans) == "invoke_agent ag-ui\n  message\n"
    assert proxy.warnings[0] == "keeping up to 20,000 spans in memory: the disk is full"


def test_spans_that_are_still_in_memory_at_the_end_are_counted_as_lost(proxy):
    proxy.disk_fails = True
    with proxy.tracing:
        stream_one_run(proxy)

    assert proxy.warnings[-1] == f"2 spans are lost, since {UNWRITABLE}"
    assert proxy.outbox.balance().dropped == {UNWRITABLE: 2}


def test_spans_that_cannot_be_encoded_are_counted_as_lost(proxy, monkeypatch, swallowed):
    monkeypatch.setattr(OutboxSink, "write_later", lambda *_: 1 / 0)
    with proxy.tracing:
        stream_one_run(proxy)

    assert proxy.outbox.balance().dropped == {"they could not be encoded": 2}
    assert {type(fault) for fault in swallowed} == {ZeroDivisionError}
    swallowed.clear()
