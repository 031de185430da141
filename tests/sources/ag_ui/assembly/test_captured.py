"""Checks the whole traces of runs that real adapters streamed."""

import gzip
import json
import shutil

import pytest
from inline_snapshot import snapshot

from tests.sources.ag_ui.making import CAPTURED, runs, sse, timed, under, untimed
from tests.support.event_logs import read_lines, write_lines
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, named, one, tree

CASES = sorted(folder.name for folder in CAPTURED.glob("*-*"))


def test_each_captured_case_gives_its_tree():
    assert {case: tree(convert(CAPTURED / case), timed) for case in CASES} == snapshot(
        {
            "langgraph-approval-legacy": """\
invoke_agent LangGraph 380 [suspended]
  step agent 322
    chat scripted 306
  step tools 13 [suspended]
    execute_tool delete_file 1 [suspended]
invoke_agent LangGraph 465
  wait approval ~1103
  step tools 160
    execute_tool delete_file 157
  step agent 284
    chat scripted 272
""",
            "langgraph-model-fails": """\
invoke_agent LangGraph 331 [error]
  step agent 298 [error]
    chat scripted 286 [error]
""",
            "langgraph-parallel-steps": """\
invoke_agent LangGraph 1033
  step plan 104
  step fast_branch 209
  step slow_branch 609
  step agent 280
    chat scripted 270
""",
            "langgraph-parallel-tools-no-raw": """\
invoke_agent ag-ui 1354
  step agent 410
  step tools 617
    execute_tool fast_time ~155
    execute_tool slow_weather ~606
  step agent 322
    message 100
  chat scripted ?
""",
            "langgraph-subagent": """\
invoke_agent LangGraph 1488
  step model 316
    chat scripted 307
  step tools 776
    execute_tool task 766
      invoke_agent researcher 756
        step model 318
          chat scripted 305
        step tools 161
          execute_tool fast_time 154
        step model 257
          chat scripted 242
  step model 337
    chat scripted 334
""",
            "langgraph-tool-error-handled": """\
invoke_agent LangGraph 1058
  step agent 397
    chat scripted 366
  step tools 171
    execute_tool broken 154 [error, tool_error]
  step agent 377
    chat scripted 355
""",
            "pydantic-approval-denied": """\
invoke_agent ag-ui 366 [suspended]
  execute_tool delete_file ~0 [suspended]
invoke_agent ag-ui 394
  wait approval ~1018 [denied]
  execute_tool delete_file ~48 [denied]
  message 112
""",
            "pydantic-frontend-tool": """\
invoke_agent ag-ui 351 [suspended]
  execute_tool pick_colour ~0 [suspended]
invoke_agent ag-ui 328
  wait input ~1025
  message 100
""",
            "pydantic-multi-turn": """\
invoke_agent ag-ui 314
  message 70
invoke_agent ag-ui 868
  execute_tool fast_time ~198
  message 100
invoke_agent ag-ui 334
  message 100
""",
            "pydantic-parallel-tools": """\
invoke_agent ag-ui 1454
  execute_tool fast_time ~179
  execute_tool slow_weather ~650
  message 103
""",
            "pydantic-reasoning-usage": """\
invoke_agent ag-ui 503
  reasoning 167
  message 100
  chat scripted ?
""",
            "pydantic-text": """\
invoke_agent ag-ui 1214
  message 927
""",
            "pydantic-tool-retry": """\
invoke_agent ag-ui 896
  execute_tool flaky ~185 [error, tool_error]
  message 140
""",
        }
    )


