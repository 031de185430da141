"""A view reads only what has been added to a session, and gets what a reading of the whole would give."""

import os
import re
import time

import pytest

from otel_bridge.files.records import RecordReader
from otel_bridge.model.times import parse_time
from otel_bridge.sources.claude_code.assembly.rows import TranscriptRow
from tests.archive.looking import archived_spans
from tests.support.places import RECORDINGS
from tests.support.running import cli
from tests.support.transcripts import Writer
from tests.support.viewing import report_rows

DAY_NS = 86_400 * 10**9


@pytest.fixture
def lines_read(monkeypatch):
    """Collect the path and the number of each line that is decoded as a transcript's row."""
    lines = []
    records = RecordReader.records

    def noting(reader, *arguments, **options):
        for record, line in records(reader, *arguments, **options):
            if isinstance(record, TranscriptRow):
                lines.append((os.path.basename(reader._path), line))
            yield record, line

    monkeypatch.setattr(RecordReader, "records", noting)
    return lines


def recent_session(projects, rounds):
    session = Writer(projects / "shop", start=time.time() - 600)
    for _ in range(rounds):
        session.round()
    return session


def rounds_reported():
    return report_rows("totals")[0]["rounds"]


def by_id(spans):
    return {span.span_id: span for span in spans}


def fresh_read(archive):
    archive.unlink()
    cli("report")
    return by_id(archived_spans(archive))


def test_only_the_lines_since_the_last_finished_round_are_read(projects, archive, lines_read):
    recent_session(projects, 1)
    session = recent_session(projects, 3)  # Each round has five lines.
    session.prompt()
    call = session.start_call()
    assert rounds_reported() == 5

    lines_read.clear()
    session.end_call(call)
    assert rounds_reported() == 5
    assert lines_read == [(session.path.name, line) for line in (16, 17, 18)]

    session.stop()
    assert rounds_reported() == 5
    lines_read.clear()
    session.round()
    assert rounds_reported() == 6
    assert lines_read == [(session.path.name, line) for line in range(21, 26)]
    assert by_id(archived_spans(archive)) == fresh_read(archive)


def test_a_damaged_line_is_named_by_its_place_in_the_whole_file(projects):
    session = recent_session(projects, 2)
    cli("report")
    with session.path.open("a") as file:
        file.write("{broken\n")
    session.round()
    assert f"{session.path.name}:11" in cli("report").err


def test_a_file_that_was_written_anew_is_read_whole(projects):
    session = recent_session(projects, 2)
    assert rounds_reported() == 2
    earlier = session.path.read_bytes()
    session.path.unlink()
    session.round()
    session.path.write_bytes(session.path.read_bytes() + earlier)
    assert rounds_reported() == 3


def test_a_session_that_was_read_in_parts_is_read_whole_once_when_it_is_quiet(projects, lines_read, monkeypatch):
    session = recent_session(projects, 2)
    cli("report")
    session.round()
    cli("report")

    later_ns = time.time_ns() + 2 * DAY_NS
    monkeypatch.setattr(time, "time_ns", lambda: later_ns)
    lines_read.clear()
    assert (rounds_reported(), rounds_reported()) == (3, 3)
    assert len(lines_read) == 15


@pytest.mark.parametrize(
    "case", ["multi_turn", "resume", "compact", "queued_prompt", "subagent_resumed", "background_subagent_interactive"]
)
def test_a_recording_that_grows_between_views_ends_as_a_fresh_read(projects, archive, monkeypatch, case):
    source = RECORDINGS / "claude-code" / case / "projects"
    timeline = []
    for path in sorted(source.rglob("*.json*")):
        time_ns = 0
        for line in path.read_bytes().splitlines(keepends=True):
            stamps = re.findall(rb'"timestamp":"([^"]+)"', line)
            time_ns = max([time_ns, *(parse_time(stamp.decode()) for stamp in stamps)])
            timeline.append((time_ns, projects / path.relative_to(source), line))
    timeline.sort(key=lambda entry: entry[0])

    for index, (time_ns, path, line) in enumerate(timeline):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(line)
        os.utime(path, ns=(time_ns, time_ns))
        if time_ns and index % 5 == 0:
            monkeypatch.setattr(time, "time_ns", lambda time_ns=time_ns: time_ns)
            assert cli("report", "--json").status == 0

    monkeypatch.setattr(time, "time_ns", lambda: timeline[-1][0] + DAY_NS // 2)
    cli("report")
    assert by_id(archived_spans(archive)) == fresh_read(archive)
