"""What live tracing saw and what a later reading of the files gives become one trace."""

import shutil
import time
from contextlib import closing

import pytest

from otel_bridge import __version__
from otel_bridge.archive import intake, merging, writing
from otel_bridge.archive.sink import ArchiveSink, LiveArchive
from otel_bridge.assembly.assembler import Output
from otel_bridge.cli.input_files import input_files
from otel_bridge.extension.jobs import CLOSE
from otel_bridge.model.findings import Location
from otel_bridge.pipeline.configuration import options_from
from otel_bridge.pipeline.pipeline import Pipeline
from otel_bridge.privacy.level import Level
from otel_bridge.reading.planning import plan
from otel_bridge.settings.load import load_settings
from tests.archive.looking import archived_spans, texts_in
from tests.support.places import RECORDINGS
from tests.support.projects import write_config
from tests.support.running import cli
from tests.support.transcripts import Writer
from tests.support.viewing import report_rows

CASES = sorted(path.parent.name for path in (RECORDINGS / "claude-code").glob("*/hooks.jsonl"))
DAY_NS = 86_400 * 10**9


def archive_as_live(folder):
    """Archive a transcript together with its hook log, which gives the spans that the worker would."""
    settings = load_settings()
    out = Output()
    with input_files([str(folder / "projects"), str(folder / "hooks.jsonl")]) as files:
        for job in plan(files).jobs:
            list(job.run(out, options_from(settings, Level.SUMMARY), CLOSE))
    with closing(LiveArchive(settings.state, pytest.fail)) as live:
        live.rule_out(out.superseded)
        Pipeline(ArchiveSink(settings, live, "")).submit(out, Location("live", 0))


def outline(spans):
    return sorted((span.span_id, span.parent_id, span.name, span.start_ns, span.end_ns, span.outcome) for span in spans)


def test_reading_the_transcripts_changes_no_span_that_was_seen_live(projects, archive, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_ARCHIVE_DAYS", "36500")
    later_ns = time.time_ns() + 2 * DAY_NS
    monkeypatch.setattr(time, "time_ns", lambda: later_ns)
    assert len(CASES) > 30
    for case in CASES:
        archive_as_live(RECORDINGS / "claude-code" / case)
        shutil.copytree(RECORDINGS / "claude-code" / case / "projects", projects / case)
    live = archived_spans(archive)
    totals = report_rows("totals", "--format", "claude-code", projects)

    assert report_rows("totals")[0]["rounds"] >= totals[0]["rounds"]
    assert outline(archived_spans(archive)) == outline(live)


def test_the_worker_archives_summaries_although_it_sends_none(worker, sink, archive):
    session = worker.session()
    session.prompt("Paint the fence")
    session.call(command="ls paint", result="the whole output")
    session.stop()
    worker.deliver(10)
    session.path.unlink()

    shown = cli("show").out
    assert "Paint the fence" in shown
    assert "ls paint" in shown
    assert "the whole output" not in texts_in(archive)
    assert len(sink.spans) == 4
    assert not any(span.get("otel_bridge.summary") for span in sink.spans)


def test_a_slow_call_that_hooks_saw_without_a_request_gets_no_wait_from_its_file(worker, projects, archive):
    def fire(payload):
        worker.hook(payload, int(session.now * 10**9))

    session = Writer(projects / "shop", start=time.time() - 600, fire=fire)
    session.prompt()
    session.hook("PermissionRequest", tool_name="Bash", tool_input={"command": "another"})
    call = session.start_call("Read", file_path="a")
    session.now += 60
    session.hook("PostToolUse", **call, tool_response="done", duration_ms=60_000)
    result = {"type": "tool_result", "tool_use_id": call["tool_use_id"], "content": "done"}
    session.row("user", message={"role": "user", "content": [result]})
    session.stop()
    worker.deliver(10)

    assert report_rows("tools", session.path)[0]["waiting_ms"] > 50_000
    assert report_rows("tools")[0]["waiting_ms"] is None


def test_a_round_that_hooks_told_of_first_is_not_counted_again_from_its_file(worker, projects, tmp_path):
    session = worker.session()
    real_path = session.path
    session.hook("SessionStart")
    session.row = lambda *arguments, write=session.row, **fields: write_elsewhere(write, arguments, fields)

    def write_elsewhere(write, arguments, fields):
        session.path = tmp_path / real_path.name
        write(*arguments, **fields)
        session.path = real_path

    session.round()
    worker.step(10)
    worker.deliver(600)
    assert report_rows("totals")[0]["rounds"] == 1

    worker.stop()
    shutil.move(tmp_path / real_path.name, real_path)
    (totals,) = report_rows("totals")
    assert (totals["rounds"], totals["tool_calls"], totals["calls"]) == (1, 1, 2)


@pytest.mark.parametrize("version", [__version__, "99"])
def test_new_prices_and_a_newer_assembler_correct_live_spans_and_keep_their_times(
    worker, archive, monkeypatch, version
):
    worker.session().round()
    worker.deliver(10)
    (before,) = [span for span in archived_spans(archive) if span.kind == "tool"]
    assert before.attributes["otel_bridge.timing"] == "measured"

    write_config(prices={"claude-sonnet-4-5": {"input": 0, "output": 1000}})
    for module in (intake, merging, writing):
        monkeypatch.setattr(module, "__version__", version)
    assert report_rows("totals")[0]["cost_usd"] == pytest.approx(0.02)
    (after,) = [span for span in archived_spans(archive) if span.kind == "tool"]
    assert outline([after]) == outline([before])


def test_a_session_keeps_the_resource_attributes_of_its_own_variables(worker, installed, archive, monkeypatch):
    installed.session(OTELBRIDGE_RESOURCE_ATTRIBUTES="user.name=ada").round()
    worker.deliver(10)
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "user.name=viewer")
    cli("report")
    assert {span.resource for span in archived_spans(archive)} == {(("user.name", "ada"),)}
