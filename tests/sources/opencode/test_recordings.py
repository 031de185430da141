"""These recordings of the real OpenCode give the trees and the counts that its scripted API knows to be right."""

import re

from inline_snapshot import snapshot

from tests.sources.opencode.stores import CASES
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, by_id, named, one, tree


def spans_of(case, *flags):
    spans = convert(CASES / case, *flags)
    assert_sound(spans)
    return spans


def rounds_of(spans):
    return named(spans, "invoke_agent opencode")


def test_failures_that_are_stored_as_completed():
    spans = spans_of("failing_command", "--content", "summary")
    assert tree(spans) == snapshot("""\
invoke_agent opencode
  chat mock-model
  execute_tool bash [error: tool_error]
  chat mock-model
  execute_tool read [error: tool_error]
  chat mock-model
  execute_tool read [error: invalid_input]
  execute_tool no_such_tool [error: unknown_tool]
  chat mock-model
""")
    command = one(spans, "execute_tool bash")
    assert (command["process.exit.code"], command["process.executable.name"]) == (2, "sleep")
    assert command.message.startswith("Exit code 2 ls: cannot access")


def test_nested_subagents_count_towards_their_callers():
    spans = spans_of("parallel_subagents")
    assert tree(spans) == snapshot("""\
invoke_agent opencode
  chat mock-model
  execute_tool task
    invoke_agent general
      chat mock-model
      execute_tool bash
      chat mock-model
  execute_tool task
    invoke_agent general
      chat mock-model
      execute_tool task
        invoke_agent general
          chat mock-model
          execute_tool read
          chat mock-model
      chat mock-model
  chat mock-model
""")
    (root,) = rounds_of(spans)
    assert root["otel_bridge.usage.input_tokens"] == sum(span.get("gen_ai.usage.input_tokens", 0) for span in spans)
    assert {span["session.id"] for span in spans} == {root["session.id"]}
    assert [span.name for span in spans if span.get("otel_bridge.match")] == []


def test_a_model_call_ends_before_its_tools_and_has_whole_counts():
    spans = spans_of("failing_command")
    first = named(spans, "chat mock-model")[0]
    assert first.end == one(spans, "execute_tool bash").start
    counts = [first[f"gen_ai.usage.{name}_tokens"] for name in ("input", "output", "cache_read.input")]
    assert counts == [12274, 64, 9106]
    assert (first["otel_bridge.cost_usd"], first["otel_bridge.cost_source"]) == (0.0131958, "agent")


def test_the_output_of_version_1_1_includes_its_reasoning():
    spans = spans_of("v1.1.53")
    assert tree(spans) == snapshot("""\
invoke_agent opencode
  chat mock-model
  execute_tool task
    invoke_agent general
      chat mock-model
      execute_tool read
      chat mock-model
      execute_tool bash
      chat mock-model
  chat mock-model
""")
    (thoughtful,) = [span for span in spans if span.get("gen_ai.usage.reasoning.output_tokens")]
    assert thoughtful["gen_ai.usage.output_tokens"] == 102


def test_a_fork_has_only_its_own_work():
    spans = spans_of("fork")
    first, second = rounds_of(spans)
    assert first["session.id"] != second["session.id"]
    assert second["otel_bridge.turn"] == 2
    assert len(named(spans, "chat mock-model")) == 4


def test_an_automatic_compaction_stays_in_its_round():
    spans = spans_of("auto_compaction")
    assert tree(spans) == snapshot("""\
invoke_agent opencode
  chat mock-model
  execute_tool read
  chat mock-model
invoke_agent opencode
  chat mock-model
  execute_tool bash
  compaction
    chat mock-model
  chat mock-model
  execute_tool read
  chat mock-model
""")
    compaction = one(spans, "compaction")
    assert (compaction["otel_bridge.trigger"], compaction["otel_bridge.compaction.tokens_before"]) == ("auto", 195078)
    assert sum(bool(span.get("gen_ai.conversation.compacted")) for span in spans) == 2


def test_interrupts_and_their_unknown_tokens():
    spans = spans_of("interrupt")
    assert tree(spans) == snapshot("""\
invoke_agent opencode [interrupted]
  chat mock-model
  execute_tool bash [interrupted]
invoke_agent opencode [interrupted]
  chat mock-model [interrupted]
invoke_agent opencode
  chat mock-model
""")
    assert [span.get("gen_ai.usage.input_tokens") for span in named(spans, "chat mock-model")] == [None, None, 12548]


def test_a_kill_is_known_from_the_next_answer():
    spans = spans_of("sigkill_resume")
    assert tree(spans) == snapshot("""\
invoke_agent opencode [unfinished]
  chat mock-model
  execute_tool bash [unfinished]
invoke_agent opencode
  chat mock-model
  execute_tool read
  chat mock-model
""")
    assert one(spans, "execute_tool bash")["otel_bridge.timing"] == "unknown"


def test_a_refusal_ends_its_round():
    assert tree(spans_of("permission_prompt")) == snapshot("""\
invoke_agent opencode [interrupted]
  chat mock-model
  execute_tool bash
  chat mock-model
  execute_tool bash [denied: rejected]
    wait permission [denied]
invoke_agent opencode
  chat mock-model
""")


def test_what_the_user_runs_asks_no_model():
    spans = spans_of("users_own")
    assert tree(spans) == snapshot("""\
invoke_agent opencode
  execute_tool bash
invoke_agent opencode
  execute_tool task
    invoke_agent general
      chat mock-model
      execute_tool read
      chat mock-model
  chat mock-model
invoke_agent opencode
  chat mock-model
  execute_tool task
    invoke_agent general
      chat mock-model
  chat mock-model
invoke_agent opencode
  chat mock-model
  execute_tool question
    wait input
  chat mock-model
  compaction
    chat mock-model
  chat mock-model
invoke_agent opencode [interrupted]
  chat mock-model
  execute_tool task [interrupted]
    invoke_agent general [interrupted]
      chat mock-model
      execute_tool bash [interrupted]
""")
    assert [span["otel_bridge.trigger"] for span in rounds_of(spans)] == ["shell", "command", *["prompt"] * 3]
    assert rounds_of(spans)[1]["otel_bridge.command"] == "/job"


def test_a_subagent_in_the_background_wakes_a_round_and_a_replayed_prompt_begins_none():
    spans = spans_of("background")
    assert tree(spans) == snapshot("""\
invoke_agent opencode
  chat mock-model
  execute_tool task
    invoke_agent general
      chat mock-model
      execute_tool bash
      chat mock-model
  chat mock-model
invoke_agent opencode
  chat mock-model
invoke_agent opencode
  chat mock-model [error: no_response]
  compaction
    chat mock-model
  chat mock-model
""")
    started, woken, _ = rounds_of(spans)
    subagent = one(spans, "invoke_agent general")
    assert subagent["otel_bridge.background"] is True
    assert started["otel_bridge.usage.input_tokens"] == 12274 + 12411
    assert woken["otel_bridge.trigger"] == "notification"
    links = {attributes["otel_bridge.link.reason"]: by_id(spans)[span_id] for _, span_id, attributes in woken.links}
    assert links == {"previous_round": started, "woken_by": subagent}


def test_sessions_of_the_same_minute_have_different_short_ids():
    shown = cli("show", CASES / "fork", "--last", "2").out
    assert re.findall(r"session (\w+)", shown) == ["ses_d5231e63", "ses_d52316d6"]
