"""These tests compare the spans of real sessions with what the scripted API and the hooks saw."""

import json

import pytest
from inline_snapshot import snapshot

from tests.support.places import RECORDINGS
from tests.support.running import convert
from tests.support.spans import assert_sound, by_id, named, one, tree

CASES = sorted(path.name for path in (RECORDINGS / "claude-code").iterdir())
TREES = snapshot(
    {
        "api_fatal": """\
invoke_agent claude-code [error: invalid_request_error]
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6 [error: invalid_request_error]
""",
        "api_fatal_interactive": """\
invoke_agent claude-code [error: invalid_request_error]
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6 [error: invalid_request_error]
invoke_agent claude-code
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
""",
        "api_retry": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
""",
        "api_retry_interactive": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
""",
        "api_stream_error": """\
invoke_agent claude-code
  chat claude-opus-5-6 [error: 529]
  chat claude-opus-5-6
  hook log_hook.py
""",
        "auto_compact": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  execute_tool Bash
  compaction
    chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
""",
        "background_bash": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
""",
        "background_subagent": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  hook log_hook.py
""",
        "background_subagent_interactive": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
""",
        "batched_serial_tools": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  execute_tool Bash
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
""",
        "compact": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
compaction
  chat claude-opus-5-6
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
""",
        "failing_tool": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash [error: tool_error]
  chat claude-opus-5-6
  execute_tool Read [error: tool_error]
  chat claude-opus-5-6
  execute_tool Read [error: invalid_input]
  chat claude-opus-5-6
  execute_tool NoSuchTool [error: unknown_tool]
  chat claude-opus-5-6
  hook log_hook.py
""",
        "fork_interactive": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
""",
        "fork_session": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
""",
        "hook_block": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash [denied: blocked_by_hook]
    hook echo [denied]
  chat claude-opus-5-6
  hook log_hook.py
  hook grep [denied]
  chat claude-opus-5-6
  hook log_hook.py
  hook grep
""",
        "interrupt": """\
invoke_agent claude-code [interrupted]
  chat claude-opus-5-6
  execute_tool Bash [interrupted]
invoke_agent claude-code [interrupted]
  chat claude-opus-5-6 [interrupted]
invoke_agent claude-code
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
""",
        "mcp_tool": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool mcp__calc__add
  chat claude-opus-5-6
  execute_tool mcp__calc__explode [error: tool_error]
  chat claude-opus-5-6
  hook log_hook.py
""",
        "multi_turn": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Read
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
""",
        "native_otel_subagent": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-haiku-5-5
      execute_tool Read
      chat claude-haiku-5-5
      execute_tool Bash
      chat claude-haiku-5-5
  chat claude-opus-5-6
  hook log_hook.py
""",
        "nested_subagent": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Agent
        invoke_agent general-purpose
          chat claude-opus-5-6
          execute_tool Bash
          chat claude-opus-5-6
      chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
""",
        "notification_mid_turn": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
""",
        "parallel_same_tool": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  execute_tool Bash
  execute_tool Bash
  chat claude-opus-5-6
  execute_tool Read
  execute_tool Read
  execute_tool Read
  chat claude-opus-5-6
  hook log_hook.py
""",
        "parallel_subagents": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
""",
        "permission_denied": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash [denied: permission_denied]
  chat claude-opus-5-6
  execute_tool Bash [denied: permission_denied]
  chat claude-opus-5-6
  hook log_hook.py
""",
        "permission_prompt": """\
invoke_agent claude-code [interrupted]
  chat claude-opus-5-6
  execute_tool Bash
    wait permission
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  execute_tool Bash [denied: rejected]
    wait permission [denied]
""",
        "queued_prompt": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
""",
        "resume": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
""",
        "sdk_interrupt": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code [interrupted]
  chat claude-opus-5-6
  execute_tool Bash [interrupted]
invoke_agent claude-code [error: invalid_request_error]
  chat claude-opus-5-6 [error: invalid_request_error]
""",
        "sequential_tools": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Read
  chat claude-opus-5-6
  execute_tool Edit
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
""",
        "sigkill": """\
invoke_agent claude-code [unfinished]
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  execute_tool Bash [unfinished]
""",
        "sigkill_resume": """\
invoke_agent claude-code [unfinished]
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  execute_tool Bash [unfinished]
invoke_agent claude-code
  chat claude-opus-5-6
  hook log_hook.py
""",
        "sigterm": """\
invoke_agent claude-code [unfinished]
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  execute_tool Bash [error: killed]
""",
        "single_tool": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
""",
        "slash_commands": """\
invoke_agent claude-code
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Bash
  chat claude-opus-5-6
  hook log_hook.py
""",
        "slow_stream": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Read
  execute_tool Read
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Read
      execute_tool Read
      chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
""",
        "slow_stream_interactive": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Read
  execute_tool Read
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Read
      execute_tool Read
      chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
""",
        "subagent": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-haiku-5-5
      execute_tool Read
      chat claude-haiku-5-5
      execute_tool Bash
      chat claude-haiku-5-5
  chat claude-opus-5-6
  hook log_hook.py
""",
        "subagent_error": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent [error: tool_error]
    invoke_agent general-purpose [error: invalid_request_error]
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6 [error: invalid_request_error]
  chat claude-opus-5-6
  hook log_hook.py
""",
        "subagent_interactive": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  chat claude-opus-5-6 [remainder]
  hook log_hook.py
""",
        "subagent_resumed": """\
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  execute_tool SendMessage
    invoke_agent general-purpose
      chat claude-opus-5-6
      execute_tool Bash
      chat claude-opus-5-6
  chat claude-opus-5-6
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5-6
  hook log_hook.py
""",
        "v2.1.140_parallel_subagents": """\
invoke_agent claude-code
  chat claude-opus-4-7
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-4-7
      execute_tool Bash
      chat claude-opus-4-7
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-4-7
      execute_tool Bash
      chat claude-opus-4-7
  chat claude-opus-4-7
""",
        "v2.1.140_slow_stream": """\
invoke_agent claude-code
  chat claude-opus-4-7
  execute_tool Read
  execute_tool Read
  chat claude-opus-4-7
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-4-7
      execute_tool Read
      execute_tool Read
      chat claude-opus-4-7
  chat claude-opus-4-7
""",
        "v2.1.250_background_subagent": """\
invoke_agent claude-code
  chat claude-opus-5
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5
      execute_tool Bash
      chat claude-opus-5
      execute_tool Bash
      chat claude-opus-5
  chat claude-opus-5
  hook log_hook.py
invoke_agent claude-code
  chat claude-opus-5
""",
        "v2.1.250_fork_session": """\
invoke_agent claude-code
  chat claude-opus-5
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5
      execute_tool Bash
      chat claude-opus-5
  chat claude-opus-5
invoke_agent claude-code
  chat claude-opus-5
  execute_tool Bash
  chat claude-opus-5
""",
        "v2.1.250_slow_stream": """\
invoke_agent claude-code
  chat claude-opus-5
  execute_tool Read
  execute_tool Read
  chat claude-opus-5
  execute_tool Agent
    invoke_agent general-purpose
      chat claude-opus-5
      execute_tool Read
      execute_tool Read
      chat claude-opus-5
  chat claude-opus-5
""",
    }
)


