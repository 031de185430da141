"""These tests use the span builder as a new source would."""

import textwrap

import pytest
from msgspec import Raw

from otel_bridge.assembly import builder as builder_package
from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.assembly.builder import (
    INTERRUPTED,
    UNFINISHED,
    Anchor,
    Compaction,
    EndStatus,
    ModelCall,
    PermissionWait,
    SpanBuilder,
    ToolExecution,
    new_owners,
    text_part,
)
from otel_bridge.model.span import Link, Outcome, Timing
from otel_bridge.model.times import SECOND
from otel_bridge.model.usage import Usage
from otel_bridge.privacy.level import Level

PRICED_NS = 1_760_000_000 * SECOND


def new_builder(level=Level.NONE, session="s1", owners=None, prices=False):
    return SpanBuilder("toy", session, Output(), Options(level, prices=prices), owners)


def model_call(span_id, output_tokens=5, start_ns=1, model="m"):
    usage = Usage(100, output_tokens)
    return ModelCall(span_id, start_ns, start_ns + 1, provider="anthropic", request_model=model, usage=usage)


def family_tree(builder):
    return [(span.trace_id, span.parent_id, span.span_id) for span in builder.out.spans]


def test_the_example_in_the_docstring_makes_a_round():
    example = textwrap.dedent(builder_package.__doc__.split("\n\n")[2])
    out = Output()
    ids = {"session_id": "s1", "trace_id": b"T", "span_id": b"r", "chat_id": b"m", "call_id": b"c"}
    values = {"out": out, "options": Options(prices=False), "usage": Usage(7, 3), "cwd": "/shop", "branch": "main"}
    times = {"start_ns": 1, "answered_ns": 2, "end_ns": 3}
    exec(example, vars(builder_package) | ids | values | times)
    assert [(span.name, span.parent_id) for span in out.spans] == [
        ("chat gpt-5", b"r"),
        ("execute_tool shell", b"r"),
        ("invoke_agent my-agent", b""),
    ]
    assert {(span.trace_id, span.service, span.session) for span in out.spans} == {(b"T", "my-agent", "s1")}


def test_rounds_are_numbered_and_linked_and_a_blocked_prompt_is_no_turn():
    builder = new_builder()
    first = builder.open_round(b"T1", b"r1", 1).finish(2)
    blocked = builder.open_round(b"TB", b"rb", 3, is_turn=False).finish(4)
    second = builder.open_round(b"T2", b"r2", 5).finish(6)
    assert [span.attributes.get("otel_bridge.turn") for span in (first, blocked, second)] == [1, None, 2]
    assert [span.links for span in (first, blocked, second)] == [[], [], [Link(b"T1", b"r1", "previous_round")]]


def test_rounds_have_no_number_where_earlier_ones_were_skipped():
    builder = new_builder()
    builder.turn = None
    span = builder.open_round(b"T", b"r", 1).finish(2)
    assert span.kind == "round"
    assert "otel_bridge.turn" not in span.attributes


def test_totals_add_up_the_priced_calls_and_count_the_others():
    run = new_builder(prices=True).open_round(b"T", b"r", PRICED_NS)
    priced = run.add_model_call(model_call(b"m1", 10, PRICED_NS, "claude-sonnet-4-5"))
    run.add_model_call(model_call(b"m2", 20, PRICED_NS, "no-such-model"))
    totals = run.finish(run.end_ns).attributes
    assert priced.attributes["otel_bridge.cost_usd"] == pytest.approx(100 * 3e-6 + 10 * 15e-6)
    assert totals["otel_bridge.usage.cost_usd"] == priced.attributes["otel_bridge.cost_usd"]
    assert totals["otel_bridge.usage.output_tokens"] == 30
    assert totals["otel_bridge.usage.unpriced_calls"] == 1
    assert "gen_ai.usage.output_tokens" not in totals


@pytest.mark.parametrize(("waited", "total"), [(True, 12), (False, 5)])
def test_a_subagents_tokens_count_only_for_a_caller_that_waited(waited, total):
    builder = new_builder()
    run = builder.open_round(b"T", b"r", 1)
    run.add_model_call(model_call(b"m1", 5))
    subagent = builder.open_subagent(b"a", 1, "Explore")
    subagent.place_under(run.anchor)
    subagent.add_model_call(model_call(b"m2", 7))
    assert subagent.finish(2).name == "invoke_agent Explore"
    if waited:
        run.include_totals_of(subagent)
    assert run.finish(3).attributes["otel_bridge.usage.output_tokens"] == total


def test_spans_are_held_until_every_subagent_above_them_is_placed():
    builder = new_builder()
    run = builder.open_round(b"T", b"r", 1)
    outer = builder.open_subagent(b"outer", 1)
    inner = builder.open_subagent(b"inner", 1)
    inner.add_tool_call(ToolExecution(b"read", 1, 2, name="Read"))
    inner.finish(2)
    inner.place_under(Anchor(outer, b"call2"), is_guess=True)
    assert builder.out.spans == []
    outer.place_under(Anchor(run, b"call1"), is_guess=True)
    outer.finish(3)
    assert [span.attributes.get("otel_bridge.match") for span in builder.out.spans] == [None, "guess", "guess"]
    assert family_tree(builder) == [(b"T", b"inner", b"read"), (b"T", b"call2", b"inner"), (b"T", b"call1", b"outer")]


