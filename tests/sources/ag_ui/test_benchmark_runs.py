"""A benchmark saves each run as a folder with `request.json`, `response.jsonl` and `metadata.json`."""

import json
import re

import pytest

from tests.sources.ag_ui.making import call, finished, request, result, started, text, timed, untimed, user
from tests.support.running import cli, convert
from tests.support.spans import assert_sound, one, tree

EVENTS = untimed([started(), *call("a", "t", 1, 2), result("a", 3), *text((4, "Hi")), finished(5)])


def save_run(folder, events, error=None, first_event_ms=250):
    timing = {"total_time_ms": 2400, "time_to_first_event_ms": first_event_ms, "time_to_first_content_ms": 2400.1}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "request.json").write_text(json.dumps(request(user())))
    (folder / "response.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))
    (folder / "metadata.json").write_text(json.dumps({"agent": "crew", "error": error, "timing": timing}, indent=2))
    return folder


@pytest.mark.parametrize("first_event_ms", [250, 2400])
def test_the_run_takes_the_measured_times_and_its_children_stay_unknown(tmp_path, first_event_ms):
    spans = convert(save_run(tmp_path, EVENTS, first_event_ms=first_event_ms))
    run = one(spans, "invoke_agent crew")
    assert tree(spans, timed) == "invoke_agent crew 2400\n  execute_tool t ?\n  message ?\n"
    assert run["otel_bridge.time_to_first_event_ms"] == first_event_ms
    assert run.get("otel_bridge.time_to_first_content_ms") is None
    assert all(run.start <= span.start and span.end <= run.end for span in spans)


def test_the_metadata_changes_no_id(tmp_path):
    with_metadata = {span.id for span in convert(save_run(tmp_path, EVENTS))}
    (tmp_path / "metadata.json").unlink()
    assert {span.id for span in convert(tmp_path)} == with_metadata


@pytest.mark.parametrize(
    ("error", "error_type"),
    [("peer closed connection", "request_failed"), ("HTTP 422: Unprocessable Entity", "422"), (None, "no_events")],
)
def test_a_request_without_events_is_a_failed_run(tmp_path, error, error_type):
    save_run(tmp_path / "first", [], error, first_event_ms=0)
    save_run(tmp_path / "second", [], error, first_event_ms=0)
    spans = convert(tmp_path)
    assert_sound(spans)
    assert [timed(span) for span in spans] == [f"invoke_agent crew 2400 [error, {error_type}]"] * 2
    assert spans[0].get("otel_bridge.time_to_first_event_ms") is None

    report = cli("report", tmp_path, "--table", "errors")
    assert re.search(rf"round +{error_type} +2 +2 +100", report.out)
    assert "skipped" not in report.err


def test_a_response_that_broke_off_is_not_held_back(tmp_path):
    shown = cli("show", save_run(tmp_path, EVENTS[:-1], "timed out")).out
    assert "request_failed: timed out" in shown


def test_the_times_of_a_response_with_several_runs_belong_to_none(tmp_path):
    spans = convert(save_run(tmp_path, untimed([started(), finished(1), started(run="r2"), finished(2)])))
    assert [timed(span) for span in spans] == ["invoke_agent crew ?"] * 2


def test_another_programs_metadata_is_ignored(tmp_path):
    save_run(tmp_path, EVENTS)
    (tmp_path / "metadata.json").write_text('{"agent": "other"}')
    assert timed(one(convert(tmp_path), "invoke_agent ag-ui")) == "invoke_agent ag-ui ?"
