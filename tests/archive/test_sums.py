"""A later report goes on from what an earlier one has summed up, and gives the same tables."""

import os
import pickle
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from otel_bridge.archive import merging
from otel_bridge.assembly.assembler import Options
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.reading.batches import Reading
from otel_bridge.reading.inputs import open_inputs
from otel_bridge.reading.planning import plan
from otel_bridge.views.report.grouping import GROUPINGS
from otel_bridge.views.report.report import Report
from otel_bridge.views.report.saving import load_report, save_report
from tests.support.places import RECORDINGS
from tests.support.projects import write_config
from tests.support.running import cli
from tests.support.transcripts import Writer


@pytest.fixture
def sessions(projects):
    return [Writer(projects / "shop", start=time.time() - days * 86_400).round().round() for days in range(20, 3, -1)]


@pytest.fixture
def decoded(monkeypatch):
    """Collect the id of each trace whose spans are decoded."""
    trace_ids = []
    decode_chunk = merging.decode_chunk
    monkeypatch.setattr(merging, "decode_chunk", lambda *chunk: trace_ids.append(chunk[0]) or decode_chunk(*chunk))
    return trace_ids


def assert_as_from_the_files(projects, *flags):
    assert cli("report", "--json", *flags).out == cli("report", "--json", *flags, projects).out


@pytest.mark.parametrize("flags", [[], ["--by", "day", "--zone", "Asia/Tokyo"], ["--by", "session", "--since", "18d"]])
def test_a_later_report_decodes_only_the_new_traces(sessions, projects, decoded, flags):
    assert_as_from_the_files(projects, *flags)
    decoded.clear()
    Writer(projects / "shop", start=time.time() - 3600).round(calls=3)
    assert_as_from_the_files(projects, *flags)
    assert len(decoded) == 1


def test_no_sum_serves_another_question(sessions, projects):
    for flags in (
        ["--by", "day"],
        ["--by", "day", "--zone", "+13:00"],
        ["--by", "day", "--zone=-11:00"],
        ["--top", "1"],
    ):
        assert_as_from_the_files(projects, *flags)


def test_a_change_in_an_old_trace_is_counted(sessions, projects):
    cli("report")
    sessions[0].path.write_text(sessions[0].path.read_text().replace('"input_tokens": 100', '"input_tokens": 7'))
    assert_as_from_the_files(projects)


def test_a_new_mask_reaches_the_sums_of_sessions_whose_files_are_gone(sessions, projects):
    assert "sonnet" in cli("report", "--json").out
    shutil.rmtree(projects)
    write_config(mask=["sonnet"])
    assert "sonnet" not in cli("report", "--json").out


def test_a_sum_that_would_run_code_is_not_used(sessions, projects, archive, tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "planted"),)

    cli("report")
    with closing(sqlite3.connect(archive, isolation_level=None)) as connection:
        assert connection.execute("UPDATE sums SET state = ?", (pickle.dumps(Planted()),)).rowcount == 1
    assert_as_from_the_files(projects)
    assert not (tmp_path / "planted").exists()


def test_a_report_of_every_recording_can_be_saved():
    report = Report((*GROUPINGS, "gen_ai.tool.name"))
    reading = Reading(Options(prices=False), ContentPolicy(Level.NONE))
    with open_inputs([str(RECORDINGS)]) as inputs:
        for job in plan(inputs.files).jobs:
            for batch in reading.batches(job):
                report.add(batch.spans)
    restored = load_report(save_report(report), None)
    assert len(report.finish()) > 10
    assert restored.finish() == report.finish()
