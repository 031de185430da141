"""Rounds begin at prompts, whatever the `round` field says, and `check` is told of its faults."""

import json

import pytest
from inline_snapshot import snapshot

from otel_bridge.model.times import HOUR, parse_time
from otel_bridge.privacy.level import Level
from tests.sources.round_log.making import MISALIGNED, Logger, unpacked
from tests.support.event_logs import Feeder, label, write_lines
from tests.support.places import shared
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, named, one, tree

ROUND = "invoke_agent claude-code"
CHAT = "chat claude-sonnet-4-5"


def drawn(logger):
    spans = logger.assembled().spans
    assert_sound(spans)
    return tree(spans, label)


def test_the_misaligned_log_gives_a_warm_up_and_two_clean_rounds():
    spans = convert(MISALIGNED, "--content", "summary")
    assert_sound(spans)
    assert tree(spans, label) == snapshot("""\
warmup 4s
  chat claude-sonnet-4-5-20250929 ~4s
invoke_agent claude-code Task 1. 10s
  chat claude-sonnet-4-5-20250929 ~5s
  execute_tool Bash ls ~1.5s
  chat claude-sonnet-4-5-20250929 ~3s
invoke_agent claude-code Task 2. 10s
  chat claude-sonnet-4-5-20250929 ~5s
  execute_tool Bash ls ~1.5s
  chat claude-sonnet-4-5-20250929 ~3s
""")
    first, second = named(spans, ROUND)
    assert second.links == [(first.trace, first.id, {"otel_bridge.link.reason": "previous_round"})]
    assert one(spans, "warmup").events == []
    assert first.links == []


def test_the_claimed_round_is_kept():
    spans = sorted(convert(MISALIGNED), key=lambda span: (span.start, bool(span.parent)))
    assert "".join(span["otel_bridge.round.claimed"][-1] for span in spans) == "00" + "0111" + "1222"


def test_attributes_at_the_default_level():
    spans = convert(MISALIGNED)
    assert named(spans, ROUND)[0].attributes == snapshot(
        {
            "otel_bridge.kind": "round",
            "otel_bridge.outcome": "ok",
            "otel_bridge.timing": "measured",
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.conversation.id": "00000000-0000-4000-8000-00000000000a",
            "session.id": "00000000-0000-4000-8000-00000000000a",
            "otel_bridge.round.claimed": "019aa634-0000-7000-8000-004101000000",
            "otel_bridge.project": "project",
            "otel_bridge.agent.version": "2.0.42",
            "process.pid": 4101,
            "otel_bridge.usage.input_tokens": 200,
            "otel_bridge.usage.output_tokens": 40,
            "otel_bridge.usage.cache_read_tokens": 0,
            "otel_bridge.usage.cache_write_tokens": 0,
            "otel_bridge.usage.cost_usd": 0.0012,
            "gen_ai.agent.name": "claude-code",
            "otel_bridge.turn": 1,
            "otel_bridge.trigger": "prompt",
            "otel_bridge.tool.calls": 1,
            "otel_bridge.stream.characters": 5,
            "otel_bridge.stream.chunks": 1,
            "otel_bridge.time_to_first_content_ms": 7500.0,
            "otel_bridge.time_to_first_tool_call_ms": 3200.0,
            "otel_bridge.time_to_completion_ms": 10000.0,
            "otel_bridge.tool.total_ms": 1500.0,
            "otel_bridge.pipeline.executing_ms": 1500.0,
            "otel_bridge.pipeline.streaming_ms": 0.0,
            "otel_bridge.pipeline.deciding_ms": 8500.0,
        }
    )
    assert named(spans, "chat claude-sonnet-4-5-20250929")[2].attributes == snapshot(
        {
            "otel_bridge.kind": "model",
            "otel_bridge.outcome": "ok",
            "otel_bridge.timing": "inferred",
            "gen_ai.operation.name": "chat",
            "gen_ai.conversation.id": "00000000-0000-4000-8000-00000000000a",
            "session.id": "00000000-0000-4000-8000-00000000000a",
            "otel_bridge.round.claimed": "019aa634-0000-7000-8000-004101000001",
            "gen_ai.provider.name": "anthropic",
            "gen_ai.request.stream": True,
            "gen_ai.request.model": "claude-sonnet-4-5-20250929",
            "gen_ai.response.model": "claude-sonnet-4-5-20250929",
            "gen_ai.response.id": "msg_4101_2",
            "gen_ai.response.finish_reasons": ["end_turn"],
            "gen_ai.usage.input_tokens": 100,
            "gen_ai.usage.output_tokens": 20,
            "otel_bridge.cost_usd": 0.0006,
            "otel_bridge.project": "project",
            "otel_bridge.cost_source": "genai-prices",
            "otel_bridge.stream.characters": 5,
            "otel_bridge.stream.chunks": 1,
            "gen_ai.response.time_to_first_chunk": 1.5,
            "otel_bridge.time_to_first_content_ms": 1500.0,
        }
    )
    assert named(spans, "execute_tool Bash")[0].attributes == snapshot(
        {
            "otel_bridge.kind": "tool",
            "otel_bridge.outcome": "ok",
            "otel_bridge.timing": "inferred",
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.conversation.id": "00000000-0000-4000-8000-00000000000a",
            "session.id": "00000000-0000-4000-8000-00000000000a",
            "otel_bridge.round.claimed": "019aa634-0000-7000-8000-004101000001",
            "gen_ai.tool.type": "function",
            "gen_ai.agent.name": "claude-code",
            "gen_ai.tool.name": "Bash",
            "process.executable.name": "ls",
            "gen_ai.tool.call.id": "toolu_4101_1",
            "otel_bridge.tool.arguments_ms": 1300.0,
        }
    )


