"""Rollouts of the real CLI give the trees and the tokens of what really happened."""

import json
from copy import deepcopy

import pytest
from inline_snapshot import snapshot

from tests.sources.codex.editing import input_tokens, payloads, records_of, rollouts_of, served_tokens, write
from tests.sources.codex.samples import CODEX
from tests.support.grader import assert_all_right
from tests.support.places import shared
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, by_id, named, one, tree

CASES = sorted(path.parent.name for path in CODEX.glob("*/truth.json"))


def spans_of(case, *flags):
    return convert(CODEX / case / "sessions", *flags)


@pytest.mark.third_party
def test_the_grader_finds_no_fault():
    assert_all_right("agent", sorted(shared("corpus", "codex").iterdir()))


@pytest.mark.parametrize("case", CASES)
def test_each_token_counts_once_and_each_call_has_its_outcome(case):
    spans = spans_of(case)
    assert_sound(spans)
    assert input_tokens(spans) == served_tokens(case)
    outcomes = {span.get("gen_ai.tool.call.id"): span.outcome for span in spans if span.kind == "tool"}
    calls = json.loads((CODEX / case / "truth.json").read_text())["tool_calls"]
    assert {call["id"]: outcomes[call["id"]] for call in calls} == {call["id"]: call["outcome"] for call in calls}


def test_calls_from_a_script_go_under_it():
    spans = spans_of("code_mode")
    assert tree(spans) == snapshot("""\
invoke_agent codex
  chat gpt-6.2-sol
  execute_tool exec
    execute_tool exec_command
    execute_tool exec_command
    execute_tool apply_patch
    execute_tool mcp__demo__lookup
  chat gpt-6.2-sol
  execute_tool exec
    execute_tool exec_command [error: tool_error]
  chat gpt-6.2-sol
  execute_tool exec [error: tool_error]
  chat gpt-6.2-sol
""")
    inner = [span for span in spans if span.get("gen_ai.tool.call.id", "").startswith("exec-")]
    assert [span.get("otel_bridge.tool.result_bytes") for span in inner] == [None] * 5
    assert one(spans, "execute_tool mcp__demo__lookup")["otel_bridge.mcp.server"] == "demo"


def test_call_that_outlives_its_scripts_call_stays_under_that_script():
    spans = spans_of("code_mode_wait")
    assert one(spans, "execute_tool exec_command").parent == one(spans, "execute_tool exec").id


def test_call_while_two_scripts_run_goes_under_the_one_that_names_it_as_a_guess(tmp_path):
    records = records_of(*rollouts_of("code_mode_wait"))
    (index,) = [index for index, record in enumerate(records) if record["payload"].get("name") == "exec"]
    other = deepcopy(records[index])
    other["payload"] |= {"call_id": "call_other", "input": "text(1)"}
    records.insert(index + 1, other)
    spans = convert(write(tmp_path / "log", records))
    inner = one(spans, "execute_tool exec_command")
    assert by_id(spans)[inner.parent]["gen_ai.tool.call.id"] == records[index]["payload"]["call_id"]
    assert inner["otel_bridge.match"] == "guess"


def test_subagent_goes_under_the_call_that_gave_it_each_task():
    assert tree(spans_of("subagent_followup")) == snapshot("""\
invoke_agent codex
  chat gpt-6.2-sol
  execute_tool spawn_agent
    invoke_agent default
      chat gpt-6.2-sol
      execute_tool exec
        execute_tool exec_command
      chat gpt-6.2-sol
  chat gpt-6.2-sol
invoke_agent codex
  chat gpt-6.2-sol
  execute_tool followup_task
    invoke_agent default
      chat gpt-6.2-sol
      execute_tool exec
        execute_tool exec_command
      chat gpt-6.2-sol
  chat gpt-6.2-sol
  execute_tool wait_agent
  chat gpt-6.2-sol
""")


