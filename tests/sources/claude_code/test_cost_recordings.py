"""Wherever the real CLI stated its own total, our spans add up to it, in an import and through the live worker."""

import json
import shutil

import pytest

from tests.support.cost_states import (
    assert_equals_statement,
    assert_live_equals_import,
    remainders,
    rows_of,
    statements_in,
    total,
)
from tests.support.places import RECORDINGS, SHARED, shared
from tests.support.running import convert
from tests.support.spans import assert_sound, named, one

OURS = RECORDINGS / "claude-code"
THEIRS = SHARED / "corpus" / "claude-code"


def cases_with_totals(folder, *marks):
    cases = {path.parents[2] for path in folder.glob("*/projects/*/*.jsonl") if '"cost-state"' in path.read_text()}
    return [pytest.param(case, id=f"{folder.parent.name}-{case.name}", marks=marks) for case in sorted(cases)]


CASES = cases_with_totals(OURS) + cases_with_totals(THEIRS, pytest.mark.third_party)


def main_files(projects):
    """List the transcripts of the main agents, in the order in which they were last written to."""
    return sorted(projects.glob("*/*.jsonl"), key=lambda path: max(row.get("timestamp", "") for row in rows_of(path)))


def replay(case, projects):
    """Write a recording anew, and stop at each exit of the CLI to yield the transcript, its total and the others'."""
    for original in main_files(case / "projects"):
        copy = projects / original.relative_to(case / "projects")
        copy.parent.mkdir(parents=True, exist_ok=True)
        others = [row for path in main_files(projects) for row in statements_in(path)]
        rows = rows_of(original)
        for count, row in enumerate(rows, 1):
            if row["type"] == "cost-state":
                later_times = [later["timestamp"] for later in rows[count:] if later["type"] == "queue-operation"]
                copy_subagents(original.with_suffix(""), copy.with_suffix(""), until=min(later_times, default="9"))
                grow(copy, original.read_text().splitlines(keepends=True)[:count])
                yield copy, row, others
        grow(copy, original.read_text().splitlines(keepends=True))


def copy_subagents(original, copy, until):
    for path in original.rglob("*.json*"):
        lines = path.read_text().splitlines(keepends=True)
        written = [line for line in lines if json.loads(line).get("timestamp", "") < until]
        grow(copy / path.relative_to(original), written)


def grow(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write("".join(lines)[len(path.read_text()) :])


@pytest.mark.parametrize("case", CASES)
def test_an_import_adds_up_to_every_total(case, tmp_path):
    earlier = []
    for _, statement, others in replay(case, tmp_path):
        spans = convert(tmp_path)
        assert_sound(spans)
        assert_equals_statement(spans, statement, others)
        assert all(span in spans for span in earlier), "a remainder that was sent has changed"
        earlier = remainders(spans)


@pytest.mark.parametrize("case", CASES)
def test_the_worker_adds_up_to_every_total_although_it_restarts(case, worker, sink):
    projects = worker.installed.projects
    for path, statement, others in replay(case, projects):
        for event in ("SessionStart", "SessionEnd"):
            worker.hook({"hook_event_name": event, "session_id": path.stem, "transcript_path": str(path)})
        worker.deliver(seconds=30)
        worker.stop()
        assert_equals_statement(sink.spans, statement, others)
    assert_live_equals_import(sink.spans, projects)


def test_the_title_request_is_the_one_remainder_of_a_session():
    truth = json.loads((OURS / "multi_turn" / "truth.json").read_text())
    (title,) = [request["usage"] for request in truth["requests"] if request["agent"] == "side"]
    spans = convert(OURS / "multi_turn" / "projects")
    (remainder,) = remainders(spans)
    assert remainder["gen_ai.usage.output_tokens"] == title["output_tokens"]
    assert remainder["gen_ai.usage.cache_read.input_tokens"] == title["cache_read_input_tokens"]
    assert (remainder["otel_bridge.cost_source"], remainder["otel_bridge.timing"]) == ("agent", "unknown")
    rounds = named(spans, "invoke_agent claude-code")
    assert remainder.parent == rounds[-1].id
    assert total(rounds, "otel_bridge.usage.cost_usd") == pytest.approx(total(spans) - total([remainder]))


def test_a_session_whose_calls_are_all_recorded_has_no_remainder():
    assert remainders(convert(OURS / "resume" / "projects", OURS / "subagent" / "projects")) == []


def test_a_fork_that_is_imported_before_its_original_counts_nothing_twice():
    projects = OURS / "fork_interactive" / "projects"
    sent = {}
    for path in reversed(main_files(projects)):
        sent = {span.id: span for span in convert(path)} | sent
    assert total(sent.values()) == pytest.approx(total(convert(projects)))


def test_a_response_that_an_error_cut_off_is_free_where_the_error_is_not_recorded_too(tmp_path):
    (path,) = shutil.copytree(OURS / "api_stream_error" / "projects", tmp_path / "projects").glob("*/*.jsonl")
    path.write_text("".join(json.dumps(row) + "\n" for row in rows_of(path) if row.get("subtype") != "api_error"))
    spans = convert(path)
    assert [span.failed for span in spans if span.kind == "model"] == [True, False]
    assert_equals_statement(spans, statements_in(path)[-1])


@pytest.mark.third_party
def test_the_case_of_an_advisor():
    spans = convert(shared("cases", "histories", "advisor-usage", "input"))
    assert (total(spans, "gen_ai.usage.input_tokens"), total(spans, "gen_ai.usage.output_tokens")) == (102_000, 4200)
    assert total(spans) == pytest.approx(0.609)
    assert one(spans, "chat claude-opus-4-7")["otel_bridge.cost_usd"] == 0.6


@pytest.mark.third_party
def test_the_case_of_the_providers_names():
    spans = convert(shared("cases", "histories", "provider-model-names", "input"))
    calls = [(span["gen_ai.provider.name"], span["otel_bridge.cost_usd"]) for span in spans if span.kind == "model"]
    assert calls == [("aws.bedrock", 0.495), ("aws.bedrock", 0.75), ("anthropic", 0.45)]
