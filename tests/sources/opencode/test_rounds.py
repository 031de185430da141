"""Rounds, outcomes and tokens are right in the cases that no recording has."""

import json

import pytest

from tests.sources.opencode.making import NO_TOKENS, REFUSAL, TOKENS, Writer, recently_ms
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, named, one, tree

ROUND = "invoke_agent opencode"
CHAT = "chat mock-model"


def spans_of(session, *flags):
    spans = convert(session.store.path, *flags)
    assert_sound(spans)
    return spans


def outcomes_of_rounds(session):
    return [span.outcome for span in named(spans_of(session), ROUND)]


def test_queued_prompts_take_over_without_a_failure(session):
    session.prompt("First.")
    message = session.begin()
    call = session.start_call(message)
    session.prompt("Second.", after=1)
    session.prompt("Third.", after=1)
    session.end_call(call, seconds=30, exit=0)
    session.complete(message)
    session.say()

    spans = spans_of(session)
    assert tree(spans) == f"{ROUND}\n  {CHAT}\n  execute_tool bash\n{ROUND}\n{ROUND}\n  {CHAT}\n"
    rounds = named(spans, ROUND)
    assert [span.events[0][2]["otel_bridge.trigger"] for span in rounds] == ["prompt", "queued", "queued"]
    assert rounds[1]["otel_bridge.timing"] == "unknown"


def test_an_answer_to_the_earlier_prompt_may_follow_a_queued_one(session):
    first = session.prompt()
    session.call(exit=0)
    session.prompt(after=0.01)
    session.say(parentID=first["id"])
    session.say()
    assert tree(spans_of(session)) == f"{ROUND}\n  {CHAT}\n  execute_tool bash\n  {CHAT}\n{ROUND}\n  {CHAT}\n"


def test_a_prompt_whose_process_died_before_the_request_is_unfinished(session):
    session.prompt()
    session.wait(60)
    session.round()
    session.prompt()
    assert outcomes_of_rounds(session) == ["unfinished", "ok", "unfinished"]


def test_a_plugins_note_is_a_round_only_if_it_is_answered_after_the_last_has_ended(session):
    session.prompt()
    session.call(exit=0)
    session.prompt("Mind the rules.", after=0.01, synthetic=True)
    session.say()
    session.prompt("Pruned 3 results.", ignored=True)
    session.round()
    session.prompt("Go on with your list.", synthetic=True)
    session.say()
    session.prompt("Pruned 5 results.", ignored=True)
    rounds = named(spans_of(session), ROUND)
    assert [(span["otel_bridge.trigger"], span.outcome) for span in rounds] == [("prompt", "ok")] * 2 + [
        ("system", "ok")
    ]


def test_a_manual_compaction_is_a_trace_of_its_own(session):
    session.round()
    session.user({"type": "compaction", "auto": False})
    session.say(summary=True)
    session.round()
    spans = spans_of(session)
    compaction = one(spans, "compaction")
    assert (compaction.parent, compaction["otel_bridge.trigger"]) == ("", "manual")
    assert [span["otel_bridge.turn"] for span in named(spans, ROUND)] == [1, 2]


def test_a_compaction_before_the_first_request_belongs_to_the_new_prompt(session):
    session.round()
    session.prompt()
    session.user({"type": "compaction", "auto": True}, after=0.05)
    session.say(summary=True)
    session.prompt("Continue.", after=0.05, synthetic=True)
    session.say()
    assert tree(spans_of(session)).endswith(f"{ROUND}\n  compaction\n    {CHAT}\n  {CHAT}\n")


def test_a_fatal_error_fails_the_request_and_the_round(session):
    session.prompt()
    message = session.begin()
    message["time"]["completed"] = session.wait()
    error = {"name": "APIError", "data": {"message": "Too many requests.", "statusCode": 429}}
    session.store.put_message(message | {"error": error}, session.now)
    spans = spans_of(session, "--content", "summary")
    assert tree(spans) == f"{ROUND} [error: 429]\n  {CHAT} [error: 429]\n"
    assert (one(spans, CHAT)["http.response.status_code"], one(spans, CHAT).message) == (429, "Too many requests.")


def test_a_broken_stream_is_a_retry_and_its_half_of_a_call_is_none(session):
    session.prompt()
    message = session.begin()
    times = {"start": session.now, "end": session.now}
    state = {"status": "error", "input": {}, "error": "Tool execution aborted", "time": times}
    session.part(message, type="tool", tool="bash", callID="call_0", state=state)
    session.part(message, type="step-start")
    session.complete(message, "stop")
    spans = spans_of(session)
    assert tree(spans) == f"{ROUND}\n  {CHAT}\n"
    assert one(spans, CHAT)["otel_bridge.retries"] == 1


