"""The events of the model's stream become model calls, tool calls and subagents."""

import json

import pytest
from inline_snapshot import snapshot

from otel_bridge.privacy.level import Level
from tests.sources.round_log.making import Logger, packed, unpacked
from tests.support.event_logs import label
from tests.support.spans import assert_sound, named, one, tree

ROUND = "invoke_agent claude-code"
CHAT = "chat claude-sonnet-4-5"


def figures(span, prefix):
    return {name.removeprefix(prefix): value for name, value in span.attributes.items() if name.startswith(prefix)}


def test_the_measurements_of_a_stream():
    logger = Logger().prompt()
    stream = logger.begin(after=0.7).open()
    for gap in (0.3, 0.1, 0.1, 0.2, 1.6):
        stream.delta("0123456789", gap)
    stream.close().end(tokens=25)
    spans = logger.stop().assembled().spans
    chat = one(spans, CHAT)
    assert chat["gen_ai.response.time_to_first_chunk"] == 1.0
    assert chat["otel_bridge.time_to_first_content_ms"] == 1000
    assert figures(chat, "otel_bridge.stream.") == {
        "characters": 50,
        "chunks": 5,
        "gaps": 4,
        "duration_ms": 2000,
        "gap_mean_ms": 500,
        "gap_p50_ms": 100,
        "gap_p95_ms": 1600,
        "gap_p99_ms": 1600,
        "stalls": 1,
        "stall_total_ms": 1600,
        "characters_per_second": 20,
        "tokens_per_second": 10,
    }
    assert chat.events == [("stall", chat.end - 1_600_000_000, {"otel_bridge.stream.stall_ms": 1600})]
    assert figures(one(spans, ROUND), "otel_bridge.pipeline.") == {
        "deciding_ms": 2000,
        "streaming_ms": 2000,
        "executing_ms": 0,
    }
    assert one(logger.assembled(stall_ms=150).spans, CHAT)["otel_bridge.stream.stalls"] == 2


def test_thinking_is_the_first_chunk_but_not_the_first_content():
    logger = Logger().prompt()
    logger.begin().open("thinking").delta("Hm.", field="thinking").close().open().delta("Y").delta("es").close().end()
    chat = one(logger.assembled(Level.FULL).spans, CHAT)
    assert chat["gen_ai.response.time_to_first_chunk"] == 2
    assert chat["otel_bridge.time_to_first_content_ms"] == 3000
    assert chat["otel_bridge.stream.tokens_are_estimated"] is True
    parts = json.loads(chat["gen_ai.output.messages"])[0]["parts"]
    assert parts == [{"type": "reasoning", "content": "Hm."}, {"type": "text", "content": "Yes"}]


def test_without_a_known_request_the_time_to_first_chunk_is_a_lower_bound():
    logger = Logger().prompt()
    logger.ask()  # older logs have no results
    first, second = named(logger.answer(after=30).stop().assembled().spans, CHAT)
    assert "otel_bridge.time_to_first_chunk_is_lower_bound" not in first.attributes
    assert second.ms == 1000
    assert second["otel_bridge.time_to_first_chunk_is_lower_bound"] is True


def test_a_side_request_about_a_command_starts_at_that_command():
    logger = Logger().prompt().answer("A title", model="claude-haiku-4-5")
    stream = logger.begin(after=20)
    call_id = stream.call("Bash", command="ls")
    stream.end("tool_use")
    spans = logger.answer("ls", model="claude-haiku-4-5").result(call_id).answer().stop().assembled().spans
    assert [span.ms for span in named(spans, "chat claude-haiku-4-5")] == [2000, 2000]
    assert [span.ms for span in named(spans, CHAT)] == [23_000, 2000]