@pytest.mark.parametrize("case", ["subagents_v1", "v0.135.0_subagents_v1"])
def test_subagents_of_the_older_tools_go_under_their_own_spawns(case):
    spans = spans_of(case, "--content", "summary")
    agents = named(spans, "invoke_agent default")
    assert [by_id(spans)[agent.parent]["otel_bridge.summary"] for agent in agents] == ["Do job sub1.", "Do job sub2."]
    assert [agent["otel_bridge.summary"] for agent in agents] == ["Do job sub1.", "Do job sub2."]
    assert not any(span.get("otel_bridge.match") for span in spans)


def test_migrated_subagent_keeps_its_work_although_its_header_calls_all_of_it_inherited(tmp_path):
    for path in rollouts_of("forked_subagent"):
        header, *records = records_of(path)
        if "parent_thread_id" in header["payload"]:
            header["payload"]["subagent_history_start_ordinal"] = len(records) + 1
            header["payload"]["session_id"] = header["payload"]["id"]
        write(tmp_path / path.name, [header, *(record for record in records if record["type"] != "session_meta")])
    assert by_id(convert(tmp_path)) == by_id(spans_of("forked_subagent"))


def test_subagent_that_no_call_started_goes_under_its_round(tmp_path):
    parent, child = rollouts_of("forked_subagent")
    write(tmp_path / parent.name, [record for record in records_of(parent) if "_003_1" not in json.dumps(record)])
    records = records_of(child)
    records[0]["payload"]["source"] = {"subagent": "review"}
    write(tmp_path / child.name, records)
    spans = convert(tmp_path)
    assert by_id(spans)[one(spans, "invoke_agent review").parent]["otel_bridge.turn"] == 2


def test_subagent_without_its_parent_is_a_trace_without_the_copied_history(tmp_path):
    _, child = rollouts_of("forked_subagent")
    assert tree(convert(write(tmp_path / child.name, records_of(child)))) == snapshot("""\
invoke_agent default
  chat gpt-6.2-sol
  execute_tool exec
    execute_tool exec_command
  chat gpt-6.2-sol
""")


def test_parallel_calls_end_when_their_items_say():
    calls = named(spans_of("parallel_tools"), "execute_tool exec_command")
    assert [round(call.ms, -2) for call in calls] == [2300, 700, 1400]
    assert {call["otel_bridge.timing"] for call in calls} == {"measured"}


def test_failures_have_their_kinds():
    spans = spans_of("failing_command")
    assert tree([span for span in spans if span.kind != "model"]) == snapshot("""\
invoke_agent codex
  execute_tool exec_command [error: tool_error]
  execute_tool exec_command [error: invalid_input]
  execute_tool no_such_tool [error: unknown_tool]
  execute_tool exec_command
""")
    assert [span.get("process.exit.code") for span in spans if span.kind == "tool"] == [3, None, None, 0]


def test_waits_for_approval():
    waits = named(spans_of("approval"), "wait permission")
    assert [(round(wait.ms, -2), wait.outcome) for wait in waits] == [(1600, "ok"), (1000, "denied")]


@pytest.mark.parametrize("setting", [{"approval_policy": "never"}, {"approvals_reviewer": "auto_review"}])
def test_no_wait_where_no_person_is_asked(tmp_path, setting):
    records = records_of(*rollouts_of("approval"))
    for record in records:
        if record["type"] == "turn_context":
            record["payload"] |= setting
    assert named(convert(write(tmp_path / "log", records)), "wait permission") == []


@pytest.mark.parametrize("case", ["remote_compact", "v0.135.0_auto_compact", "manual_compact"])
def test_compaction_holds_the_call_that_wrote_its_summary(case):
    spans = spans_of(case)
    compaction = one(spans, "compaction")
    (summary,) = [span for span in spans if span.parent == compaction.id]
    assert (summary["gen_ai.usage.input_tokens"], summary["otel_bridge.purpose"]) == (10622, "compact")
    assert compaction["otel_bridge.compaction.tokens_before"] > compaction["otel_bridge.compaction.tokens_after"]
    assert (compaction["otel_bridge.trigger"], not compaction.parent) in [("auto", False), ("manual", True)]
    assert (not compaction.parent) == (case == "manual_compact")


