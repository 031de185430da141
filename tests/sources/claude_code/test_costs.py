"""These tests cover the cost of sessions that no recording has: new models, gateways, kills and forks."""

import json

import pytest

from otel_bridge.assembly.assembler import Options, Output
from otel_bridge.model.findings import Location
from otel_bridge.sources.claude_code.assembly.rows import ROW_DECODER
from otel_bridge.sources.claude_code.assembly.session import ClaudeCodeSession
from otel_bridge.views.text import dollars
from tests.support.cost_states import remainders, rows_of, total
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, one
from tests.support.transcripts import LONG_AGO, MODEL, Writer

CALL = 0.00045  # This is the list price of the writer's response, which has 100 input and 10 output tokens.
NEW_MODEL = "claude-opus-9"


def stated(calls, usd=None):
    return {"inputTokens": 100 * calls, "outputTokens": 10 * calls, "costUSD": calls * CALL if usd is None else usd}


def exit_with(session, by_model, start=LONG_AGO, **fields):
    """Write the row in which Claude Code states its total."""
    row = {"type": "cost-state", "sessionId": session.session, "modelUsage": by_model, "startTime": start * 1000}
    with session.path.open("a") as file:
        file.write(json.dumps(row | {"totalDuration": (session.now - start) * 1000} | fields) + "\n")


def rename_model(session, model):
    session.path.write_text(session.path.read_text().replace(MODEL, model))


def fork(original, start):
    """Copy a session as `--fork-session` does."""
    copy = Writer(original.path.parent, start=start)
    with copy.path.open("w") as file:
        for row in rows_of(original.path):
            if row["type"] == "assistant":
                row.setdefault("requestSessionId", original.session)
            if row["type"] != "cost-state":
                file.write(json.dumps(row | {"sessionId": copy.session}) + "\n")
    return copy


def report(path):
    result = cli("report", path, "--json")
    assert "no known price" not in result.err
    return json.loads(result.out)


def test_a_model_that_no_table_knows_costs_what_claude_code_says(tmp_path):
    session = Writer(tmp_path).round()
    exit_with(session, {f"{MODEL}[1m]": stated(2, usd=0.5)})
    session.round()
    exit_with(session, {f"{MODEL}[1m]": stated(4, usd=1.25), "claude-haiku-4-5": stated(1, usd=0.00015)})
    rename_model(session, NEW_MODEL)
    found = [
        (
            span.name,
            span["gen_ai.usage.input_tokens"],
            span["otel_bridge.cost_usd"],
            span.get("otel_bridge.remainder.covered_calls"),
        )
        for span in remainders(convert(tmp_path))
    ]
    assert found == [
        (f"chat {NEW_MODEL}", 0, 0.5, 2),
        (f"chat {NEW_MODEL}", 0, 0.75, 2),
        ("chat claude-haiku-4-5", 100, 0.00015, None),
    ]
    (totals,) = report(tmp_path)["totals"]
    assert (totals["calls"], totals["cost_usd"]) == (4, pytest.approx(1.25015))
    assert not totals.get("lower_bounds")

    session.round()
    rename_model(session, NEW_MODEL)
    assert report(tmp_path)["totals"][0]["lower_bounds"] == ["cost_usd"]


def test_a_figure_that_claude_code_guessed_is_marked_and_replaces_no_known_price(tmp_path):
    session = Writer(tmp_path).round()
    rename_model(session, "house-model")
    session.round()
    exit_with(session, {"house-model": stated(2, usd=0.5), MODEL: stated(3, usd=9)}, hasUnknownModelCost=True)
    costs = [(span["otel_bridge.cost_usd"], span["otel_bridge.cost_source"]) for span in remainders(convert(tmp_path))]
    assert costs == [(0.5, "agent-estimate"), (CALL, "genai-prices")]
    assert report(tmp_path)["totals"][0]["estimates"] == ["cost_usd"]
    assert "session remainder: ~$0.500 for house-model (2 calls without a price)" in cli("show", tmp_path).out


def test_the_remainder_does_not_undo_the_users_price(tmp_path, home):
    (home / "bridge").mkdir()
    (home / "bridge" / "config.toml").write_text(f'[prices."{MODEL}"]\ninput = 1\noutput = 0\n')
    exit_with(Writer(tmp_path).round(), {MODEL: stated(3)})
    spans = convert(tmp_path)
    assert total(spans) == pytest.approx(0.0003)
    assert remainders(spans)[0]["otel_bridge.cost_source"] == "config"