def with_hooks(case):
    return convert(RECORDINGS / "claude-code" / case)


def without_hooks(case):
    return convert(RECORDINGS / "claude-code" / case / "projects")


def requests_of(case):
    return json.loads((RECORDINGS / "claude-code" / case / "truth.json").read_text())["requests"]


@pytest.mark.parametrize("case", CASES)
def test_tree(case):
    spans = with_hooks(case)
    assert_sound(spans)
    assert tree(spans) == TREES[case]


@pytest.mark.parametrize("case", CASES)
def test_hooks_change_no_id_and_no_parent(case):
    def skeleton(spans):
        return {(span.trace, span.id, span.parent, span.name) for span in spans if span.kind != "wait"}

    assert skeleton(without_hooks(case)) == skeleton(with_hooks(case))


@pytest.mark.parametrize("case", CASES)
def test_each_response_is_counted_once_with_the_tokens_that_were_billed(case):
    billed = {
        key: request for request in requests_of(case) for key in (request.get("message_id"), request["request_id"])
    }
    counted = [span for span in with_hooks(case) if "gen_ai.usage.input_tokens" in span.attributes]
    counted = [span for span in counted if span.get("otel_bridge.purpose") != "remainder"]
    assert len({span["gen_ai.response.id"] for span in counted}) == len(counted)
    for span in counted:
        usage = billed[span["gen_ai.response.id"]]["usage"]
        assert span["gen_ai.usage.input_tokens"] == sum(count for kind, count in usage.items() if "input" in kind)
        assert span["gen_ai.usage.cache_read.input_tokens"] == usage["cache_read_input_tokens"]
        if not span.get("otel_bridge.usage.output_is_lower_bound"):
            assert span["gen_ai.usage.output_tokens"] == usage["output_tokens"]