@pytest.mark.parametrize("claims", ["right", None])
def test_a_sound_log_has_no_findings(claims):
    logger = Logger(claims=claims).log("session_start").answer().round().log("turn_end").log("queue_operation")
    run = logger.round().log("session_end").assembled()
    assert run.findings == []
    assert run.out.skipped == {}
    assert len(run.spans) == 10


def test_a_prompt_under_the_round_of_an_earlier_one():
    logger = Logger().round()
    logger.turn -= 1
    run = logger.prompt().answer().stop().assembled()
    assert run.findings == [(17, "round-without-prompt")]
    assert len(named(run.spans, ROUND)) == 2


def test_a_response_that_began_before_a_prompt_stays_whole_in_its_own_round():
    logger = Logger().prompt("First")
    stream = logger.begin().open().delta("Let me ")
    logger.prompt("Second")
    call_id = stream.delta("see.").close().call("Bash", command="ls")
    stream.end("tool_use")
    logger.result(call_id).answer().stop()
    assert drawn(logger) == snapshot("""\
invoke_agent claude-code First 6s
  chat claude-sonnet-4-5 ~5s
  execute_tool Bash ls ~1s
invoke_agent claude-code Second 6s
  chat claude-sonnet-4-5 ~2s
""")
    run = logger.assembled()
    assert named(run.spans, CHAT)[0]["otel_bridge.stream.characters"] == 11
    assert run.findings == []


def test_the_stop_of_an_overtaken_round_does_not_end_the_next():
    logger = Logger().prompt("First")
    stream = logger.begin()
    logger.prompt("Second")
    stream.text("Done.").end()
    assert drawn(logger.stop().answer().stop()) == snapshot("""\
invoke_agent claude-code First 3s
  chat claude-sonnet-4-5 ~3s
invoke_agent claude-code Second 5s
  chat claude-sonnet-4-5 ~4s
""")
    assert logger.assembled().findings == []


def test_two_processes_of_one_session_have_their_own_rounds():
    first = Logger(pid=1).round()
    second = Logger(pid=2).round()
    records = [record for pair in zip(first.records, second.records, strict=True) for record in pair]
    run = Feeder("round-log", prices=False).feed(records).close()
    assert run.spans and run.findings == []
    assert sorted(run.spans, key=repr) == sorted(
        first.assembled(Level.NONE).spans + second.assembled(Level.NONE).spans, key=repr
    )


def test_a_process_id_that_is_used_again():
    logger = Logger().log("session_start").answer().round().log("session_end")
    logger.turn += 1
    logger.log("session_start", 7200, source="resume").answer().round()
    assert drawn(logger) == snapshot("""\
warmup 2s
  chat claude-sonnet-4-5 ~2s
invoke_agent claude-code Do it. 6s
  chat claude-sonnet-4-5 ~2s
  execute_tool Bash ls ~1s
  chat claude-sonnet-4-5 ~2s
warmup 2s
  chat claude-sonnet-4-5 ~2s
invoke_agent claude-code Do it. 6s
  chat claude-sonnet-4-5 ~2s
  execute_tool Bash ls ~1s
  chat claude-sonnet-4-5 ~2s
""")
    assert logger.assembled().findings == []


def test_a_warm_up_has_no_reply():
    spans = Logger().answer("Ready.").assembled(Level.FULL).spans
    assert "Ready." in one(spans, CHAT)["gen_ai.output.messages"]
    assert "gen_ai.output.messages" not in one(spans, "warmup").attributes


def test_a_compaction_starts_no_warm_up():
    logger = Logger().log("session_start").prompt().log("session_start", source="compact").answer().stop()
    assert [span.name for span in logger.assembled().spans] == [CHAT, ROUND]


def test_a_round_that_is_cut_off_in_a_stream():
    logger = Logger().prompt()
    logger.begin().open().delta("Let me ")
    run = logger.prompt("Again").answer().stop().assembled()
    assert tree(run.spans, label) == snapshot("""\
invoke_agent claude-code Do it. ~2s [unfinished]
  chat claude-sonnet-4-5 ? [unfinished]
invoke_agent claude-code Again 3s
  chat claude-sonnet-4-5 ~2s
""")
    assert named(run.spans, CHAT)[0]["otel_bridge.usage.output_is_lower_bound"] is True
    assert run.findings == [(1, "start-without-end"), (2, "start-without-end")]


