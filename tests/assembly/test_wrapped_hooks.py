"""These tests cover the spans of wrapped hooks, with no agent in particular."""

import pytest

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.builder import Anchor, SpanBuilder
from otel_bridge.assembly.wrapped_hooks import (
    PARENT_TIMEOUT,
    HookInvocation,
    HookRun,
    InnerSpan,
    PendingHookRuns,
    add_hook_span,
)

HOOK = HookInvocation("BeforeTool", 10, HookRun("guard.py", 20))


@pytest.fixture
def run():
    return SpanBuilder("toy", "s1", Output(), Options()).open_round(b"T", b"round", 1)


def test_a_hook_waits_for_its_parent_and_is_then_placed_as_a_guess(run):
    calls = {}
    pending = PendingHookRuns(lambda call_id, hook: calls.get(call_id), lambda call_id, hook: run.anchor)
    pending.add("read later", HOOK)
    pending.add("never read", HOOK._replace(start_ns=11))
    assert pending.deadline_ns == 20 + PARENT_TIMEOUT
    calls["read later"] = Anchor(run, b"call")
    pending.place(pending.deadline_ns - 1)
    assert len(run.builder.out.spans) == 1
    pending.place(pending.deadline_ns)
    placed = [(span.parent_id, span.attributes.get("otel_bridge.match")) for span in run.builder.out.spans]
    assert placed == [(b"call", None), (b"round", "guess")]
    assert pending.deadline_ns is None


@pytest.mark.parametrize(
    ("exit_code", "recorded", "verdict", "outcome"),
    [
        (0, "", "none", "ok"),
        (1, "", "error", "error"),
        (2, "", "block", "denied"),
        (0, "deny", "deny", "denied"),
        (0, "ask", "ask", "ok"),
    ],
)
def test_the_verdict_decides_the_outcome(run, exit_code, recorded, verdict, outcome):
    add_hook_span(run.anchor, HOOK._replace(run=HookRun("guard.py", 20, exit_code=exit_code, verdict=recorded)))
    (span,) = run.builder.out.spans
    assert span.attributes["otel_bridge.hook.verdict"] == verdict
    assert span.outcome == outcome


def test_inner_spans_keep_their_tree_and_a_repeated_run_adds_nothing(run):
    outer = InnerSpan("01" * 8, "ff" * 8, "outer", 11, 19, {"gen_ai.tool.call.result": "private"})
    inner = InnerSpan("02" * 8, outer.span_id, "inner", 12, 13)
    hook = HOOK._replace(run=HookRun("guard.py", 20, span_id="03" * 8, spans=[outer, inner]))
    add_hook_span(run.anchor, hook)
    add_hook_span(run.anchor, hook)
    spans = run.builder.out.spans
    parents = [(span.name, span.parent_id) for span in spans]
    assert parents == [("outer", b"\x03" * 8), ("inner", b"\x01" * 8), ("hook guard.py", b"round")]
    assert spans[0].content == {"gen_ai.tool.call.result": "private"}
    assert spans[0].attributes == {"session.id": "s1"}
