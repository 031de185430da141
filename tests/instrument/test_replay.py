"""A replay emits records that come children first through an API that needs parents first."""

import pytest

from otel_bridge.instrument import replay
from otel_bridge.model.span import Span
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from tests.support.spans import by_id


@pytest.fixture
def replayer(app):
    return replay.Replayer(ContentPolicy(Level.NONE), app.provider)


def record(name, parent=""):
    """Return a record whose id is its name."""
    return Span(b"trace", name.encode(), parent.encode(), name, 1, 2, {}, "test")


def parents(app):
    """Return the name of each emitted span's parent."""
    spans = by_id(app.spans)
    return {span.name: spans[span.parent].name for span in app.spans if span.parent}


def test_children_wait_for_their_parent(app, replayer):
    run = replayer.begin()
    run.write([record("call", "step"), record("step", "round")])
    assert app.spans == []

    run.write([record("round")])
    assert parents(app) == {"call": "step", "step": "round"}


def test_only_the_record_whose_parent_never_comes_is_a_guess(app, replayer):
    run = replayer.begin()
    run.write([record("call", "step"), record("step", "lost")])
    run.close()
    assert parents(app) == {"call": "step", "step": "incomplete"}
    assert [span.name for span in app.spans if span.get("otel_bridge.match") == "guess"] == ["step"]


def test_a_long_run_never_forgets_its_open_root(app, replayer, monkeypatch):
    monkeypatch.setattr(replay, "_REMEMBERED_SPANS", 2)
    run = replayer.begin(root=app.tracer.start_span("run"), root_id=b"root")
    run.write([record(f"step {number}", "root") for number in range(10)])
    assert len(app.spans) == 10

    run.close()
    assert set(parents(app).values()) == {"run"}
