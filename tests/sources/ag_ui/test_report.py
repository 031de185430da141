"""Checks the report's tables on streams whose figures can be worked out by hand."""

import json

from tests.sources.ag_ui.making import call, event, finished, request, result, started, step, text, untimed, user
from tests.support.running import cli
from tests.views.report.making import keyed, pick, report


def save(path, *records):
    flat = []
    for each in records:
        flat += each if isinstance(each, list) else [each]
    path.write_text("".join(json.dumps(record) + "\n" for record in flat))
    return path


def test_latency_and_gaps(tmp_path):
    pieces = [(500 + 10 * index, "a") for index in range(20)] + [(1000, "b")]
    events = [started(_offset_ms=40), call("a", "t", 100, 150), result("a", 400), text(*pieces), finished(1100)]
    tables = report(save(tmp_path / "run.jsonl", *events))
    assert pick(tables["latency"][0], "runs first_event_p50_ms first_tool_call_p50_ms") == (1, 40, 140)
    assert pick(tables["streaming"][0], "gap_p50_ms gap_p95_ms gap_p99_ms") == (10, 10, 310)
    assert tables["pipeline"][0]["waiting_ms"] is None


def test_the_phases_add_up_with_a_wait_in_only_some_runs(tmp_path):
    wait = [event("HITL_PROMPT", 100), event("HITL_RESPONSE", 900, approved=True)]
    path = save(tmp_path / "run.jsonl", started(), wait, finished(1000), started(2000, run="r2"), finished(2200))
    assert pick(report(path)["pipeline"][0], "runs waiting_ms deciding_ms total_ms") == (2, 400, 200, 600)


def test_steps_state_and_artifacts(tmp_path):
    patch = event("STATE_DELTA", 20, delta=[{"op": "add"}, {"op": "add"}])
    path = save(
        tmp_path / "run.jsonl",
        request(user()),
        started(),
        step("plan", 10, 110, patch),
        step("plan", 200, 500, *text((210, "a"))),
        event("STATE_SNAPSHOT", 510, snapshot={"a": 1}),
        event("ARTIFACT_CREATED", 520, artifactId="x", artifactType="code", content="print(1)"),
        finished(600),
    )
    tables = report(path)
    assert pick(keyed(tables["steps"], "step")["plan"], "runs mean_ms total_ms state_changes") == (2, 200, 400, 2)
    assert pick(tables["state"][0], "state_max_bytes state_changes history_max_messages history_growth_p50") == (
        7,
        2,
        2,
        1,
    )
    assert pick(tables["artifacts"][0], "runs artifacts bytes types") == (1, 1, 8, "code")


def test_the_report_says_why_a_framework_is_missing_from_a_table(tmp_path):
    def of(agent):
        return started(thread=agent, _recording=1, _agent=agent)

    answer = text((10, "a"), (30, "b"))
    save(tmp_path / "a.jsonl", of("whole"), answer, finished(50, usage=[{"inputTokens": 1, "outputTokens": 1}]))
    save(tmp_path / "b.jsonl", untimed([of("untimed"), *answer, finished(50)]))
    save(tmp_path / "c.jsonl", of("silent"), call("a", "t", 10, 20), result("a", 40), finished(50))

    tables = ("--table", "models", "--table", "streaming", "--table", "pipeline")
    said = cli("report", tmp_path, "--by", "agent", *tables).err.splitlines()
    assert [line for line in said if line.startswith("The table")] == [
        "The table models lacks silent, untimed: the streams state no tokens.",
        "The table streaming lacks silent: no text was streamed.",
        "The table streaming lacks untimed: the events have no real times.",
        "The table pipeline lacks untimed: the events have no real times.",
    ]
