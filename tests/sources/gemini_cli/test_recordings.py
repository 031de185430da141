"""Recordings of the real CLI give what really happened."""

import json
from collections import Counter

import pytest
from inline_snapshot import snapshot

from tests.sources.gemini_cli.samples import CASES
from tests.support.grader import assert_all_right
from tests.support.places import shared
from tests.support.running import convert
from tests.support.spans import assert_sound, by_id, named, one, tree


def spans_of(case, *flags):
    return convert(CASES / case / "history", *flags)


def with_hooks(case, *flags):
    return spans_of(case, CASES / case / "hooks.jsonl", *flags)


def outline(spans):
    return tree(spans).replace(" gemini-3.1-pro-preview", "")


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir()))
def test_tokens_calls_and_rounds_are_those_that_the_api_served(case):
    truth = json.loads((CASES / case / "truth.json").read_text())
    spans = spans_of(case)
    assert_sound(spans)

    names = ("input_tokens", "output_tokens", "cache_read.input_tokens")
    counted = [
        tuple(span[f"gen_ai.usage.{name}"] for name in names) for span in spans if span.get("otel_bridge.cost_usd")
    ]
    served = [(each["input"], each["output"], each["cached"]) for each in truth["requests"] if each["recorded"]]
    assert sorted(counted) == sorted(served)
    calls = Counter((span["gen_ai.tool.name"], span.outcome) for span in spans if span.kind == "tool")
    assert calls == Counter((call["name"], call["outcome"]) for call in truth["tool_calls"])
    assert sum(span.kind == "round" for span in spans) == truth["rounds"]


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir()))
def test_hooks_change_no_id_parent_or_outcome(case):
    def facts(spans):
        return {span.id: (span.trace, span.parent, span.outcome) for span in spans if span.kind != "wait"}

    assert facts(with_hooks(case)) == facts(spans_of(case))


@pytest.mark.third_party
def test_the_outside_grader_finds_no_fault():
    assert_all_right("agent", sorted(path.parent for path in shared("corpus", "gemini-cli").glob("*/truth.json")))


def test_failures_that_are_stored_as_successes():
    spans = spans_of("failing_command", "--content", "summary")
    errors = [span["error.type"] for span in spans if span.kind == "tool"]
    assert errors == ["tool_error", "tool_error", "invalid_input", "unknown_tool"]
    command = one(spans, "execute_tool run_shell_command")
    assert command["process.exit.code"] == 2
    assert command.message.startswith("Exit code 2 ls: cannot access")
    assert outline(spans_of("subagent_error")) == snapshot("""\
invoke_agent gemini-cli
  chat
  execute_tool invoke_agent [error: agent_error]
    invoke_agent generalist [error: agent_error]
      chat
      execute_tool read_file
  chat
""")


@pytest.mark.parametrize("case", ["parallel_subagents", "v0.56.0_parallel_subagents"])
def test_each_subagent_is_under_its_own_call_and_counts_towards_the_round(case):
    spans = spans_of(case, "--content", "summary")
    agents = named(spans, "invoke_agent generalist")
    calls = [by_id(spans)[agent.parent] for agent in agents]
    assert [call["otel_bridge.summary"] for call in calls] == [agent["otel_bridge.summary"] for agent in agents]
    assert [call.end for call in calls] == [agent.end for agent in agents]
    assert [agent.get("otel_bridge.match") for agent in agents] == [None, None]
    total = sum(span.get("gen_ai.usage.input_tokens", 0) for span in spans)
    assert one(spans, "invoke_agent gemini-cli")["otel_bridge.usage.input_tokens"] == total


@pytest.mark.parametrize("case", ["auto_compaction", "v0.56.0_auto_compaction"])
def test_a_compaction_in_the_middle_of_a_round_lies_between_a_result_and_the_next_request(case):
    spans = spans_of(case)
    compaction = one(spans, "compaction")
    assert compaction.parent == named(spans, "invoke_agent gemini-cli")[1].id
    assert compaction["otel_bridge.trigger"] == "auto"
    assert compaction.start == one(spans, "execute_tool run_shell_command").end
    assert compaction.end == named(spans, "chat gemini-3.1-pro-preview")[3].start
    assert compaction.ms > 500