def test_a_subagent_gets_one_parent_and_is_never_its_own_ancestor():
    builder = new_builder()
    outer = builder.open_subagent(b"outer", 1)
    inner = builder.open_subagent(b"inner", 1)
    assert inner.place_under(outer.anchor)
    assert not inner.place_under(builder.open_round(b"T", b"r", 1).anchor)
    assert not outer.place_under(inner.anchor)
    inner.finish(2)
    outer.finish(2)
    outer.place_alone(b"own")
    assert family_tree(builder) == [(b"own", b"outer", b"inner"), (b"own", b"", b"outer")]


def test_a_closed_run_takes_late_work_even_after_a_restart_and_makes_no_second_span():
    run = new_builder().open_round(b"\x01", b"\x02", 1)
    run.finish(2)
    assert run.anchor.save() == "01-02"  # Released journals hold this form.
    restarted = new_builder()
    restored = restarted.restore_anchor("01-02").run
    restored.add_tool_call(ToolExecution(b"late", 3, 4, name="Bash"))
    assert restored.finish(4) is None
    assert family_tree(restarted) == [(b"\x01", b"\x02", b"late")]


@pytest.mark.parametrize(
    ("status", "start_is_known", "end_ns", "timing"),
    [
        (INTERRUPTED, True, 5, "measured"),
        (UNFINISHED, True, 5, "inferred"),
        (UNFINISHED, True, 1, "unknown"),
        (INTERRUPTED, False, 5, "inferred"),
    ],
)
def test_a_run_is_measured_only_with_both_ends(status, start_is_known, end_ns, timing):
    run = new_builder().open_round(b"T", b"r", 1)
    run.start_is_known = start_is_known
    assert run.finish(end_ns, status).attributes["otel_bridge.timing"] == timing


def test_no_span_is_measured_while_times_are_unknown_and_none_ends_before_it_starts():
    builder = new_builder()
    run = builder.open_round(b"T", b"r", 5)
    builder.times_are_unknown = True
    run.add_tool_call(ToolExecution(b"c", 5, 3, Timing.MEASURED, name="Bash"))
    run.finish(3)
    assert [(span.timed, span.duration_ns) for span in builder.out.spans] == [(False, 0), (False, 0)]


@pytest.mark.parametrize(("asked", "kept"), [((5, 25), (10, 20)), ((12, 15), (12, 15)), ((30, 40), (20, 20))])
def test_a_wait_lies_within_its_call(asked, kept):
    builder = new_builder()
    call = ToolExecution(b"c", 10, 20, name="Bash", wait=PermissionWait(b"w", *asked))
    builder.open_round(b"T", b"r", 1).add_tool_call(call)
    wait = builder.out.spans[0]
    assert (wait.name, wait.parent_id) == ("wait permission", b"c")
    assert (wait.start_ns, wait.end_ns) == kept


def test_a_compaction_between_rounds_is_a_trace_that_covers_and_totals_its_calls():
    builder = new_builder()
    builder.open_round(b"T1", b"r1", 1).finish(2)
    compaction = Compaction(b"k", 9, 9, tokens_before=900, model_calls=[model_call(b"m", start_ns=4)])
    span = builder.add_compaction_between_rounds(b"T2", compaction)
    assert family_tree(builder)[1:] == [(b"T2", b"k", b"m"), (b"T2", b"", b"k")]
    assert span.start_ns == 4
    assert span.links == [Link(b"T1", b"r1", "previous_round")]
    assert span.attributes["otel_bridge.usage.output_tokens"] == 5
    assert span.attributes["otel_bridge.compaction.tokens_before"] == 900


@pytest.mark.parametrize("level", list(Level))
def test_text_is_kept_only_as_far_as_the_level_needs_it(level):
    builder = new_builder(level)
    run = builder.open_round(b"T", b"r", 1)
    run.add_prompt("private prompt", 1)
    failure = EndStatus(Outcome.ERROR, "tool_error", "private error")
    call = ToolExecution(b"c", 1, 2, status=failure, summary="private", name="Bash", arguments=Raw(b'{"a": "private"}'))
    tool = run.add_tool_call(call)
    run.add_model_call(ModelCall(b"m", 2, 3, provider="p", parts=[text_part("private reply")]))
    run.finish(3)
    assert bool(tool.summary and tool.error) == (level is not Level.NONE)
    for span in builder.out.spans:
        assert "private" not in repr((span.name, span.attributes, span.events))
        assert ("private" in repr(span.content)) == (level is Level.FULL)
    if level is Level.FULL:
        assert tool.content["gen_ai.tool.call.arguments"] == {"a": "private"}


def test_sessions_that_share_history_claim_each_id_once():
    owners = new_owners()
    original = new_builder(session="original", owners=owners)
    fork = new_builder(session="fork", owners=owners)
    assert [original.claim(b"x"), original.claim(b"x"), fork.claim(b"x")] == [True, False, False]
    assert original.has_claimed(b"x")
    assert not fork.has_claimed(b"x")
