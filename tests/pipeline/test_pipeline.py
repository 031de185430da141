"""The pipeline gives each sink only what its own policy lets out, and a sink that fails loses none."""

import copy
import os
import subprocess
import sys
from contextlib import closing

import pytest

from otel_bridge.assembly.assembler import Output
from otel_bridge.delivery.database import OutboxError
from otel_bridge.model import names
from otel_bridge.model.findings import Location
from otel_bridge.model.span import Span, SpanEvent
from otel_bridge.pipeline.backlog import Backlog
from otel_bridge.pipeline.configuration import options_from, policy_from
from otel_bridge.pipeline.destination import UNWRITABLE, Destination, OutboxSink
from otel_bridge.pipeline.pipeline import CallbackSink, Pipeline
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.settings.load import load_settings
from tests.delivery.making import balance_of, encoded, numbers_of
from tests.support.sink import Reply

LOCATION = Location("test", 0)
RESULT = "word " * 1000


def tool_span(number=0):
    return Span(
        b"t" * 16,
        (number + 1).to_bytes(8),
        b"",
        "call ACME1",
        1,
        2,
        {"label": "ACME2"},
        "any",
        events=[SpanEvent("event", 1, {"label": "ACME3"})],
        summary="the summary",
        content={names.TOOL_RESULT: RESULT},
    )


def submit(pipeline, *spans):
    pipeline.submit(Output(list(spans)), LOCATION)


def block_the_disk(settings):
    settings.state.parent.mkdir(exist_ok=True)
    settings.state.write_text("a file where the folder should be")


def test_each_sink_has_its_own_level_and_the_original_is_left_alone():
    settings = load_settings(mask=[r"ACME\d"])
    received = {level: [] for level in Level}
    sinks = [CallbackSink(policy_from(settings, level), received[level].extend) for level in Level]
    span = tool_span()
    original = copy.deepcopy(span)
    submit(Pipeline(*sinks), span)

    assert span == original
    labels = {"label": "[masked]"}
    summary = labels | {names.SUMMARY: "the summary"}
    assert received[Level.NONE][0].attributes == labels
    assert received[Level.SUMMARY][0].attributes == summary
    assert received[Level.FULL][0].attributes == summary | {names.TOOL_RESULT: RESULT}
    assert "ACME" not in repr(received)


@pytest.mark.parametrize("order", [1, -1])
def test_a_sink_gets_neither_the_text_nor_the_masks_of_another(order):
    policies = [ContentPolicy(Level.FULL), ContentPolicy(Level.NONE), ContentPolicy(Level.NONE, [r"ACME\d"])]
    received = {policy: [] for policy in policies}
    sinks = [CallbackSink(policy, received[policy].extend) for policy in policies[::order]]
    submit(Pipeline(*sinks), tool_span())

    assert received == {policy: [policy.apply(tool_span())] for policy in policies}
    assert [spans[0].name for spans in received.values()] == ["call ACME1", "call ACME1", "call [masked]"]
    assert ["the summary" in repr(spans) for spans in received.values()] == [True, False, False]


def test_options_follow_the_settings_unless_a_level_is_given():
    settings = load_settings(content="summary", stall_ms=7, inherit_traceparent=True, zone="UTC")
    options = options_from(settings)
    assert options.level is Level.SUMMARY
    assert options.stall_ms == 7
    assert options.inherit_traceparent
    assert options.zone is settings.zone
    assert options_from(settings, Level.NONE).level is Level.NONE


def test_a_sink_that_fails_keeps_its_spans_whole_and_holds_up_no_other(sink):
    settings = load_settings(endpoint=sink.url, content="full")
    block_the_disk(settings)
    collected = []
    with closing(Destination(settings)) as destination:
        pipeline = Pipeline(OutboxSink(settings, destination), CallbackSink(policy_from(settings), collected.extend))
        with pytest.raises(OutboxError):
            submit(pipeline, tool_span())
        with pytest.raises(OutboxError):
            pipeline.flush()
        settings.state.unlink()
        pipeline.flush()
        assert destination.sender.drain()
    assert len(collected) == 1
    assert [span[names.TOOL_RESULT] for span in sink.spans] == [RESULT]


def test_sessions_with_different_settings_share_a_destination(sink):
    private = load_settings(endpoint=sink.url, service_name="private")
    public = load_settings(endpoint=sink.url, service_name="public", content="full")
    with closing(Destination(private)) as destination:
        submit(Pipeline(OutboxSink(private, destination)), tool_span(0))
        submit(Pipeline(OutboxSink(public, destination)), tool_span(1))
        assert destination.sender.drain()
    results = {span.resource["service.name"]: span.get(names.TOOL_RESULT) for span in sink.spans}
    assert results == {"private": None, "public": RESULT}


def test_past_the_backlogs_limit_spans_are_dropped_and_counted(sink):
    settings = load_settings(endpoint=sink.url)
    block_the_disk(settings)
    with closing(Destination(settings, backlog_limit=2)) as destination:
        for number in range(5):
            with pytest.raises(OutboxError):
                destination.store(encoded([number]))
        settings.state.unlink()
        assert destination.store(encoded([5]))
        assert destination.sender.drain()
    assert numbers_of(sink.spans) == [0, 1, 5]
    assert balance_of(sink.url).dropped == {UNWRITABLE: 3}


def test_spans_that_are_written_later_touch_no_disk_until_then(sink):
    settings = load_settings(endpoint=sink.url)
    with closing(Destination(settings)) as destination:
        OutboxSink(settings, destination).write_later([tool_span()])
        assert not settings.state.exists()
        destination.store()
        assert destination.sender.drain()
    assert numbers_of(sink.spans) == [0]


def test_at_the_outboxs_cap_spans_are_dropped_and_counted(sink):
    sink.answer = lambda request: Reply(401)
    with closing(Destination(load_settings(endpoint=sink.url, max_disk_mb=0.1))) as destination:
        assert destination.store(encoded(range(3), padding=50_000))
        assert not destination.store(encoded([3, 4]))
        balance = balance_of(sink.url)
    assert balance.waiting == 3
    assert balance.dropped == {"the outbox is at its cap of 0.1 MB (max_disk_mb)": 2}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_the_backlog_to_its_parent():
    backlog = Backlog(10, on_overflow=pytest.fail)
    backlog.keep(["span"])
    child = os.fork()
    if child == 0:
        os._exit(len(backlog.take()))
    _, status = os.waitpid(child, 0)
    assert status == 0
    assert backlog.take() == ["span"]


def test_importing_the_pipeline_loads_nothing_of_delivery():
    code = "import sys, otel_bridge.pipeline.pipeline, otel_bridge.pipeline.configuration; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "otel_bridge.privacy.content" in modules
    assert [name for name in modules if name.startswith(("otel_bridge.delivery", "sqlite3", "opentelemetry"))] == []
