"""The views give the same answers from the archive as from the files, and keep them when the files are gone."""

import json
import shutil
import sqlite3
import stat
import time
from contextlib import closing

import pytest

from otel_bridge.archive import intake, merging, writing
from otel_bridge.reading import planning
from tests.archive.looking import texts_in
from tests.support.places import RECORDINGS
from tests.support.running import cli
from tests.support.transcripts import Writer

DAY = 86_400


def session_of(projects, days_ago, prompt="Do it.", **options):
    return Writer(projects / "shop", start=time.time() - days_ago * DAY, **options).round(prompt)


def rounds_reported(*arguments):
    tables = json.loads(cli("report", "--json", "--table", "totals", *arguments).out)
    return sum(row["rounds"] for row in tables.get("totals", []))


@pytest.mark.parametrize("command", [["report", "--json", "--by", "session"], ["show", "--all"], ["show", "--detail"]])
def test_recordings_read_the_same_from_the_archive(projects, monkeypatch, command):
    monkeypatch.setenv("OTELBRIDGE_ARCHIVE_DAYS", "36500")
    for case in ("nested_subagent", "background_subagent", "fork_session", "auto_compact", "api_retry", "sigkill"):
        shutil.copytree(RECORDINGS / "claude-code" / case / "projects", projects / case)
    in_two_days = time.time_ns() + 2 * DAY * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: in_two_days)

    from_files = cli(*command, projects).out
    assert len(from_files) > 500
    assert cli(*command).out == from_files
    assert cli(*command).out == from_files


def test_unchanged_files_are_not_planned_and_a_changed_one_is(projects, monkeypatch):
    session = session_of(projects, 1)
    (projects / "shop" / "notes.txt").write_text("no log")
    assert rounds_reported() == 1

    with monkeypatch.context() as patch:
        patch.delattr(planning, "plan")
        assert rounds_reported() == 1
    session.round()
    assert rounds_reported() == 2


def test_a_session_outlives_its_files(projects, archive):
    session_of(projects, 1, "Paint the fence")
    before = cli("show").out
    shutil.rmtree(projects.parent)
    assert cli("show").out == before
    assert "Paint the fence" in before
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600


def test_a_running_round_is_shown_and_not_stored(projects):
    session = session_of(projects, 0.001)
    session.prompt("Still going")
    call = session.start_call()
    assert "running" in cli("show").out

    session.end_call(call)
    session.stop()
    assert "running" not in cli("show").out
    assert rounds_reported() == 2


def test_a_command_with_paths_neither_reads_nor_writes_the_archive(projects, archive, tmp_path):
    other = Writer(tmp_path).round().path
    assert rounds_reported(other) == 1
    assert not archive.exists()

    session_of(projects, 1)
    assert rounds_reported() == 1
    assert rounds_reported(other) == 1


@pytest.mark.parametrize(("level", "is_kept"), [("none", False), ("summary", True), ("full", True)])
def test_summaries_are_erased_after_thirty_days_at_the_level_none(projects, archive, monkeypatch, level, is_kept):
    monkeypatch.setenv("OTELBRIDGE_CONTENT", level)
    session = session_of(projects, 20, "Paint the fence")
    session.prompt()
    session.call(result="the whole output")
    session.stop()
    cli("report")
    assert "Paint the fence" in texts_in(archive)
    assert "the whole output" not in texts_in(archive)

    later_ns = time.time_ns() + 11 * DAY * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later_ns)
    assert "Paint the fence" in cli("show").out  # The transcript still has it.
    assert ("Paint the fence" in texts_in(archive)) == is_kept


def test_work_beyond_the_horizon_is_read_from_its_file_and_not_kept(projects):
    session = session_of(projects, 400)
    session.now = time.time() - DAY
    session.round()
    assert rounds_reported() == 2
    assert rounds_reported() == 2
    session.path.unlink()
    assert rounds_reported() == 1


def test_at_the_cap_the_oldest_spans_go_and_their_files_are_still_read(projects, archive, monkeypatch):
    for days_ago in range(1, 200):
        session_of(projects, days_ago)
    assert rounds_reported() == 199
    cap = archive.stat().st_size * 0.7
    monkeypatch.setenv("OTELBRIDGE_ARCHIVE_MB", str(cap / 1024 / 1024))
    for _ in range(2):
        assert rounds_reported() == 199
    assert archive.stat().st_size <= cap

    shutil.rmtree(projects)
    assert 20 < rounds_reported() < 199
    assert rounds_reported("--since", "10.5d") == 10


def test_zero_days_turns_it_off(projects, archive, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_ARCHIVE_DAYS", "0")
    session_of(projects, 1)
    assert rounds_reported() == 1
    assert "Do it." in cli("show").out
    assert not archive.exists()


@pytest.mark.parametrize("damage", ["overwritten", "bad chunk", "newer", "locked"])
def test_an_archive_that_cannot_be_used_is_named_and_the_files_are_read(projects, archive, damage):
    session_of(projects, 1)
    expected = cli("show").out
    with closing(sqlite3.connect(archive, isolation_level=None)) as connection:
        if damage == "overwritten":
            archive.write_bytes(b"no database" * 100)
        elif damage == "bad chunk":
            connection.execute("UPDATE chunks SET spans = x'00'")
        elif damage == "newer":
            connection.execute("PRAGMA user_version = 99")
        else:
            connection.execute("BEGIN IMMEDIATE")
        result = cli("show")
    assert result.out == expected
    assert str(archive) in result.err
    assert "Only the agents' own files are read" in result.err


def test_a_newer_version_reads_again_and_replaces_what_it_no_longer_makes(projects, monkeypatch):
    session = session_of(projects, 3)
    first_round = session.path.read_bytes()
    session.round("A phantom")
    with_phantom = session.path.read_bytes()
    session.round()
    assert rounds_reported() == 3

    session.path.write_bytes(first_round + session.path.read_bytes().removeprefix(with_phantom))
    assert rounds_reported() == 3  # Under the same assembler, a round that has left its file is history.
    for module in (intake, merging, writing):
        monkeypatch.setattr(module, "__version__", "99")
    assert rounds_reported() == 2


def test_a_fork_does_not_take_over_the_rounds_of_its_deleted_original(projects, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_ARCHIVE_DAYS", "36500")
    shutil.copytree(RECORDINGS / "claude-code" / "fork_session" / "projects", projects)
    later_ns = time.time_ns() + 2 * DAY * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later_ns)
    before = cli("report", "--json", "--by", "session").out

    original, fork = sorted(projects.glob("*/*.jsonl"), key=lambda path: path.stat().st_size)
    original.unlink()
    shutil.rmtree(original.with_suffix(""))
    fork.touch()
    assert cli("report", "--json", "--by", "session").out == before