def test_a_model_call_starts_when_its_request_was_sent():
    sent = {request["message_id"]: request["start_ns"] for request in requests_of("slow_stream")}
    calls = [span for span in without_hooks("slow_stream") if span.kind == "model"]
    assert {span["otel_bridge.timing"] for span in calls} == {"measured"}
    assert max(abs(span.start - sent[span["gen_ai.response.id"]]) for span in calls) < 60e6


def test_a_version_without_request_records_says_that_the_start_is_inferred():
    calls = [span for span in without_hooks("v2.1.140_slow_stream") if span.kind == "model"]
    assert {span["otel_bridge.timing"] for span in calls} == {"inferred"}


@pytest.mark.parametrize("case", ["api_retry", "api_retry_interactive"])
def test_retries_are_events_on_the_one_call(case):
    (retried,) = [span for span in with_hooks(case) if span.get("otel_bridge.retries")]
    failures = sum(request["status"] != 200 for request in requests_of(case))
    assert [name for name, _, _ in retried.events] == ["retry"] * failures


def test_hooks_tell_the_wait_for_permission_from_the_execution():
    spans = with_hooks("permission_prompt")
    wait = named(spans, "wait permission")[0]
    call = by_id(spans)[wait.parent]
    assert call.start <= wait.start < wait.end <= call.end
    assert 0 < call["otel_bridge.tool.execution_ms"] < call.ms - wait.ms + 1


def test_serial_calls_of_one_response_do_not_overlap_even_without_hooks():
    calls = named(without_hooks("batched_serial_tools"), "execute_tool Bash")
    assert len(calls) == 3
    assert calls[0].end <= calls[1].start
    assert calls[1].end <= calls[2].start


def test_a_round_woken_by_a_background_agent_links_to_it_and_to_the_round_before():
    spans = with_hooks("background_subagent")
    first, woken = named(spans, "invoke_agent claude-code")
    agent = one(spans, "invoke_agent general-purpose")
    assert agent.trace == first.trace
    assert agent.end > first.end
    assert {(span, facts["otel_bridge.link.reason"]) for _, span, facts in woken.links} == {
        (first.id, "previous_round"),
        (agent.id, "woken_by"),
    }


def test_a_rounds_totals_include_its_foreground_subagents():
    spans = with_hooks("nested_subagent")
    total = sum(span.get("gen_ai.usage.output_tokens", 0) for span in spans)
    assert one(spans, "invoke_agent claude-code")["otel_bridge.usage.output_tokens"] == total == 321


def test_a_fork_read_alone_gives_the_copied_round_the_ids_of_the_original():
    both = without_hooks("fork_session")
    fork = max((RECORDINGS / "claude-code/fork_session/projects").glob("*/*.jsonl"), key=lambda p: p.stat().st_size)
    alone = convert(fork)
    assert_sound(alone)
    assert {span.trace for span in alone} == {span.trace for span in both}
    assert by_id(alone).keys() < by_id(both).keys()


def test_a_start_or_an_end_that_nobody_recorded_is_not_called_measured():
    logged = convert(RECORDINGS / "hook-logs" / "ace")  # This log has no prompt and no SubagentStart.
    assert one(logged, "invoke_agent research")["otel_bridge.timing"] == "unknown"
    assert one(logged, "invoke_agent claude-code")["otel_bridge.timing"] == "inferred"
    assert one(with_hooks("sigkill"), "invoke_agent claude-code")["otel_bridge.timing"] == "inferred"


def test_an_mcp_call_names_its_server():
    calls = [span for span in with_hooks("mcp_tool") if span.name.startswith("execute_tool mcp__")]
    assert {(span["mcp.method.name"], span["otel_bridge.mcp.server"]) for span in calls} == snapshot(
        {("tools/call", "calc")}
    )


@pytest.mark.parametrize("case", ["parallel_same_tool", "parallel_subagents", "multi_turn"])
def test_hooks_alone_give_the_same_tool_calls(case):
    def calls(spans):
        return {span["gen_ai.tool.call.id"]: (span.id, span.start, span.end) for span in spans if span.kind == "tool"}

    spans = convert(RECORDINGS / "claude-code" / case / "hooks.jsonl")
    assert_sound(spans)
    assert calls(spans) == calls(with_hooks(case))