def test_a_manual_compaction_is_a_trace_of_its_own():
    compaction = one(spans_of("manual_compaction"), "compaction")
    assert compaction.parent == ""
    assert (compaction["otel_bridge.trigger"], compaction["otel_bridge.timing"]) == ("manual", "unknown")


@pytest.mark.parametrize("case", ["interrupt", "v0.56.0_interrupt"])
def test_escape_during_a_command_and_during_a_response(case):
    spans = spans_of(case)
    assert outline(spans) == snapshot("""\
invoke_agent gemini-cli [interrupted]
  chat
  execute_tool run_shell_command [interrupted]
invoke_agent gemini-cli [interrupted]
invoke_agent gemini-cli
  chat
""")
    assert one(spans, "execute_tool run_shell_command").ms < 4000  # Its second record comes seconds later.


def test_a_resume_does_not_stretch_the_round_that_was_killed():
    spans = spans_of("sigkill_resume")
    killed, resumed = named(spans, "invoke_agent gemini-cli")
    assert (killed.outcome, resumed.outcome) == ("unfinished", "ok")
    assert killed.end == named(spans, "chat gemini-3.1-pro-preview")[0].end
    assert one(spans, "execute_tool run_shell_command")["otel_bridge.timing"] == "unknown"


def test_fatal_errors_without_a_terminal():
    assert outline(spans_of("api_fatal")) == snapshot("""\
invoke_agent gemini-cli [unfinished]
  chat
  execute_tool run_shell_command
invoke_agent gemini-cli [error: no_response]
  chat [error: no_response]
""")


def test_a_fork_read_alone_has_only_its_own_work():
    (fork,) = (CASES / "fork").rglob("session-1*.jsonl")
    spans = convert(fork, "--content", "summary")
    assert one(spans, "invoke_agent gemini-cli")["otel_bridge.summary"] == "Branch off."
    assert len(spans) == 4


def test_calls_that_share_an_end_have_no_time_until_hooks_measure_them():
    def calls(spans):
        return sorted((span for span in spans if span.kind == "tool"), key=lambda span: span["gen_ai.tool.call.id"])

    assert {call["otel_bridge.timing"] for call in calls(spans_of("parallel_tools"))} == {"unknown"}
    measured = calls(with_hooks("parallel_tools"))
    read, slow, twin, other_twin = measured
    assert {call["otel_bridge.timing"] for call in measured} == {"measured"}
    assert slow.end > max(twin.end, other_twin.end) > read.end
    assert [call.get("otel_bridge.match") for call in measured] == [None, None, "guess", "guess"]


def test_waits_for_permission():
    refusal = one(spans_of("permission_prompt"), "wait permission")
    assert refusal.outcome == "denied"
    approved, refused = named(with_hooks("permission_prompt"), "wait permission")
    assert (approved.outcome, approved["otel_bridge.timing"]) == ("ok", "unknown")  # No hook tells of the answer.
    assert (refused.id, refused.end) == (refusal.id, refusal.end)
    assert refused.start > refusal.start
    assert named(with_hooks("denied_tool"), "wait permission") == []


def test_content_at_the_level_full():
    spans = spans_of("subagent", "--content", "full")
    parts = json.loads(named(spans, "chat gemini-3.1-pro-preview")[1]["gen_ai.output.messages"])[0]["parts"]
    assert [part["type"] for part in parts] == ["reasoning", "tool_call"]
    assert one(spans, "execute_tool run_shell_command")["gen_ai.tool.call.result"] == "Output: (empty)"
    assert "Done." in one(spans, "invoke_agent gemini-cli")["gen_ai.output.messages"]
