"""Prompts, responses, stops and hook runs decide where rounds begin and end."""

import json

import pytest
from inline_snapshot import snapshot

from otel_bridge.model.times import HOUR, parse_time
from otel_bridge.privacy.level import Level
from tests.sources.claude_mpm.making import SENDERS, EventBus, PythonHook, ShellHook
from tests.support.event_logs import Feeder, label, write_lines
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, named, one, tree

ROUND = "invoke_agent claude-mpm"


@pytest.mark.parametrize("Sender", SENDERS)
def test_each_prompt_is_a_trace_that_links_to_the_last(Sender):
    spans = Sender().prompt().call().stop().prompt().call().stop().assembled().spans
    first, second = named(spans, ROUND)
    assert first["otel_bridge.turn"] == 1
    assert second["otel_bridge.turn"] == 2
    assert first.links == []
    assert second.links == [(first.trace, first.id, {"otel_bridge.link.reason": "previous_round"})]
    assert [call.trace for call in named(spans, "execute_tool Bash")] == [first.trace, second.trace]


@pytest.mark.parametrize(("aliases", "match"), [(("c1", "c1"), None), (("c1", "c2"), "guess"), ((None, None), "guess")])
def test_a_response_answers_its_prompt(aliases, match):
    sender = EventBus().prompt("How many?", correlation_id=aliases[0])
    sender.post("assistant_response", after=4, response_text="Three.", correlation_id=aliases[1])
    span = one(sender.assembled(Level.FULL).spans, ROUND)
    assert span.ms == 4000
    assert span.outcome == "ok"
    assert span.get("otel_bridge.match") == match
    assert span["otel_bridge.response.length"] == 6
    assert json.loads(span["gen_ai.input.messages"])[0]["parts"] == [{"type": "text", "content": "How many?"}]
    assert json.loads(span["gen_ai.output.messages"])[0]["parts"] == [{"type": "text", "content": "Three."}]


def test_a_late_response_that_names_its_prompt_does_not_answer_the_next():
    sender = EventBus().prompt("First", correlation_id="c1").prompt("Second", correlation_id="c2")
    sender.post("assistant_response", response_text="To the first", correlation_id="c1")
    sender.post("assistant_response", response_text="To the second", correlation_id="c2")
    run = sender.assembled()
    assert tree(run.spans, label) == snapshot("""\
invoke_agent claude-mpm First ? [unfinished]
  message To the first ?
invoke_agent claude-mpm Second 2s
""")
    assert named(run.spans, ROUND)[1]["otel_bridge.response.length"] == len("To the second")


def test_a_response_just_after_stop_joins_its_round():
    sender = PythonHook().prompt().stop()
    sender.post("assistant_response", after=0.1, response_text="Done.")
    assert tree(sender.assembled().spans, label) == snapshot("""\
invoke_agent claude-mpm Do it. 1s
  message Done. ?
""")


def test_a_stop_that_is_overtaken_by_a_queued_prompt_does_not_end_the_new_round():
    sender = ShellHook().prompt().stop().prompt(after=0.05)
    sender.swap_last_two()
    run = sender.call().stop().assembled()
    _, second = named(run.spans, ROUND)
    assert second.ms == 3000
    assert one(run.spans, "execute_tool Bash").parent == second.id
    assert (3, "out-of-order") in run.findings


def test_work_before_the_first_prompt_is_a_warm_up():
    sender = PythonHook()
    sender.hook("SessionStart")
    run = sender.call("Read").prompt().stop().assembled()
    assert tree(run.spans, label) == snapshot("""\
warmup 2.02s
  hook SessionStart 0.02s
  execute_tool Read 1s
invoke_agent claude-mpm Do it. 1s
""")
    assert run.findings == []