def test_a_log_that_begins_in_the_middle_of_a_round():
    logger = Logger(claims=None).round().round()
    del logger.records[:6]
    assert drawn(logger) == snapshot("""\
warmup 4s
  chat ?
  chat claude-sonnet-4-5 ~2s
  execute_tool unknown ?
invoke_agent claude-code Do it. 6s
  chat claude-sonnet-4-5 ~2s
  execute_tool Bash ls ~1s
  chat claude-sonnet-4-5 ~2s
""")
    assert logger.assembled().findings == [
        (1, "end-without-start"),
        (3, "end-without-start"),
        (10, "end-without-start"),
    ]


def test_work_after_the_end_of_a_round():
    run = Logger(claims=None).round().answer().answer().assembled()
    assert run.findings == [(17, "round-without-prompt")]
    assert {span.parent for span in named(run.spans, CHAT)} == {one(run.spans, ROUND).id}


def test_older_logs_end_a_round_with_turn_end_or_not_at_all():
    run = Logger(claims=None).prompt().answer().log("turn_end").prompt().answer().assembled()
    assert [(span.outcome, span.ms) for span in named(run.spans, ROUND)] == [("ok", 3000), ("ok", 2000)]
    assert run.findings == []


def test_a_line_stamped_before_the_last():
    assert Logger().prompt().answer(after=-0.2).stop().assembled().findings == [(2, "out-of-order")]


@pytest.mark.parametrize(("has_open_call", "hours"), [(False, 1), (True, 24)])
def test_a_silent_round_is_held_back_and_then_closed(has_open_call, hours):
    logger = Logger().prompt()
    if has_open_call:
        logger.ask()
    run = Feeder("round-log", prices=False).feed(logger.records)
    deadline = parse_time(logger.now) + hours * HOUR
    assert run.assembler.advance(deadline - 1) == ["round 1 of session session-1, open since 2025-11-21 09:00:01 UTC"]
    assert named(run.spans, ROUND) == []
    assert run.assembler.advance(deadline) == []
    assert one(run.spans, ROUND).outcome == "unfinished"


def test_a_rotated_log_is_read_in_order(tmp_path):
    records = Logger().round().round().records
    write_lines(tmp_path / "sse_lines.jsonl.1", records[:20])
    write_lines(tmp_path / "sse_lines.jsonl", records[20:])
    assert convert(*sorted(tmp_path.iterdir())) == convert(write_lines(tmp_path / "whole", records))


def older(record):
    fields = json.loads(record.pop("metadata"))
    return record | fields | {"pid": str(fields["pid"])}


def only_local_time(record):
    return record | {"line": {"payload": unpacked(record)["line"]["payload"]}}


@pytest.mark.parametrize("rewrite", [older, unpacked, only_local_time])
def test_other_shapes_of_a_line_give_the_same_spans(rewrite):
    """The zone of `t` is learnt from a line that has both times."""
    logger = Logger().round().round()
    expected = logger.assembled().spans
    logger.records[1:] = map(rewrite, logger.records[1:])
    assert logger.assembled().spans == expected


def test_local_times_alone_are_in_the_zone_that_is_given(tmp_path):
    records = Logger().round().records
    expected = convert(write_lines(tmp_path / "both", records))
    assert convert(write_lines(tmp_path / "local", map(only_local_time, records)), "--zone", "+07:00") == expected


def test_a_stop_without_a_time_gives_its_round_no_duration():
    logger = Logger().prompt().stop()
    logger.records[1] = only_local_time(logger.records[1]) | {"t": None}
    assert one(logger.assembled().spans, ROUND)["otel_bridge.timing"] == "unknown"


def test_lines_of_other_programs_are_counted(tmp_path):
    records = [{"event": "turn.user_message", "line": "data: {}", "sid": "x"}, *Logger().round().records]
    result = cli("import", write_lines(tmp_path / "sse_lines.jsonl", records), "--output", "-")
    assert "Skipped 1 record of unknown types: turn.user_message (1)." in result.err


@pytest.mark.third_party
def test_the_lines_that_the_author_quotes():
    (span,) = convert(shared("corpus", "round-log", "quoted-lines.jsonl"))
    assert span.name == ROUND
    assert span.start == parse_time("2025-11-18T16:11:19.886Z")


def test_a_round_with_a_call_of_unknown_length_claims_no_tool_time():
    logger = Logger().prompt()
    logger.ask(command="sleep 100")
    run = one(logger.stop(after=100).assembled().spans, ROUND)
    assert run["otel_bridge.tool.calls"] == 1
    assert [name for name in run.attributes if "pipeline" in name or name.endswith("total_ms")] == []


def test_the_length_of_a_round_that_never_ended_is_not_measured():
    logger = Logger().prompt()
    logger.begin().text("Half")
    run = one(logger.assembled().spans, ROUND)
    assert run.outcome == "unfinished"
    assert run["otel_bridge.timing"] == "inferred"