def test_broken_stream_is_a_retry():
    assert [span.get("otel_bridge.retries") for span in named(spans_of("api_retry"), "chat gpt-5.5")] == [1, None]


def test_rounds_that_do_not_end_well():
    def ends(case):
        rounds = named(spans_of(case), "invoke_agent codex")
        return [(each.outcome, each.get("error.type"), each.get("otel_bridge.match")) for each in rounds]

    assert ends("api_fatal") == [("error", "api_error", None)]
    assert ends("v0.135.0_api_fatal") == [("error", "no_reply", "guess")]
    assert ends("interrupt") == [("interrupted", None, None)]
    assert ends("sigkill_resume") == [("unfinished", "unfinished", None), ("ok", None, None)]
    assert ends("hook_block") == [("ok", None, None), ("denied", None, "guess")]


def test_check_names_only_what_is_wrong():
    assert cli("check", CODEX / "legacy_fork" / "sessions", CODEX / "interrupt" / "sessions").status == 0
    assert cli("check", CODEX / "sigkill_resume" / "sessions").out.count("start-without-end") == 2


@pytest.mark.parametrize("case", ["v0.46.0_resume", "v0.98.0_resume"])
def test_versions_without_turns(case):
    spans = spans_of(case)
    assert tree(spans) == snapshot("""\
invoke_agent codex
  chat gpt-5
  execute_tool shell
  execute_tool shell [error: tool_error]
  chat gpt-5
  execute_tool shell
  chat gpt-5
invoke_agent codex
  chat gpt-5
  execute_tool shell
  chat gpt-5
""")
    assert input_tokens(spans) == [10311, 10622, 10933, 11244, 11555]
    assert named(spans, "execute_tool shell")[0].ms >= 1000
    assert [each.ms < 2500 for each in named(spans, "invoke_agent codex")] == [True, True]


def test_fork_of_a_version_without_turns_counts_only_its_own_work(tmp_path):
    records = records_of(*rollouts_of("v0.98.0_resume"))
    fork = deepcopy(records[0])
    fork["payload"] |= {"id": "fork", "forked_from_id": records[0]["payload"]["id"]}
    second_start = next(index for index, record in enumerate(records) if record["timestamp"][17:19] == "24")
    copies = [record | {"timestamp": fork["timestamp"]} for record in records[:second_start]]
    fork["payload"]["timestamp"] = fork["timestamp"]
    assert input_tokens(convert(write(tmp_path / "log", [fork, *copies, *records[second_start:]]))) == [11244, 11555]


def test_bare_items_have_rounds_and_no_times(tmp_path):
    def message(role, text):
        return {"type": "message", "role": role, "content": [{"type": "text", "text": text}]}

    output = json.dumps({"output": "no", "metadata": {"exit_code": 2, "duration_seconds": 0.1}})
    records = [
        {"id": "old", "timestamp": "2025-08-01T10:00:00Z", "instructions": None},
        {"record_type": "state"},
        message("user", "<environment_context><cwd>/home/dev/shop</cwd></environment_context>"),
        message("user", "List the files."),
        {"type": "function_call", "name": "shell", "call_id": "c", "arguments": '{"command": ["bash", "-lc", "ls x"]}'},
        {"type": "function_call_output", "call_id": "c", "output": output},
        message("assistant", "There are none."),
        message("user", "Thanks."),
        message("assistant", "Goodbye."),
    ]
    spans = convert(write(tmp_path / "log", records * 2))
    assert tree(spans) == snapshot("""\
invoke_agent codex
  chat
  execute_tool shell [error: tool_error]
  chat
invoke_agent codex
  chat
""")
    assert {span["otel_bridge.timing"] for span in spans} == {"unknown"}
    assert one(spans, "execute_tool shell")["process.executable.name"] == "ls"
    assert named(spans, "invoke_agent codex")[0]["otel_bridge.project"] == "shop"


