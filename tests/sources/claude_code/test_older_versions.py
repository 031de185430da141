"""These tests cover the four places where older versions keep subagents, and real histories from CLI 1.0 on."""

import json
from collections import Counter

import pytest

from tests.support.places import shared
from tests.support.running import convert
from tests.support.spans import assert_sound, named, one, tree
from tests.support.transcripts import MODEL, Writer

DELEGATED = f"""\
invoke_agent claude-code
  chat {MODEL}
  execute_tool Task
    invoke_agent Explore
      chat {MODEL}
      execute_tool Bash
      chat {MODEL}
  chat {MODEL}
"""


def subagent_rows(main, folder, prompt="Find it.", **fields):
    """Return a subagent's work from now on, as rows chained by `parentUuid`."""
    agent = Writer(folder / "scratch", start=main.now)
    agent.prompt(prompt)
    agent.call()
    agent.respond({"type": "text", "text": "Found."})
    main.now = agent.now
    rows = [json.loads(line) for line in agent.path.read_text().splitlines()]
    agent.path.unlink()
    parents = [None, *(row["uuid"] for row in rows)]
    marks = {"sessionId": main.session, "isSidechain": True} | fields
    return [row | marks | {"parentUuid": parent} for row, parent in zip(rows, parents, strict=False)]


def append(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def delegate(folder, keep, **result):
    """Write a round with one Task call. `keep` writes the subagent's rows wherever its version would."""
    main = Writer(folder)
    main.prompt()
    call = main.start_call("Task", prompt="Find it.", subagent_type="Explore")
    keep(main, call)
    block = {"type": "tool_result", "tool_use_id": call["tool_use_id"], "content": "Found."}
    main.row("user", message={"role": "user", "content": [block]}, toolUseResult=result)
    main.stop()
    return main


def test_in_the_main_file_it_is_found_by_its_prompt_and_marked_as_a_guess(tmp_path):
    def keep(main, _):
        append(main.path, subagent_rows(main, tmp_path))

    spans = convert(delegate(tmp_path, keep).path)
    assert tree(spans) == DELEGATED
    assert one(spans, "invoke_agent Explore")["otel_bridge.match"] == "guess"


@pytest.mark.parametrize("location", ["agent-a1.jsonl", "{session}/subagents/agent-a1.jsonl"])
def test_in_a_file_of_its_own_it_is_found_by_its_id(tmp_path, location):
    def keep(main, _):
        append(tmp_path / location.format(session=main.session), subagent_rows(main, tmp_path, agentId="a1"))

    spans = convert(delegate(tmp_path, keep, agentId="a1").path)
    assert tree(spans) == DELEGATED
    assert one(spans, "invoke_agent Explore").get("otel_bridge.match") is None


@pytest.mark.parametrize("has_file", [False, True])
def test_progress_rows_stand_in_for_a_missing_file_and_never_double_one(tmp_path, has_file):
    def keep(main, call):
        rows = subagent_rows(main, tmp_path, agentId="a1")
        if has_file:
            append(tmp_path / main.session / "subagents" / "agent-a1.jsonl", rows)
        for row in rows:
            progress = {"type": "agent_progress", "agentId": "a1", "message": row}
            main.row("progress", data=progress, parentToolUseID=call["tool_use_id"])

    assert tree(convert(delegate(tmp_path, keep, agentId="a1").path)) == DELEGATED


def test_a_warmup_request_is_no_agent(tmp_path):
    main = Writer(tmp_path)
    append(tmp_path / "agent-w1.jsonl", subagent_rows(main, tmp_path, "Warmup", agentId="w1"))
    spans = convert(main.round(calls=0).path)
    assert_sound(spans)
    assert Counter(span.kind for span in spans) == {"warmup": 1, "round": 1, "model": 3, "tool": 1}


def test_the_call_of_a_compacting_subagent_goes_under_the_compaction(tmp_path):
    main = Writer(tmp_path)
    main.prompt()
    main.call()
    compactor = Writer(tmp_path / main.session / "subagents", "agent-acompact-1", start=main.now)
    marks = {"sessionId": main.session, "isSidechain": True, "agentId": "acompact-1"}
    compactor.row("user", message={"role": "user", "content": "Summarize."}, **marks)
    compactor.row("assistant", message={"id": "msg_summary", "model": "small", "content": []}, **marks)
    main.now = compactor.now
    main.row("system", subtype="compact_boundary", compactMetadata={"trigger": "auto"})
    main.stop()
    spans = convert(main.path)
    summary = one(spans, "chat small")
    assert summary.parent == one(spans, "compaction").id
    assert summary["otel_bridge.purpose"] == "compact"
    assert [span for span in spans if span.kind == "agent"] == []


def test_a_response_split_over_rows_is_one_span_with_the_last_count(tmp_path):
    main = Writer(tmp_path)
    main.prompt()
    for count in (1, 1, 70):
        usage = {"input_tokens": 9, "output_tokens": count}
        main.row("assistant", message={"id": "msg_1", "model": MODEL, "content": [], "usage": usage})
    (call,) = named(convert(main.path), f"chat {MODEL}")
    assert (call["gen_ai.usage.input_tokens"], call["gen_ai.usage.output_tokens"]) == (9, 70)
    assert call["otel_bridge.usage.output_is_lower_bound"]  # No row had a stop reason.


@pytest.mark.third_party
def test_real_histories_have_one_span_for_each_response_and_each_call():
    folder = shared("corpus", "claude-code-real")
    lines = (line for path in folder.rglob("*.jsonl") for line in path.read_text().split("\n"))
    rows = [json.JSONDecoder().raw_decode(line)[0] for line in lines if line.strip()]
    answers = [
        row["message"] for row in rows if row["type"] == "assistant" and row["message"]["model"] != "<synthetic>"
    ]
    spans = convert(folder)
    assert_sound(spans)
    responses = Counter(span.get("gen_ai.response.id") for span in spans)
    calls = Counter(span.get("gen_ai.tool.call.id") for span in spans)
    assert {responses[answer["id"]] for answer in answers} == {1}
    assert {calls[block["id"]] for each in answers for block in each["content"] if block["type"] == "tool_use"} == {1}