def test_a_run_and_a_call_carry_exactly_these_attributes():
    spans = convert(CAPTURED / "pydantic-parallel-tools")
    assert runs(spans)[0].attributes == snapshot(
        {
            "otel_bridge.kind": "round",
            "otel_bridge.outcome": "ok",
            "otel_bridge.timing": "measured",
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.conversation.id": "thread-pydantic-parallel-tools",
            "session.id": "thread-pydantic-parallel-tools",
            "agui.thread_id": "thread-pydantic-parallel-tools",
            "agui.run_id": "run-1",
            "agui.protocol_version": "1.0",
            "otel_bridge.turn": 1,
            "otel_bridge.prompt.length": 17,
            "agui.run.outcome": "success",
            "gen_ai.agent.name": "ag-ui",
            "agui.events.count": 19,
            "agui.events.count.run_started": 1,
            "agui.events.count.text_message_start": 2,
            "agui.events.count.text_message_end": 2,
            "agui.events.count.tool_call_start": 2,
            "agui.events.count.tool_call_args": 4,
            "agui.events.count.tool_call_end": 2,
            "agui.events.count.tool_call_result": 2,
            "agui.events.count.text_message_content": 3,
            "agui.events.count.run_finished": 1,
            "otel_bridge.tool.calls": 2,
            "otel_bridge.errors": 0,
            "otel_bridge.stream.characters": 14,
            "otel_bridge.stream.chunks": 3,
            "otel_bridge.stream.gaps": 2,
            "otel_bridge.stream.duration_ms": 68.3,
            "otel_bridge.stream.gap_mean_ms": 34.15,
            "otel_bridge.stream.gap_p50_ms": 33.4,
            "otel_bridge.stream.gap_p95_ms": 34.9,
            "otel_bridge.stream.gap_p99_ms": 34.9,
            "otel_bridge.stream.stalls": 0,
            "otel_bridge.stream.stall_total_ms": 0.0,
            "otel_bridge.stream.characters_per_second": 117.13,
            "otel_bridge.stream.tokens_per_second": 29.28,
            "otel_bridge.stream.tokens_are_estimated": True,
            "otel_bridge.estimate.output_tokens": 4,
            "otel_bridge.time_to_first_content_ms": 1334.0,
            "otel_bridge.time_to_first_tool_call_ms": 275.4,
            "otel_bridge.time_to_completion_ms": 1454.2,
            "otel_bridge.tool.total_ms": 829.4,
            "otel_bridge.pipeline.executing_ms": 650.0,
            "otel_bridge.pipeline.streaming_ms": 68.3,
            "otel_bridge.pipeline.deciding_ms": 735.9,
            "agui.history.messages": 5,
            "agui.history.growth": 4,
        }
    )
    assert one(spans, "execute_tool slow_weather").attributes == snapshot(
        {
            "otel_bridge.kind": "tool",
            "otel_bridge.outcome": "ok",
            "otel_bridge.timing": "inferred",
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.conversation.id": "thread-pydantic-parallel-tools",
            "session.id": "thread-pydantic-parallel-tools",
            "gen_ai.tool.name": "slow_weather",
            "gen_ai.tool.call.id": "call_1",
            "gen_ai.tool.type": "function",
            "otel_bridge.tool.arguments_ms": 98.7,
        }
    )


def test_a_model_call_comes_from_raw_events_and_alone_carries_its_tokens():
    spans = convert(CAPTURED / "langgraph-tool-error-handled")
    assert named(spans, "chat scripted")[1].attributes == snapshot(
        {
            "otel_bridge.kind": "model",
            "otel_bridge.outcome": "ok",
            "otel_bridge.timing": "measured",
            "gen_ai.operation.name": "chat",
            "gen_ai.conversation.id": "thread-langgraph-tool-error-handled",
            "session.id": "thread-langgraph-tool-error-handled",
            "gen_ai.request.model": "scripted",
            "gen_ai.provider.name": "fake",
            "gen_ai.request.stream": True,
            "gen_ai.response.time_to_first_chunk": 0.2035,
            "otel_bridge.time_to_first_content_ms": 203.8,
            "gen_ai.response.model": "scripted",
            "gen_ai.response.finish_reasons": ["stop"],
            "gen_ai.response.id": "lc_run--01a2abba-cc54-72fa-bccf-3b52eaa0f432",
            "gen_ai.usage.input_tokens": 130,
            "gen_ai.usage.output_tokens": 20,
            "otel_bridge.stream.characters": 21,
            "otel_bridge.stream.chunks": 4,
            "otel_bridge.stream.gaps": 3,
            "otel_bridge.stream.duration_ms": 108.1,
            "otel_bridge.stream.gap_mean_ms": 36.033,
            "otel_bridge.stream.gap_p50_ms": 36.1,
            "otel_bridge.stream.gap_p95_ms": 40.0,
            "otel_bridge.stream.gap_p99_ms": 40.0,
            "otel_bridge.stream.stalls": 0,
            "otel_bridge.stream.stall_total_ms": 0.0,
            "otel_bridge.stream.characters_per_second": 157.26,
            "otel_bridge.stream.tokens_per_second": 149.77,
        }
    )
    assert under(runs(spans)[0], "gen_ai.usage.", "otel_bridge.usage.", "agui.state.", "agui.history.") == snapshot(
        {
            "input_tokens": 240,
            "output_tokens": 40,
            "unpriced_calls": 2,
            "bytes": 1085,
            "changes": 4,
            "messages": 4,
            "growth": 3,
        }
    )


