"""`current_round` gives the right round at each moment at which a hook may ask."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

import pytest
from inline_snapshot import snapshot

from otel_bridge.claude_code import Round, Tokens, current_round
from otel_bridge.files.records import RecordReader
from otel_bridge.sources.claude_code.api import last_round
from tests.support.places import RECORDINGS
from tests.support.transcripts import Writer

# Two of these fill the first end of a transcript that is read.
LONG = "x" * 300_000


@pytest.fixture
def session(home):
    return Writer(home / "projects").round("Earlier.")


def recorded(home, case, event):
    """Copy a recording, and return the payload of its last event of this name."""
    folder = shutil.copytree(RECORDINGS / "claude-code" / case, home / case)
    payloads = [json.loads(line)["payload"] for line in (folder / "hooks.jsonl").read_text().splitlines()]
    payload = [each for each in payloads if each["hook_event_name"] == event][-1]
    relative_path = payload["transcript_path"].partition("/projects/")[2]
    return payload | {"transcript_path": str(folder / "projects" / relative_path)}


def calls(work):
    return [(call.name, call.outcome, call.result) for call in work.tool_calls]


def test_the_whole_round_is_given_unmasked(session):
    session.prompt("Use password=hunter2.")
    first = session.call(result="a\nb", command="ls")
    session.call("Read", "No such file", failed=True, file_path="a")
    session.stop("Finished.")
    work = current_round(session.payload("Stop"))
    assert (work.prompt, work.reply, work.tokens) == ("Use password=hunter2.", "Finished.", Tokens(300, 30))
    assert calls(work) == [("Bash", "ok", "a\nb"), ("Read", "error", "No such file")]
    assert (work.tool_calls[0].id, work.tool_calls[0].arguments) == (first["tool_use_id"], {"command": "ls"})


def test_nested_subagents_have_their_own_calls_and_tokens(home):
    work = current_round(recorded(home, "nested_subagent", "Stop"))
    outer, inner = work.subagents
    assert [(call.name, call.agent_id) for call in work.tool_calls] == [
        ("Agent", None),
        ("Agent", outer.id),
        ("Bash", inner.id),
    ]
    assert (inner.type, inner.prompt, inner.reply, inner.outcome) == snapshot(
        ("general-purpose", "Do job sub2.", "Report from sub2.", "ok")
    )
    assert (work.tokens.output, outer.tokens.output, inner.tokens.output) == (321, 107, 107)


def conversation(work):
    return [(message.role, message.text, *(call.name for call in message.tool_calls)) for message in work.messages]


def test_the_messages_are_in_order_with_a_prompt_that_was_typed_meanwhile(home):
    payload = recorded(home, "queued_prompt", "Stop")
    transcript = Path(payload["transcript_path"])
    lines = [line for line in transcript.read_text().splitlines() if "queue-operation" not in line]
    first_round = takewhile(lambda line: "Typed during the answer." not in line, lines)
    transcript.write_text("".join(f"{line}\n" for line in first_round))
    payload = {key: payload[key] for key in ("session_id", "transcript_path")} | {"hook_event_name": "PreCompact"}
    assert conversation(current_round(payload)) == snapshot(
        [
            ("user", "Run something slow."),
            ("assistant", "Sleeping.", "Bash"),
            ("tool", "(Bash completed with no output)", "Bash"),
            ("user", "Typed during the tool."),
            ("assistant", "Slept, and noted."),
        ]
    )


def test_each_subagent_has_its_own_messages(home):
    work = current_round(recorded(home, "nested_subagent", "Stop"))
    assert [role for role, *_ in conversation(work)] == ["user", "assistant", "tool", "assistant"]
    assert conversation(work.subagents[1]) == snapshot(
        [
            ("user", "Do job sub2."),
            ("assistant", "Working.", "Bash"),
            ("tool", "deep", "Bash"),
            ("assistant", "Report from sub2."),
        ]
    )


def test_the_results_of_parallel_calls_follow_their_response(home):
    work = current_round(recorded(home, "parallel_same_tool", "Stop"))
    _, response, *later = work.messages
    results = list(takewhile(lambda message: message.role == "tool", later))
    assert len(results) > 1
    assert response.tool_calls == tuple(result.tool_calls[0] for result in results)
    assert (later[-1].role, later[-1].text) == ("assistant", work.reply)


def test_the_messages_end_with_what_only_the_payload_has(session, monkeypatch):
    monkeypatch.setattr(last_round, "_REPLY_TIMEOUT_SECONDS", 0)
    session.prompt("Go.")
    session.call(result="a")
    on_disk = [("user", "Go."), ("assistant", "", "Bash"), ("tool", "a", "Bash")]
    call = {"tool_use_id": "toolu_late", "tool_name": "Read", "tool_input": {}}
    assert conversation(current_round(session.payload("PreToolUse", **call))) == [*on_disk, ("assistant", "", "Read")]
    stop = session.payload("Stop", last_assistant_message="Late.")
    assert conversation(current_round(stop)) == [*on_disk, ("assistant", "Late.")]


def test_what_the_transcript_does_not_have_yet_comes_from_the_payload(session):
    session.prompt_id = "new"
    assert current_round(session.payload("UserPromptSubmit", prompt="Not on disk.")) == Round("Not on disk.")
    session.prompt()
    call = {"tool_use_id": "toolu_late", "tool_name": "Bash", "tool_input": {"command": "ls"}}
    assert calls(current_round(session.payload("PreToolUse", **call))) == [("Bash", "running", None)]
    call = session.start_call()
    assert calls(current_round(session.payload("PostToolUse", **call, tool_response="a"))) == [("Bash", "ok", "a")]


def test_stop_waits_for_the_last_response(session, monkeypatch):
    session.prompt()
    session.call()
    monkeypatch.setattr(last_round, "_REPLY_TIMEOUT_SECONDS", 30)
    threading.Timer(0.2, session.respond, [{"type": "text", "text": "Late."}]).start()
    work = current_round(session.payload("Stop", last_assistant_message="Late."))
    assert (work.reply, work.tokens.output) == ("Late.", 20)


@pytest.mark.parametrize("path", [None, "", "absent.jsonl", ".", "\0"])
def test_without_a_transcript_the_round_is_empty(path):
    assert current_round({"session_id": "s", "hook_event_name": "SessionStart", "transcript_path": path}) == Round()


def test_what_is_no_payload_is_refused():
    with pytest.raises(ValueError, match="not a hook event"):
        current_round({})


def test_new_only_gives_each_thing_once_to_each_reader(session):
    def new_work(event, **options):
        work = current_round(session.payload(event), new_only=True, **options)
        return [call.result for call in work.tool_calls], work.tokens.output

    session.prompt()
    session.call(result="one")
    running = session.start_call()
    assert new_work("PreCompact") == (["one"], 20)
    session.end_call(running, "two")
    session.row("system", subtype="compact_boundary", compactMetadata={"trigger": "auto"})
    session.row("user", isCompactSummary=True, message={"role": "user", "content": "So far."})
    assert new_work("SubagentStop") == (["two"], 0)
    session.call(result="three")
    session.stop()
    assert [new_work("Stop"), new_work("Stop")] == [(["three"], 20), ([], 0)]
    assert new_work("Stop", reader="another") == (["one", "two", "three"], 40)
    session.round()
    assert new_work("Stop") == (["done"], 20)


def test_new_only_gives_each_thing_to_one_of_many_parallel_hooks(session):
    session.round(calls=5)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: current_round(session.payload("SubagentStop"), new_only=True), range(8)))
    assert sorted(len(work.tool_calls) for work in answers) == [0] * 7 + [5]


def test_new_only_subagent_comes_when_it_has_stopped(home):
    payload = recorded(home, "subagent", "Stop")
    assert [len(current_round(payload, new_only=True).subagents) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("event", ["Stop", "UserPromptSubmit"])
def test_a_round_that_is_longer_than_the_first_end_is_read_whole(session, event):
    session.prompt("The real one.")
    for _ in range(4):
        session.call(result=LONG)
    session.row("user", isMeta=True, origin={"kind": "coordinator"}, message={"role": "user", "content": "Injected."})
    session.call()
    work = current_round(session.payload(event, prompt="Typed while it runs."))
    assert (work.prompt, len(work.tool_calls)) == ("The real one.", 5)


@pytest.mark.parametrize(("event", "expected_prompt"), [("Stop", "Last."), ("UserPromptSubmit", "Next.")])
def test_only_the_end_of_a_long_transcript_is_read(session, monkeypatch, event, expected_prompt):
    session.prompt()
    session.call(result=LONG)
    session.stop()
    history = session.path.read_bytes()
    with session.path.open("ab") as file:
        for _ in range(10_000_000 // len(history)):
            file.write(history)
    session.round("Last.")
    offsets = []
    records = RecordReader.records

    def records_noting_offset(reader, offset=0, **options):
        offsets.append(offset)
        return records(reader, offset, **options)

    monkeypatch.setattr(RecordReader, "records", records_noting_offset)
    payload = session.payload(event, prompt="Next.")
    if event == "UserPromptSubmit":
        payload["prompt_id"] = "new"
    assert current_round(payload).prompt == expected_prompt
    assert session.path.stat().st_size - min(offsets) < 1_000_000