def test_tokens_are_counted_once_and_priced():
    logger = Logger().prompt().answer(cache_read_input_tokens=1000, cache_creation_input_tokens=200).answer().stop()
    spans = logger.assembled(prices=True).spans
    chat = named(spans, CHAT)[0]
    run = one(spans, ROUND)
    assert figures(chat, "gen_ai.usage.") == {
        "input_tokens": 1300,
        "output_tokens": 20,
        "cache_read.input_tokens": 1000,
        "cache_creation.input_tokens": 200,
    }
    assert chat["otel_bridge.cost_usd"] == pytest.approx((100 * 3 + 20 * 15 + 1000 * 0.3 + 200 * 3.75) / 1e6)
    assert figures(run, "gen_ai.usage.") == {}
    assert run["otel_bridge.usage.input_tokens"] == 1400


def test_reasoning_tokens_are_read_as_in_a_transcript():
    logger = Logger().prompt().answer(output_tokens_details={"thinking_tokens": 7})
    assert 7 in figures(one(logger.assembled().spans, CHAT), "gen_ai.usage.reasoning").values()


def test_a_complete_response_without_a_stop_reason_is_no_error():
    logger = Logger().prompt()
    logger.begin().text("Done.").log("message_stop")
    chat = one(logger.assembled(Level.FULL).spans, CHAT)
    assert chat.outcome == "ok"
    assert json.loads(chat["gen_ai.output.messages"])[0]["finish_reason"] == "unknown"


def test_interleaved_streams_are_told_apart_by_request_whatever_their_flow():
    logger = Logger().prompt()
    main = logger.begin().open()
    side = logger.begin("claude-haiku-4-5").open()
    for _ in range(3):
        main.delta("main")
        side.delta("s")
    assert len({record["flow_id"] for record in logger.records[-6:]}) == 1
    side.close().end()
    main.close().end()
    run = logger.stop().assembled()
    assert [span["otel_bridge.stream.characters"] for span in run.spans] == [3, 12, 15]
    assert run.findings == []


def test_without_request_ids_the_flow_decides():
    logger = Logger().round()
    expected = tree(logger.assembled().spans, label)
    for number, record in enumerate(map(unpacked, logger.records)):
        record["line"]["payload"].pop("request_id", None)
        logger.records[number] = packed(record)
    assert tree(logger.assembled().spans, label) == expected


def test_equal_deltas_in_one_millisecond_are_no_repeats():
    logger = Logger().prompt()
    logger.begin().open().delta("ha", 0).delta("ha", 0).close().end()
    for record in logger.records:
        del record["data_count"]
    run = logger.assembled()
    assert one(run.spans, CHAT)["otel_bridge.stream.characters"] == 4
    assert run.findings == []


def test_parallel_calls_and_their_outcomes():
    logger = Logger().prompt()
    stream = logger.begin()
    calls = [stream.call("Bash", command=command) for command in ("true", "false", "rm x")]
    stream.end("tool_use")
    logger.result(calls[1], "Exit code 2\nno such file", is_error=True).result(calls[0])
    spans = logger.result(calls[2], "The user doesn't want to proceed", is_error=True).assembled().spans
    assert tree(spans, label) == snapshot("""\
invoke_agent claude-code Do it. 7s [interrupted]
  chat claude-sonnet-4-5 ~4s
  execute_tool Bash true ~4s
  execute_tool Bash false ~2s [tool_error]
  execute_tool Bash rm x ~3s [rejected]
""")
    assert [call.get("process.exit.code") for call in named(spans, "execute_tool Bash")] == [None, 2, None]
    assert one(spans, ROUND)["otel_bridge.tool.total_ms"] == 9000
    assert one(spans, ROUND)["otel_bridge.pipeline.executing_ms"] == 5000


def test_arguments_and_results_at_the_full_level():
    logger = Logger().prompt()
    call = one(
        logger.result(logger.ask("Read", file_path="é.txt"), "A").assembled(Level.FULL).spans, "execute_tool Read"
    )
    assert call["gen_ai.tool.call.arguments"] == '{"file_path":"é.txt"}'
    assert call["gen_ai.tool.call.result"] == "A"


