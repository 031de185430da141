"""Rows that only look like prompts open no round, and a helper's copy of the history takes no span from it."""

import json

import pytest

from tests.support.places import RECORDINGS
from tests.support.running import convert
from tests.support.spans import assert_sound, named, one
from tests.support.transcripts import MODEL, Writer

HISTORIES = RECORDINGS / "histories"
ROUND = "invoke_agent claude-code"


def test_notifications_that_are_delivered_together_open_one_round():
    spans = convert(HISTORIES / "notifications-together")
    first, second = named(spans, ROUND)
    assert (first.outcome, second.outcome, len(second.events)) == ("ok", "ok", 2)
    agent_ids = [span.id for span in spans if span.kind == "agent"]
    assert len(agent_ids) == 2
    assert all(agent_id in repr(second.links) for agent_id in agent_ids)


def test_a_prompt_that_is_delivered_with_a_notification_names_the_round(tmp_path):
    session = Writer(tmp_path)
    session.prompt("<task-notification><summary>Built</summary></task-notification>")
    session.round("Ship it.")
    opened = one(convert(session.path, "--content", "summary"), ROUND)
    assert (opened["otel_bridge.trigger"], opened["otel_bridge.summary"]) == ("prompt", "Ship it.")


def test_a_prompt_that_a_hook_stopped_is_denied_and_is_no_turn():
    rounds = named(convert(HISTORIES / "prompt-stopped-by-hook"), ROUND)
    assert [(span.outcome, span.get("otel_bridge.turn")) for span in rounds] == [("denied", None), ("ok", 1)]


def test_newer_versions_hide_the_refusal_from_the_user(tmp_path):
    session = Writer(tmp_path).round()
    session.prompt()
    session.row("user", message={"content": "Operation stopped by hook: No."}, isMeta=True)
    first, stopped, last = named(convert(session.round().path), ROUND)
    assert (stopped.outcome, last["otel_bridge.turn"]) == ("denied", 2)
    assert first.id in repr(last.links)


def test_a_side_question_adds_one_model_call_and_takes_nothing():
    spans = convert(HISTORIES / "replayed-side-question")
    assert_sound(spans)
    main = one(spans, ROUND)
    call = one(spans, "execute_tool Bash")
    question = one(spans, "invoke_agent side-question")
    assert (call.outcome, call.parent, call.end - call.start) == ("ok", main.id, 28 * 10**9)
    assert [span.parent for span in named(spans, "chat claude-sonnet-4-6")] == [main.id, question.id, main.id]


@pytest.mark.parametrize("has_prompt", [True, False])
def test_a_compactor_that_replays_the_history_is_the_compaction(tmp_path, has_prompt):
    main = Writer(tmp_path).round()
    main.prompt()
    main.call()
    compactor = Writer(tmp_path / main.session / "subagents", "agent-acompact-1", start=main.now)
    marks = {"sessionId": main.session, "isSidechain": True, "agentId": "acompact-1"}
    copies = [json.dumps(json.loads(line) | marks) + "\n" for line in main.path.read_text().splitlines()]
    compactor.path.write_text("".join(copies))
    if has_prompt:
        compactor.row("user", message={"content": "Summarize."}, **marks)
    compactor.row("assistant", message={"id": "msg_summary", "model": "small", "content": []}, **marks)
    main.now = compactor.now
    main.row("system", subtype="compact_boundary", compactMetadata={"trigger": "auto"})
    main.stop()
    spans = convert(main.path)
    assert_sound(spans)
    assert one(spans, "chat small").parent == one(spans, "compaction").id
    assert {span.parent for span in named(spans, f"chat {MODEL}")} == {span.id for span in named(spans, ROUND)}
    assert [span for span in spans if span.kind == "agent" or span.outcome != "ok"] == []


def test_a_result_that_a_compaction_swallowed_does_not_fail_the_round(tmp_path):
    session = Writer(tmp_path)
    session.prompt()
    session.start_call("Read", file_path="a")
    session.row("system", subtype="compact_boundary", compactMetadata={"trigger": "auto"})
    session.stop()
    spans = convert(session.path)
    call = one(spans, "execute_tool Read")
    assert (one(spans, ROUND).outcome, call.outcome) == ("ok", "unfinished")
    assert call.end < one(spans, "compaction").end


@pytest.mark.parametrize(("version", "lengths"), [("2.1.12", [3, 9]), ("2.1.114", [3])])
def test_older_versions_record_a_prompt_in_mid_round_only_in_the_queue(tmp_path, version, lengths):
    session = Writer(tmp_path)
    session.row("user", message={"content": "Go."}, version=version)
    session.row("queue-operation", operation="enqueue", content="Taken back.")
    session.row("queue-operation", operation="popAll")
    session.row("queue-operation", operation="enqueue", content="And docs.")
    session.call()
    session.row("queue-operation", operation="remove")
    session.stop()
    events = one(convert(session.path), ROUND).events
    assert [facts["otel_bridge.prompt.length"] for _, _, facts in events] == lengths