@pytest.mark.parametrize("is_hook_first", [True, False])
def test_the_run_of_the_prompt_hook_is_in_the_round_of_its_prompt(is_hook_first):
    sender = PythonHook().prompt().stop().prompt()
    sender.hook("UserPromptSubmit")
    if is_hook_first:
        sender.swap_last_two()
    spans = sender.stop().assembled().spans
    _, second = named(spans, ROUND)
    assert one(spans, "hook UserPromptSubmit").parent == second.id


def test_a_command_whose_prompt_is_not_posted_is_a_round():
    sender = PythonHook().prompt().stop()
    sender.hook("UserPromptSubmit", after=30)
    run = sender.call().stop().assembled()
    assert [span["otel_bridge.trigger"] for span in named(run.spans, ROUND)] == ["prompt", "command"]
    assert run.findings == []


def test_a_failed_hook():
    sender = PythonHook().prompt()
    sender.hook("PreToolUse", after=1, success=False, error_message="no such file")
    span = one(sender.stop().assembled().spans, "hook PreToolUse")
    assert span.ms == 20
    assert span.failed is True
    assert span.message == "no such file"


def test_faults_in_the_order_of_a_session():
    sender = ShellHook().call().stop()  # the log begins in the middle of a round
    sender.call().stop()
    sender.stop()
    sender.prompt().prompt()
    sender.records.append(sender.records[-1])
    run = sender.stop(after=-5).assembled()
    assert_sound(run.spans)
    assert run.findings == [
        (1, "round-without-prompt"),
        (4, "round-without-prompt"),
        (7, "end-without-start"),
        (8, "start-without-end"),
        (10, "duplicate"),
        (11, "out-of-order"),
    ]


@pytest.mark.parametrize(("reason", "outcome"), [("completed", "ok"), ("error", "error"), ("user_stop", "interrupted")])
def test_a_round_ends_as_its_stop_says(reason, outcome):
    assert one(PythonHook().prompt().stop(reason=reason).assembled().spans, ROUND).outcome == outcome


@pytest.mark.parametrize(("has_open_call", "hours"), [(False, 1), (True, 24)])
def test_a_silent_round_is_held_back_and_then_closed(has_open_call, hours):
    sender = ShellHook().prompt()
    if has_open_call:
        sender.start("Bash")
    run = Feeder("claude-mpm").feed(sender.records)
    deadline = parse_time(sender.now) + hours * HOUR
    assert run.assembler.advance(deadline - 1) == ["round 1 of session session-1, open since 2025-12-01 09:00:01 UTC"]
    assert run.spans == []
    assert run.assembler.advance(deadline) == []
    assert one(run.spans, ROUND).outcome == "unfinished"


def test_calls_go_out_while_their_round_runs():
    run = Feeder("claude-mpm").feed(PythonHook().prompt().call().records)
    assert [span.name for span in run.spans] == ["execute_tool Bash"]


def test_events_without_times_claim_no_duration():
    records = EventBus().prompt().call().call().stop().records
    for record in records:
        del record["data"]["timestamp"]
    spans = Feeder("claude-mpm").feed(records).close().spans
    assert_sound(spans)
    assert [span["otel_bridge.timing"] for span in spans] == ["unknown"] * 3


def test_a_round_whose_stop_has_no_time_claims_no_duration():
    records = EventBus().prompt().stop().records
    del records[-1]["data"]["timestamp"]
    assert one(Feeder("claude-mpm").feed(records).close().spans, ROUND)["otel_bridge.timing"] == "unknown"


def test_a_session_goes_on_across_files_whatever_their_names(tmp_path):
    records = PythonHook().prompt().call().call().stop().records
    write_lines(tmp_path / "b.jsonl", records[:4])
    write_lines(tmp_path / "a.jsonl", records[4:])
    assert convert(tmp_path) == convert(write_lines(tmp_path / "whole.log", records))


def test_unknown_subtypes_are_counted(tmp_path):
    sender = PythonHook().prompt()
    sender.post("brand_new")
    result = cli("import", write_lines(tmp_path / "events.jsonl", sender.stop().records), "--output", "-")
    assert "Skipped 1 record of unknown types: brand_new (1)." in result.err