def test_a_stall_is_an_event_and_its_threshold_can_be_set():
    message = one(convert(CAPTURED / "pydantic-text"), "message")
    assert [(name, round(about["otel_bridge.stream.stall_ms"])) for name, _, about in message.events] == [
        ("stall", 740)
    ]
    assert one(convert(CAPTURED / "pydantic-text", "--stall-ms", 800), "message").events == []


def test_runs_of_a_thread_count_turns_and_link_back():
    found = runs(convert(CAPTURED / "pydantic-multi-turn"))
    first, second, third = found
    assert [(run["otel_bridge.turn"], run["agui.history.messages"]) for run in found] == [(1, 2), (2, 6), (3, 8)]
    assert len({run["gen_ai.conversation.id"] for run in found}) == 1
    assert [[link[:2] for link in run.links] for run in found] == [
        [],
        [(first.trace, first.id)],
        [(second.trace, second.id)],
    ]
    assert runs(convert(CAPTURED / "pydantic-multi-turn" / "run3.jsonl"))[0].id == third.id


@pytest.mark.parametrize(
    ("case", "form", "granted"),
    [
        ("pydantic-approval-denied", "outcome", False),
        ("pydantic-frontend-tool", "frontend_tool", None),
        ("langgraph-approval-legacy", "on_interrupt", True),
    ],
)
def test_each_form_of_interrupt_gives_a_wait_in_the_run_that_answers(case, form, granted):
    spans = convert(CAPTURED / case)
    asker, answerer = runs(spans)
    (wait,) = (span for span in spans if span.kind == "wait")
    assert (wait.parent, wait.end) == (answerer.id, answerer.start)
    assert abs(wait.start - asker.end) < 1e6
    assert (wait["agui.interrupt.form"], wait.get("otel_bridge.approval.granted")) == (form, granted)
    assert [(name, about["agui.interrupt.form"]) for name, _, about in asker.events] == [("interrupt", form)]
    assert wait["gen_ai.tool.name"] in ("delete_file", "pick_colour")


@pytest.mark.parametrize("case", CASES)
def test_without_times_the_tree_is_the_same_and_nothing_is_made_up(case, tmp_path):
    shutil.copytree(CAPTURED / case, tmp_path / case)
    for path in tmp_path.glob("*/*.jsonl"):
        write_lines(path, untimed(read_lines(path)))
    spans = convert(tmp_path)
    assert_sound(spans)
    assert sorted(tree(spans).splitlines()) == sorted(tree(convert(CAPTURED / case)).splitlines())
    assert {span["otel_bridge.timing"] for span in spans} == {"unknown"}
    paced = ("_ms", "_per_second", "stalls", "first_chunk")
    assert [name for span in spans for name in span.attributes if name.endswith(paced)] == []


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("run.json", lambda events: json.dumps(events, indent=2).encode()),
        ("run.sse", sse),
        ("run.txt", lambda events: b": hello\r\n\r\n" + sse(events).replace(b"\n", b"\r\n")),
        ("run.jsonl.gz", lambda events: gzip.compress("\n".join(map(json.dumps, events)).encode())),
    ],
)
@pytest.mark.parametrize("request_name", ["run.request.json", "request.json"])
def test_every_container_gives_the_same_spans(name, encode, request_name, tmp_path):
    case = CAPTURED / "pydantic-tool-retry"
    (tmp_path / name).write_bytes(encode(read_lines(case / "run1.jsonl")))
    shutil.copy(case / "run1.request.json", tmp_path / request_name)
    assert convert(tmp_path, "--content", "full") == convert(case, "--content", "full")


def test_raw_sse_is_timed_by_the_servers_timestamps():
    assert tree(convert(CAPTURED / "sse"), timed) == snapshot("""\
invoke_agent ag-ui 1463
  execute_tool fast_time ~180
  execute_tool slow_weather ~628
  message 103
""")


def test_empty_files_are_counted_and_skipped(tmp_path):
    shutil.copytree(CAPTURED / "pydantic-text", tmp_path / "in")
    (tmp_path / "in" / "a.jsonl").touch()
    (tmp_path / "in" / "b.jsonl").write_text("\n")
    done = cli("import", tmp_path / "in", "--output", tmp_path / "out")
    assert done.status == 0
    assert "skipped 2 empty files" in done.err
    assert "2 spans in 1 trace" in done.err


def test_check_finds_nothing_and_report_has_every_table():
    assert cli("check", "--close", CAPTURED).status == 0
    tables = cli("report", CAPTURED, "--all").out
    assert [title for title in ("Streaming", "Pipeline", "Errors", "Approvals", "by turn") if title not in tables] == []
