"""Span records, emitted through the application's provider."""

import pytest

from otel_bridge.instrument import replay as replaying
from otel_bridge.instrument.replay import Replayer
from otel_bridge.model.content import ContentPolicy
from otel_bridge.model.level import Level
from otel_bridge.model.span import Kind, Outcome, Span, Timing, base_attributes
from tests.support.spans import assert_sound, one, tree


@pytest.fixture
def replayer(app):
    return Replayer(ContentPolicy(Level.NONE))


def record(name, parent="", start_ns=10):
    attributes = base_attributes(Kind.STEP, Outcome.OK, Timing.MEASURED)
    return Span(b"trace", name.encode(), parent.encode(), name, start_ns, 100, attributes, "test", summary="private")


def test_children_wait_for_their_parent_and_late_ones_find_it(app, replayer):
    replay = replayer.begin()
    replay.add([record("leaf", "branch"), record("branch", "root")])
    assert app.spans == []
    replay.add([record("root"), record("late", "root", 50)])
    assert tree(app.spans) == "root\n  branch\n    leaf\n  late\n"
    assert "private" not in repr(app.spans)


def test_the_callers_span_becomes_the_root(app, replayer):
    replay = replayer.begin(root=app.tracer.start_span("pending"), root_id=b"root")
    replay.add([record("child", "root")])
    assert len(app.spans) == 1
    replay.add([record("root")])
    assert_sound(app.spans)
    assert tree(app.spans) == "root\n  child\n"


def test_what_never_gets_a_parent_still_goes_out_as_a_guess(app, replayer, monkeypatch):
    monkeypatch.setattr(replaying, "MAX_WAITING", 1)
    replay = replayer.begin()
    replay.add([record("leaf", "orphan"), record("orphan", "lost")])
    assert len(app.spans) == 2
    replay.close()
    assert tree(app.spans) == "incomplete\n  orphan\n    leaf\n"
    assert one(app.spans, "orphan")["otel_bridge.match"] == "guess"
