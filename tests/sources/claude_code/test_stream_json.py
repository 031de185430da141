"""The output of `claude -p --output-format stream-json` is read as a session."""

import json

import pytest

from tests.support.claude_cli import Claude, Say, agent, bash
from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, named, one, tree
from tests.support.transcripts import Writer

PLAIN = RECORDINGS / "histories" / "stream-json" / "run.jsonl"
SUBAGENT = RECORDINGS / "claude-stream" / "subagent.jsonl"
BACKGROUND = RECORDINGS / "claude-stream" / "background_subagent.jsonl"
ROUND = "invoke_agent claude-code"
MILLISECOND = 10**6


def messages_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def as_array(tmp_path, messages):
    path = tmp_path / "claude-execution-output.json"
    path.write_text(json.dumps(messages, indent=2))
    return path


def responses(spans):
    return [span for span in spans if span.get("gen_ai.response.id")]


def test_a_run_is_one_round_of_its_session():
    spans = convert(PLAIN)
    assert_sound(spans)
    run = one(spans, ROUND)
    assert sorted(span.kind for span in spans if span.parent == run.id) == ["model"] * 3 + ["tool"] * 2
    assert {span["session.id"] for span in spans} == {"0a6b1f95-2c4f-4a30-9b36-a463288531d5"}
    assert (run.outcome, run["otel_bridge.project"], run["otel_bridge.timing"]) == ("ok", "shop", "inferred")
    assert run.end - run.start == 10_200 * MILLISECOND
    assert "Skipped" not in cli("import", PLAIN, "--output", "-").err


def test_the_array_of_the_github_action_gives_the_same_spans(tmp_path):
    assert convert(as_array(tmp_path, messages_of(SUBAGENT))) == convert(SUBAGENT)


@pytest.mark.parametrize("is_old", [False, True])
def test_a_subagent_is_under_its_call(tmp_path, is_old):
    messages = messages_of(SUBAGENT)
    if is_old:
        kept = ("type", "subtype", "session_id", "message", "parent_tool_use_id", "duration_ms")
        messages = [{key: each[key] for key in kept if key in each} for each in messages if "task_id" not in each]
    spans = convert(as_array(tmp_path, messages))
    assert_sound(spans)
    subagent = one(spans, "invoke_agent general-purpose")
    assert (subagent.parent, subagent.get("otel_bridge.match")) == (one(spans, "execute_tool Agent").id, None)
    assert subagent.id in {span.parent for span in named(spans, "execute_tool Bash")}
    assert len(responses(spans)) == 4
    assert {span.outcome for span in spans} == {"ok"}
    assert {span["otel_bridge.timing"] == "unknown" for span in [*responses(spans), one(spans, ROUND)]} == {is_old}


def test_results_that_are_held_back_go_to_their_own_turns():
    spans = convert(BACKGROUND)
    assert_sound(spans)
    rounds = [(span["otel_bridge.trigger"], span.end - span.start) for span in named(spans, ROUND)]
    assert rounds == [("prompt", 490 * MILLISECOND), ("notification", 122 * MILLISECOND)]
    assert one(spans, "invoke_agent general-purpose").id in repr(named(spans, ROUND)[1].links)


def total(spans, name):
    return sum(span[name] for span in spans if span.kind == "model")


@pytest.mark.parametrize("path", [SUBAGENT, BACKGROUND])
@pytest.mark.parametrize("left_out", ["model_usage_since_last_result", "modelUsage"])
def test_the_totals_are_those_of_the_result(tmp_path, path, left_out):
    result = messages_of(path)[-1]
    messages = [{key: value for key, value in each.items() if key != left_out} for each in messages_of(path)]
    spans = convert(as_array(tmp_path, messages))
    assert_sound(spans)
    assert total(spans, "gen_ai.usage.output_tokens") == result["modelUsage"]["claude-opus-5-6"]["outputTokens"]
    assert total(spans, "otel_bridge.cost_usd") == pytest.approx(result["total_cost_usd"])


def test_totals_that_include_a_resumed_run_add_nothing(tmp_path):
    *work, result = messages_of(PLAIN)
    result["modelUsage"] = {"claude-sonnet-4-6": {"inputTokens": 9000, "outputTokens": 500, "costUSD": 1}}
    assert convert(as_array(tmp_path, [*work, result])) == convert(PLAIN)


def test_a_failed_result_is_the_outcome_of_its_round(tmp_path):
    *work, _, result = messages_of(PLAIN)
    run = one(convert(as_array(tmp_path, [*work, result | {"subtype": "error_max_turns"}])), ROUND)
    assert (run.outcome, run["error.type"]) == ("error", "max_turns")


def test_a_killed_run_and_the_next_one_in_the_same_file_stay_apart(tmp_path):
    killed = messages_of(PLAIN)[:4]
    spans = convert(as_array(tmp_path, killed + messages_of(SUBAGENT)))
    assert_sound(spans)
    assert [span.outcome for span in named(spans, ROUND)] == ["unfinished", "ok"]


def test_a_transcript_replaces_the_stream_of_its_session(tmp_path):
    transcript = Writer(tmp_path, messages_of(PLAIN)[0]["session_id"]).round().path
    assert convert(transcript, PLAIN) == convert(transcript)


def shape(spans):
    return sorted(tree([span for span in spans if not span.get("otel_bridge.purpose")]).splitlines())


@pytest.mark.real
def test_the_real_stream_with_partial_messages_agrees_with_its_transcript(tmp_path):
    claude = Claude(tmp_path)
    claude.script("Go.", Say("One.", [bash("echo one")]), Say("Two.", [agent("Look.", background=True)]), Say("Done."))
    claude.script("Look.", Say("Looking.", [bash("sleep 1")]), Say("Seen."))
    stream = tmp_path / "run.jsonl"
    try:
        stream.write_text(claude.run("Go.", "--output-format=stream-json", "--verbose", "--include-partial-messages"))
    finally:
        claude.close()
    streamed = convert(stream)
    recorded = convert(tmp_path / ".claude" / "projects")
    assert shape(streamed) == shape(recorded)
    main = [span for span in responses(streamed) if span.parent == named(streamed, ROUND)[0].id]
    assert [span["gen_ai.usage.output_tokens"] for span in main] == [50] * 3