def test_paginated_rollout_without_usage_records_counts_each_change_of_the_total(tmp_path):
    records = [each for each in records_of(*rollouts_of("manual_compact")) if each["type"] != "token_usage_record"]
    assert input_tokens(convert(write(tmp_path / "log", records))) == served_tokens("manual_compact")


def test_gateway_that_gives_every_response_and_call_one_id(tmp_path):
    records = records_of(*rollouts_of("failing_command"))
    for payload in (record["payload"] for record in records):
        payload |= {key: f"{key}_0" for key in ("call_id", "response_id") if key in payload}
    for payload in payloads(records, "CommandExecution"):
        payload["item"]["id"] = "call_id_0"
    assert tree(convert(write(tmp_path / "log", records))) == tree(spans_of("failing_command"))


def test_repeated_failure_and_cache_break_are_marked(tmp_path):
    records = records_of(*rollouts_of("failing_command"))
    for call in payloads(records, "function_call"):
        call |= {"name": "exec_command", "arguments": '{"cmd": "make"}'}
    for number, output in enumerate(payloads(records, "function_call_output")):
        output["output"] = f"Chunk ID: {number}\nWall time: 0.{number} seconds\nProcess exited with code 2\nOutput:\nno"
    usages = [record["payload"]["usage"] for record in records if record["type"] == "token_usage_record"]
    usages[0]["cached_input_tokens"] = 10_000
    usages[1]["cached_input_tokens"] = 0
    records = [each for each in records if not payloads([each], "token_count") + payloads([each], "CommandExecution")]
    spans = convert(write(tmp_path / "log", records))
    assert named(spans, "execute_tool exec_command")[-1]["otel_bridge.tool.same_results"] == 4
    assert named(spans, "chat gpt-5.5")[1]["otel_bridge.cache.lost_tokens"] == 10_000
    assert all(span["otel_bridge.cost_usd"] > 0 for span in named(spans, "chat gpt-5.5"))


def test_any_field_of_a_wrong_type_costs_no_round(tmp_path):
    original = records_of(*rollouts_of("code_mode"))
    for wrong in (None, 10**30, [{}], {"a": []}, "text"):
        records = deepcopy(original)
        for record in records:
            for holder in (record["payload"], record["payload"].get("item", {})):
                holder |= dict.fromkeys(holder.keys() - {"type", "item", "turn_id", "id", "role"}, wrong)
        spans = convert(write(tmp_path / "log", records), "--content", "full")
        assert_sound(spans)
        assert len(named(spans, "invoke_agent codex")) == 1


@pytest.mark.parametrize(("typed", "program", "summary"), [("", "pytest", "pytest -q"), ("yes", None, "yes")])
def test_a_call_that_only_polls_is_named_after_its_command(typed, program, summary, tmp_path):
    def call_records(call_id, name, arguments, state):
        call = {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments)}
        text = f"Wall time: 30.0 seconds\nProcess {state}\nOutput:\n"
        output = {"type": "function_call_output", "call_id": call_id, "output": text}
        return [{"timestamp": last["timestamp"], "type": "response_item", "payload": each} for each in (call, output)]

    *records, last = records_of(rollouts_of("failing_command")[0])
    records += call_records("call_started1", "exec_command", {"cmd": "pytest -q"}, "running with session ID 41")
    records += call_records("call_started2", "exec_command", {"cmd": "make"}, "running with session ID 42")
    records += call_records("call_polled41", "write_stdin", {"session_id": 41, "chars": typed}, "exited with code 1")
    spans = convert(write(tmp_path / "rollout.jsonl", [*records, last]), "--content", "summary")
    poll = one(spans, "execute_tool write_stdin")
    assert poll.get("process.executable.name") == program
    assert poll["otel_bridge.summary"] == summary
    assert poll["process.exit.code"] == 1