@pytest.mark.parametrize(
    ("name", "arguments", "attribute", "value"),
    [
        ("Bash", {"command": "cd app && pytest -q"}, "process.executable.name", "pytest"),
        ("Skill", {"command": "review the diff"}, "gen_ai.skill.name", "review"),
        ("mcp__tracker__search", {}, "otel_bridge.mcp.server", "tracker"),
    ],
)
def test_what_a_call_says_of_itself_at_the_default_level(name, arguments, attribute, value):
    logger = Logger().prompt()
    spans = logger.result(logger.ask(name, **arguments)).assembled(Level.NONE).spans
    assert one(spans, f"execute_tool {name}")[attribute] == value


def test_unpaired_repeated_and_replayed_results():
    logger = Logger().prompt()
    logger.ask("Read")
    call_id = logger.ask("Bash")
    logger.result(call_id).result(call_id).result(call_id, is_replay=True).result("toolu_old", is_replay=True)
    run = logger.result("toolu_stray").stop().assembled()
    assert tree(run.spans, label) == snapshot("""\
invoke_agent claude-code Do it. 10s
  chat claude-sonnet-4-5 ~2s
  execute_tool Read ? [unfinished]
  chat claude-sonnet-4-5 ~1s
  execute_tool Bash ~1s
  execute_tool unknown ?
""")
    assert run.findings == [(3, "start-without-end"), (17, "duplicate"), (20, "end-without-start")]


def test_a_result_that_is_logged_before_its_call():
    logger = Logger().prompt()
    logger.result(logger.ask(command="ls"))
    logger.records.insert(2, logger.records.pop())
    run = logger.stop().assembled()
    assert label(one(run.spans, "execute_tool Bash")) == "execute_tool Bash ?"
    assert {rule for _, rule in run.findings} == {"out-of-order"}


def test_a_result_stamped_before_its_call_has_no_duration():
    logger = Logger().prompt()
    logger.result(logger.ask(), after=-0.5)
    assert one(logger.assembled().spans, "execute_tool Bash")["otel_bridge.timing"] == "unknown"


def test_a_subagent():
    logger = Logger().prompt()
    task = logger.ask("Task", subagent_type="Explore")
    logger.result(logger.ask("Grep"), parent=task).answer().stop(is_subagent=True)
    run = logger.result(task).answer().stop().assembled()
    assert_sound(run.spans)
    assert tree(run.spans, label) == snapshot("""\
invoke_agent claude-code Do it. 12s
  chat claude-sonnet-4-5 ~2s
  execute_tool Task ~7s
    invoke_agent Explore ~7s
      chat claude-sonnet-4-5 ~2s
      execute_tool Grep ~1s
      chat claude-sonnet-4-5 ~2s [guess]
  chat claude-sonnet-4-5 ~2s
""")
    assert run.findings == []


def test_a_call_whose_result_names_no_delegation_is_guessed_to_be_the_subagents():
    logger = Logger().prompt()
    task = logger.ask("Task", subagent_type="Explore")
    spans = logger.result(logger.ask("Grep")).result(task).assembled().spans
    call = one(spans, "execute_tool Grep")
    assert call.parent == one(spans, "invoke_agent Explore").id
    assert call["otel_bridge.match"] == "guess"


def test_parallel_subagents_get_only_the_work_that_names_them():
    logger = Logger().prompt()
    stream = logger.begin()
    tasks = [stream.call("Task", subagent_type=name) for name in ("Explore", "Plan")]
    stream.end("tool_use")
    calls = [logger.ask("Grep"), logger.ask("Read")]
    logger.result(calls[1], parent=tasks[0]).result(calls[0], parent=tasks[1]).answer()
    spans = logger.result(tasks[0]).result(tasks[1]).stop().assembled().spans
    assert_sound(spans)
    assert tree(spans, label) == snapshot("""\
invoke_agent claude-code Do it. 14s
  chat claude-sonnet-4-5 ~3s
  execute_tool Task ~10s
    invoke_agent Explore ~10s
      chat claude-sonnet-4-5 ~1s
      execute_tool Read ~1s
  execute_tool Task ~10s
    invoke_agent Plan ~10s
      chat claude-sonnet-4-5 ~2s
      execute_tool Grep ~4s
  chat claude-sonnet-4-5 ~2s
""")
