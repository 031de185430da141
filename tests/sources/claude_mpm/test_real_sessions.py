"""These tests rewrite the hook payloads of real Claude Code sessions as claude-mpm's hooks would post them."""

import json
from datetime import UTC, datetime

import pytest

from tests.sources.claude_mpm.making import PythonHook, ShellHook
from tests.support.event_logs import assert_a_forest
from tests.support.places import RECORDINGS
from tests.support.spans import by_id, one

FOLDER = RECORDINGS / "claude-code"
# There a prompt is typed during a call, which closes the call.
CASES = sorted(path.parent.name for path in FOLDER.glob("*/hooks.jsonl") if path.parent.name != "queued_prompt")
SUBTYPES = {
    "SessionStart": "session_start",
    "UserPromptSubmit": "user_prompt",
    "PreToolUse": "pre_tool",
    "PostToolUse": "post_tool",
    "SubagentStart": "subagent_start",
    "SubagentStop": "subagent_stop",
    "Notification": "notification",
    "Stop": "stop",
}


def payloads(case):
    """Return the payloads of a recording, each with its time in whole milliseconds."""
    entries = map(json.loads, (FOLDER / case / "hooks.jsonl").read_text().splitlines())
    return [(entry["received_ns"] // 10**6, entry["payload"]) for entry in entries]


def posted_by_the_shell_hook(case):
    sender = ShellHook()
    for time_ms, payload in payloads(case):
        sender.now = datetime.fromtimestamp(time_ms / 1000, UTC)
        sender.post(SUBTYPES.get(payload["hook_event_name"], payload["hook_event_name"]), 0, **payload)
    return sender.assembled()


def posted_by_the_python_hook(case):
    sender = PythonHook()
    for time_ms, payload in payloads(case):
        sender.now = datetime.fromtimestamp(time_ms / 1000 - 1, UTC)
        sender.session = payload["session_id"]
        subtype = SUBTYPES.get(payload["hook_event_name"])
        if subtype == "pre_tool":
            sender.start(payload["tool_name"], description=payload["tool_use_id"])
        elif subtype == "post_tool":
            sender.end(payload["tool_name"])
        elif subtype:
            agent = {key: payload[key] or "unknown" for key in ("agent_id", "agent_type") if key in payload}
            sender.post(subtype, hook_event_name=payload["hook_event_name"], **agent)
    return sender.assembled()


def calls_of(case, *events):
    """Return for each call id the milliseconds until one of these events, or None, and the subagent."""
    ends = {each["tool_use_id"]: ms for ms, each in payloads(case) if each["hook_event_name"] in events}
    calls = {}
    for start_ms, payload in payloads(case):
        if payload["hook_event_name"] == "PreToolUse":
            call_id = payload["tool_use_id"]
            duration_ms = ends[call_id] - start_ms if call_id in ends else None
            calls[call_id] = (duration_ms, payload.get("agent_id"))
    return calls


def duration(span):
    return None if span.outcome == "unfinished" else round(span.ms)


@pytest.mark.parametrize("case", CASES)
def test_the_shell_hook_gives_every_call_its_time_and_its_agent(case):
    run = posted_by_the_shell_hook(case)
    spans = by_id(run.spans)
    assert_a_forest(run.spans)
    calls = [span for span in spans.values() if span.kind == "tool"]
    found = {
        call["gen_ai.tool.call.id"]: (duration(call), spans[call.parent].get("otel_bridge.agent.id")) for call in calls
    }
    assert len(calls) == len(found)
    assert found == calls_of(case, "PostToolUse", "PostToolUseFailure")
    starts = sum(payload["hook_event_name"] == "SubagentStart" for _, payload in payloads(case))
    assert sum(span.kind == "agent" for span in spans.values()) == starts
    assert run.out.skipped == {}


@pytest.mark.parametrize("case", CASES)
def test_what_the_python_hook_gives_is_right_or_marked(case):
    spans = posted_by_the_python_hook(case).spans
    expected = calls_of(case, "PostToolUse")
    assert_a_forest(spans)
    calls = {
        span["otel_bridge.summary"]: span for span in spans if span.kind == "tool" and span.get("otel_bridge.summary")
    }
    assert calls.keys() == expected.keys()
    for call_id, call in calls.items():
        if not call.get("otel_bridge.match") and duration(call) is not None:
            assert duration(call) == expected[call_id][0]


@pytest.mark.parametrize(
    "case", ["background_subagent", "background_subagent_interactive", "subagent_resumed", "subagent_error", "compact"]
)
def test_sound_sessions_have_no_findings(case):
    assert posted_by_the_shell_hook(case).findings == []


@pytest.mark.parametrize("case", ["background_subagent", "subagent_interactive", "subagent_resumed"])
def test_a_call_of_a_background_subagent_outlives_the_round_under_the_python_hook_too(case):
    run = posted_by_the_python_hook(case)
    found = {span["otel_bridge.summary"]: duration(span) for span in run.spans if span.kind == "tool"}
    assert found == {key: ms for key, (ms, _) in calls_of(case, "PostToolUse").items()}
    assert run.findings == []


def test_the_failure_of_a_subagent_does_not_end_the_round():
    spans = posted_by_the_shell_hook("subagent_error").spans
    assert [one(spans, f"invoke_agent {name}").outcome for name in ("general-purpose", "claude-mpm")] == ["error", "ok"]


@pytest.mark.parametrize(("case", "prompts"), [("hook_block", 1), ("queued_prompt", 3)])
def test_a_second_stop_that_has_a_reason_makes_no_round(case, prompts):
    spans = posted_by_the_shell_hook(case).spans
    assert [span["otel_bridge.trigger"] for span in spans if span.kind == "round"] == ["prompt"] * prompts