def test_early_versions_keep_a_whole_round_in_one_message(session):
    session.prompt()
    message = session.begin(parentID=None)
    session.end_call(session.start_call(message), exit=0)
    session.part(message, type="step-finish", tokens=TOKENS | {"input": 7})
    session.part(message, type="step-start")
    session.part(message, type="text", text="Done.", time={"start": session.wait(), "end": session.now})
    session.complete(message, "")
    spans = spans_of(session)
    assert tree(spans) == f"{ROUND}\n  {CHAT}\n  execute_tool bash\n  {CHAT}\n"
    assert [span["gen_ai.usage.input_tokens"] for span in named(spans, CHAT)] == [7, 100]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"exit": 0, "output": "User aborted the command\n</x>"}, ("ok", None)),
        ({"exit": 137}, ("error", "killed")),
        ({"exit": None}, ("error", "killed")),
        ({"exit": None, "output": "shell tool terminated command after exceeding timeout 5 ms"}, ("error", "timeout")),
        ({"exit": None, "output": "x" * 999 + "User aborted the command\n</bash_metadata>"}, ("interrupted",) * 2),
        ({"error": f"Error: {REFUSAL}"}, ("denied", "rejected")),
        ({"error": "The user has specified a rule which prevents you"}, ("denied", "permission_denied")),
        ({"error": f"grep found: {REFUSAL}"}, ("error", "tool_error")),
        ({"error": "Tool execution aborted"}, ("interrupted",) * 2),
    ],
)
def test_the_outcome_of_a_command(session, result, expected):
    session.prompt()
    session.call(**result)
    call = one(spans_of(session), "execute_tool bash")
    assert (call.outcome, call.get("error.type")) == expected


def test_a_round_goes_on_after_a_refusal_if_the_model_is_asked_again(session):
    session.prompt()
    session.call(error=REFUSAL)
    session.say()
    assert outcomes_of_rounds(session) == ["ok"]


@pytest.mark.parametrize(
    ("version", "provider", "total", "output"),
    [
        ("1.19.5", "openai", 135, 35),
        ("1.2.0", "openai", 135, 35),  # The session began before an upgrade.
        ("1.2.0", "openai", 120, 20),
        ("1.1.53", "openai", None, 20),
        ("1.1.53", "google", None, 35),
        ("1.19.5", "openai", None, 35),
    ],
)
def test_reasoning_is_counted_once(database, version, provider, total, output):
    session = Writer(database, version=version)
    session.prompt()
    session.say(tokens=TOKENS | {"reasoning": 15, "total": total}, providerID=provider)
    assert one(spans_of(session), CHAT)["gen_ai.usage.output_tokens"] == output


def test_a_known_model_is_priced_from_the_table_and_a_cost_of_zero_is_no_price(session):
    session.prompt()
    session.say(modelID="claude-sonnet-4-5", providerID="amazon-bedrock", cost=9)
    session.round()
    spans = spans_of(session)
    known = one(spans, "chat claude-sonnet-4-5")
    assert (known["gen_ai.provider.name"], known["otel_bridge.cost_usd"]) == ("aws.bedrock", 0.0006)
    assert [span.get("otel_bridge.cost_usd") for span in named(spans, CHAT)] == [None, None]


def test_explain_finds_repeats_failures_and_cache_breaks(session):
    session.prompt()
    for _ in range(3):
        session.call("read", {"filePath": "a.txt"})
    for _ in range(3):
        session.call(exit=1)
    session.say(tokens=NO_TOKENS | {"cache": {"read": 0, "write": 90_000}})
    session.prompt(after=3000)
    session.say(tokens=NO_TOKENS | {"cache": {"read": 0, "write": 91_000}})
    findings = json.loads(cli("explain", "--json").out)["findings"]
    assert {finding["rule"] for finding in findings} >= {"repeated_call", "failure_loop", "cache_break"}


@pytest.mark.parametrize(
    ("hours", "has_call", "is_held"), [(0, False, True), (2, False, False), (2, True, True), (25, True, False)]
)
def test_open_work_is_held_for_an_hour_or_with_a_call_for_a_day(database, sink, hours, has_call, is_held):
    session = Writer(database, recently_ms() - hours * 3_600_000)
    session.prompt()
    message = session.begin()
    if has_call:
        session.start_call(message)
    cli("import", database.path, "--endpoint", sink.url)
    assert [span.outcome for span in named(sink.spans, ROUND)] == ([] if is_held else ["unfinished"])