def test_a_total_above_our_price_is_made_up_and_one_below_it_is_left_alone(tmp_path):
    exit_with(Writer(tmp_path / "above").round(), {MODEL: stated(2, usd=0.002)})
    exit_with(Writer(tmp_path / "below").round(), {MODEL: stated(2, usd=0.0001)})
    assert total(convert(tmp_path / "above")) == pytest.approx(0.002)
    assert remainders(convert(tmp_path / "below")) == []


def test_calls_that_claude_code_lists_under_an_alias_do_not_count_twice(tmp_path):
    exit_with(Writer(tmp_path).round(), {"team-default": stated(3), "claude-haiku-4-5": stated(1)})
    spans = convert(tmp_path)
    assert total(spans, "gen_ai.usage.input_tokens") == 400
    assert total(spans) == pytest.approx(4 * CALL)


def test_the_calls_of_a_killed_process_do_not_hide_the_remainder_of_the_next(tmp_path):
    session = Writer(tmp_path).round()
    restart = session.now + 0.5
    exit_with(session.round(), {MODEL: stated(3)}, start=restart)
    assert total(convert(tmp_path)) == pytest.approx(5 * CALL)


def test_a_long_session_adds_up(tmp_path):
    session = Writer(tmp_path)
    for _ in range(260):
        session.round(calls=0)
    exit_with(session, {MODEL: stated(261)})
    assert [span["gen_ai.usage.input_tokens"] for span in remainders(convert(tmp_path))] == [100]


def test_a_session_without_a_recorded_call_has_its_remainder_alone(tmp_path):
    session = Writer(tmp_path)
    session.prompt()
    exit_with(session, {MODEL: stated(1)})
    spans = convert(tmp_path)
    assert_sound(spans)
    assert total(spans) == CALL
    assert "session remainder" in cli("show", tmp_path).out


def test_forks_add_only_their_own_although_the_original_goes_on(tmp_path):
    original = Writer(tmp_path).round()
    exit_with(original, {MODEL: stated(3)})
    first = fork(original, LONG_AGO + 100).round()
    exit_with(first, {MODEL: stated(6)})
    sibling = fork(original, LONG_AGO + 200).round()
    exit_with(sibling, {MODEL: stated(7)})
    grandchild = fork(first, LONG_AGO + 300).round()
    exit_with(grandchild, {MODEL: stated(11)})
    original.now = LONG_AGO + 400
    exit_with(original.round(), {MODEL: stated(9)})
    found = [(span["session.id"], span["gen_ai.usage.input_tokens"]) for span in remainders(convert(tmp_path))]
    expected = [(original, 100), (first, 100), (sibling, 200), (grandchild, 300), (original, 400)]
    assert sorted(found) == sorted((session.session, tokens) for session, tokens in expected)


def test_a_fork_whose_rows_do_not_name_the_original_still_leaves_out_what_it_inherited(tmp_path):
    original = Writer(tmp_path).round()
    exit_with(original, {MODEL: stated(3)})
    copy = fork(original, LONG_AGO + 100).round()
    exit_with(copy, {MODEL: stated(6)})
    copy.path.write_text(copy.path.read_text().replace("requestSessionId", "other"))
    assert total(convert(tmp_path)) == pytest.approx(6 * CALL)


def test_the_worker_finds_the_originals_of_a_fork_whose_file_begins_before_the_copy(worker, sink):
    original = Writer(worker.installed.projects / "shop").round()
    exit_with(original, {MODEL: stated(3)})
    first = fork(original, LONG_AGO + 100).round()
    exit_with(first, {MODEL: stated(6)})
    second = fork(first, LONG_AGO + 200).round()
    exit_with(second, {MODEL: stated(9)})
    rows = second.path.read_text()
    second.path.write_text('{"type": "mode"}\n')
    worker.hook(second.payload("SessionStart"))
    worker.step()
    second.path.write_text('{"type": "mode"}\n' + rows)
    worker.hook(second.payload("SessionEnd"))
    worker.deliver(seconds=30)
    assert total(sink.spans) == pytest.approx(3 * CALL)
    assert len(remainders(sink.spans)) == 1


def test_a_kept_copy_of_a_transcript_adds_nothing(tmp_path):
    session = Writer(tmp_path / "now").round()
    exit_with(session, {MODEL: stated(3)})
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / session.path.name).write_text(session.path.read_text())
    exit_with(session.round(), {MODEL: stated(6)})
    assert total(convert(tmp_path)) == pytest.approx(6 * CALL)


def test_a_response_that_reaches_the_file_after_the_total_is_no_remainder(tmp_path):
    session = Writer(tmp_path)
    session.prompt()
    exit_with(session, {MODEL: stated(1)})
    session.stop()
    assert total(convert(tmp_path)) == CALL


def test_after_a_checkpoint_without_sums_the_first_total_is_only_a_base(tmp_path):
    session = Writer(tmp_path).round()
    earlier_rows = len(rows_of(session.path))
    exit_with(session.round(), {MODEL: stated(5)})
    exit_with(session.round(), {MODEL: stated(8)})
    out = Output()
    assembler = ClaudeCodeSession(session.session, out, Options())
    saved = assembler.save() | {"clock_ns": int(LONG_AGO + earlier_rows) * 10**9}
    del saved["costs"]
    assembler.restore(saved)
    for line in session.path.read_text().splitlines()[earlier_rows:]:
        assembler.feed(ROW_DECODER.decode(line), Location("", 0))
    assembler.close()
    assert [span.number("gen_ai.usage.input_tokens") for span in out.spans if span.is_remainder] == [100]


@pytest.mark.parametrize(
    "fields",
    [{"modelUsage": "?"}, {"modelUsage": {}}, {"modelUsage": {MODEL: None}}, {"startTime": None}, {"startTime": 1e300}],
)
def test_a_damaged_total_changes_no_cost(tmp_path, fields):
    exit_with(Writer(tmp_path).round(), {MODEL: stated(3)}, **fields)
    assert total(convert(tmp_path)) == 2 * CALL


def test_the_views_keep_the_remainder_out_of_its_round(tmp_path):
    session = Writer(tmp_path).round()
    before = report(tmp_path)
    exit_with(session, {MODEL: stated(3)})
    after = report(tmp_path)
    assert [after[table] for table in ("rounds", "dearest_rounds")] == [before["rounds"], before["dearest_rounds"]]
    assert (after["models"][0]["calls"], after["models"][0]["cost_usd"]) == (2, pytest.approx(3 * CALL))
    shown = cli("show", tmp_path).out
    assert "2 model calls" in shown
    assert shown.count(f"chat {MODEL}") == 2
    assert shown.endswith(f"\nsession remainder: {dollars(CALL)} for {MODEL} (100 in, 10 out not recorded)\n")


def test_an_advisor_is_a_call_of_its_own_model_within_the_call_that_consulted_it(tmp_path):
    advisor = {"type": "advisor_message", "model": "claude-opus-4-7", "input_tokens": 2000, "output_tokens": 100}
    session = Writer(tmp_path)
    session.prompt()
    session.respond(iterations=[{"type": "message", "input_tokens": 100}, advisor], inference_geo="us")
    exit_with(session, {MODEL: stated(1, 1.1 * CALL), "claude-opus-4-7": {"inputTokens": 2000, "costUSD": 0.01375}})
    spans = convert(tmp_path)
    inner = one(spans, "chat claude-opus-4-7")
    assert (inner.parent, inner["otel_bridge.purpose"]) == (one(spans, f"chat {MODEL}").id, "advisor")
    assert one(spans, "invoke_agent claude-code")["otel_bridge.usage.cost_usd"] == pytest.approx(0.01375 + 1.1 * CALL)
    assert "model_ms" not in report(tmp_path)["rounds"][0].get("lower_bounds", [])


@pytest.mark.parametrize(
    ("response_id", "requested", "provider", "usd"),
    [
        ("msg_bdrk_01", f"eu.anthropic.{MODEL}-20250929-v1:0", "aws.bedrock", 1.1 * CALL),
        ("msg_bdrk_01", MODEL, "aws.bedrock", CALL),
        ("msg_vrtx_01", MODEL, "gcp.vertex_ai", CALL),
        ("msg_01", f"{MODEL}@20250929", "gcp.vertex_ai", CALL),
        ("gen-17-a", "anthropic/claude-sonnet-4.5", "openrouter", CALL),
    ],
)
def test_the_provider_shows_in_the_id_or_in_the_request(tmp_path, response_id, requested, provider, usd):
    session = Writer(tmp_path)
    session.prompt()
    session.row("api-request", id="request", params={"model": requested})
    usage = {"input_tokens": 100, "output_tokens": 10}
    message = {"id": response_id, "model": f"{MODEL}-20250929", "stop_reason": "end_turn", "usage": usage}
    session.row("assistant", requestRef="request", message=message)
    exit_with(session, {requested: stated(1)})
    (call,) = [span for span in convert(tmp_path) if span.kind == "model"]
    assert (call["gen_ai.provider.name"], call["otel_bridge.cost_usd"]) == (provider, pytest.approx(usd))
